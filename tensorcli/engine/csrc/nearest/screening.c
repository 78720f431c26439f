/* Goes through a task's rows a batch at a time. Each batch is rounded to int16, which costs a pass, but its matrix
 * product with the queries is then twice as quick as in float32. */
#include "screening.h"

/* A task's queries and its current batch of rows, in the form that estimates are made from. */
struct screen {
    struct frame frame;
    int32_t margin;
    /* A panel holds up to `panel_lanes()` queries, transposed: it has a row for each pair of values, and in that a lane
     * for each query. */
    int32_t *panels;
    float *query_scales;
    struct rounded_rows batch;
    struct product product; /* of the batch and one panel, plus the margin */
};

/* ---- Preparing a task ---- */

static void alloc_product(const struct search *search, struct screen *screen) {
    struct worker *worker = screen->frame.worker;
    int64_t pairs = ceil_div(search->depth, 2);
    int32_t *margins = arena_alloc(worker, panel_lanes() * sizeof *margins);
    for (int64_t lane = 0; lane < panel_lanes(); lane++) margins[lane] = screen->margin;
    alloc_rounded_rows(&screen->frame, search->batch_rows, &screen->batch);
    struct product *product = &screen->product;
    product->values = screen->batch.values;
    product->depth = pairs;
    product->initial = margins;
    product->starts = evenly_spaced(worker, search->batch_rows, screen->batch.pitch);
    product->offsets = evenly_spaced(worker, pairs, LANE_BYTES);
    product->sums = arena_alloc(worker, search->batch_rows * panel_lanes() * LANE_BYTES);
}

/* Copies the first row of the batch to a query's lane. */
static void put_in_panel(const struct screen *screen, int64_t query, int64_t padded_queries) {
    int64_t pairs = screen->product.depth;
    int64_t first = query / panel_lanes() * panel_lanes();
    int64_t width = min_i64(panel_lanes(), padded_queries - first);
    int32_t *lane = screen->panels + first * pairs + (query - first);
    const char *rounded = screen->batch.values;
    for (int64_t pair = 0; pair < pairs; pair++) memcpy(&lane[pair * width], rounded + pair * LANE_BYTES, LANE_BYTES);
}

/* Puts the queries into the screen, and takes their thresholds from what earlier blocks and other tasks have ranked. */
static void prepare_queries(struct shortlists *lists, struct screen *screen) {
    struct worker *worker = screen->frame.worker;
    int64_t padded = round_up(lists->queries, vector_lanes());
    screen->panels = alloc_zeros(worker, padded * screen->product.depth * LANE_BYTES);
    screen->query_scales = alloc_zeros(worker, padded * sizeof(float));
    lists->thresholds = arena_alloc(worker, padded * sizeof(float));
    for (int64_t query = 0; query < lists->queries; query++) {
        struct shortlist *list = &lists->lists[query];
        list->terms = round_query(&screen->frame, list->query, &screen->batch);
        put_in_panel(screen, query, padded);
        screen->query_scales[query] = list->terms.scale;
        lists->thresholds[query] = threshold_for_score(screen->frame.metric, &list->terms, list->to_reach);
    }
    /* Thresholds are compared in whole vectors, and the lanes past the last query must never be reached. */
    for (int64_t query = lists->queries; query < padded; query++) lists->thresholds[query] = UNREACHABLE;
}

/* ---- Screening a batch ---- */

/* Shortlists a row of the batch for each query that it hit. The `sums` are the row's, for the panel of those queries.
 */
INLINE void shortlist_hit(const struct shortlists *lists, const struct screen *screen, struct hit hit,
                          const int32_t *sums, int64_t first_query, int64_t first_row) {
    float row_scale = screen->batch.scales[hit.row];
    float low_bias = screen->batch.low_biases[hit.row];
    float high_bias = screen->batch.high_biases[hit.row];
    float width = 2 * screen->margin;
    for (uint64_t lanes = hit.lanes; lanes != 0; lanes &= lanes - 1) { /* clears the lowest bit */
        int64_t lane = __builtin_ctzll(lanes);
        int64_t query = first_query + lane;
        float scale = row_scale * screen->query_scales[query];
        float sum = sums[lane];
        struct candidate candidate = {
            .merit = {.low = (sum - width) * scale + low_bias, .high = sum * scale + high_bias},
            .row = first_row + hit.row,
        };
        bool is_full = add_candidate(lists, query, candidate);
        if (is_full) shorten(lists, query);
    }
}

static void screen_panel(const struct shortlists *lists, const struct screen *screen, int64_t first_query,
                         int64_t first_row, int64_t rows) {
    struct product product = screen->product;
    product.row_count = rows;
    product.panel = screen->panels + first_query * product.depth;
    product.vectors = ceil_div(min_i64(panel_lanes(), lists->queries - first_query), vector_lanes());
    kernels->multiply(PRODUCT_I16_PAIRS, &product);

    struct estimates estimates = {
        .sums = product.sums,
        .rows = rows,
        .vectors = product.vectors,
        .row_scales = screen->batch.scales,
        .row_biases = screen->batch.high_biases,
        .query_scales = screen->query_scales + first_query,
        .thresholds = lists->thresholds + first_query,
    };
    struct hit hits[MAX_BATCH_ROWS];
    int64_t hit_count = kernels->nearest->find_hits(hits, &estimates);
    int64_t width = product.vectors * vector_lanes();
    for (int64_t i = 0; i < hit_count; i++) {
        shortlist_hit(lists, screen, hits[i], estimates.sums + hits[i].row * width, first_query, first_row);
    }
}

void screen_rows(struct shortlists *lists) {
    const struct search *search = lists->search;
    const struct tc_array *corpus = search->corpus;
    struct worker *worker = lists->scorer.worker;
    struct screen screen = {
        .frame =
            choose_frame(worker, lists->scorer.metric, corpus, lists->first_row, lists->end_row - lists->first_row),
        .margin = product_margin(search->depth),
    };
    alloc_product(search, &screen);
    prepare_queries(lists, &screen);

    int mark = arena_mark(worker);
    int64_t first = lists->first_row;
    while (first < lists->end_row) {
        /* Thresholds rise quickly at first, and are read once for each batch. So the first batches are small. */
        int64_t limit = min_i64(search->batch_rows, max_i64(first - lists->first_row, lists->capacity));
        int64_t count = min_i64(limit, lists->end_row - first);
        struct rows rows = dense_rows(worker, corpus, first, count, scored_type(corpus->type));
        round_rows(&screen.frame, &rows, &screen.batch);
        arena_release(worker, mark);
        for (int64_t query = 0; query < lists->queries; query += panel_lanes()) {
            screen_panel(lists, &screen, query, first, count);
        }
        first += count;
    }
    finish_shortlists(lists);
}

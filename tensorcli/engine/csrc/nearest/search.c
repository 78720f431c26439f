/* The exact search for each query's nearest rows. Scores are first estimated to within a known margin: in float32 for a
 * few queries, and for more from rows scaled to one length and rounded to int16, whose products are twice as quick.
 * Only rows that the margin cannot rule out are scored exactly, by the `cosine` reduction, and only exact scores are
 * ranked. */
#include "search.h"

#include "elementwise/elementwise.h"
#include "kernels/kernels.h"
#include "shortlists.h"
#include "windows/windows.h"

enum {
    MAX_ROUNDED_DEPTH = 1 << 20,
    FEW_QUERIES = 4,
    PANELS_BYTES = 256 * KIB,
    CANDIDATES_BYTES = 4 * MIB,
    BATCH_BYTES = 96 * KIB,
    MAX_BATCH_ROWS = 40 * PRODUCT_ROWS,
    REARRANGED_BYTES = 8 * MIB,
};

/* Whether a row's estimates hold, given its sum of squares in float32. A row of zeros has them all 0. */
static bool has_estimates(struct worker *worker, const struct tc_array *array, int64_t row, float squares) {
    if (squares != 0) return is_trusted(squares);
    int before = arena_mark(worker);
    const char *stored = dense_rows(worker, array, row, 1, array->type);
    char any = 0;
    for (int64_t i = 0; i < array->shape[1] * SIZE_OF(array->type); i++) any |= stored[i];
    arena_release(worker, before);
    return !any;
}

/* The queries in the form that their estimates are made from. */
struct screen {
    int64_t queries;
    bool is_rounded;
    const char *floats;
    float scales[FEW_QUERIES];
    int32_t *panels;
    struct product product;
};

/* Some rows of the corpus, counted from the task's first. */
struct row_batch {
    int64_t top, rows;
    const char *floats;
    float squares[MAX_BATCH_ROWS];
    bool has_estimates[MAX_BATCH_ROWS];
};

static int64_t panel_lanes(void) { return kernels->panel_vectors * kernels->vector_bytes / 4; }

/* A query that has no estimates to go by is marked with a count of -1. */
static void prepare_queries(const struct shortlists *lists, struct screen *screen) {
    const struct search *search = lists->search;
    struct worker *worker = lists->worker;
    int32_t *rounded = arena_alloc(worker, (search->pairs + 1) * sizeof *rounded);
    screen->floats =
        screen->is_rounded ? NULL : dense_rows(worker, search->queries, lists->first_query, screen->queries, TC_F32);
    for (int64_t query = 0, before = arena_mark(worker); query < screen->queries;
         query++, arena_release(worker, before)) {
        int64_t row = lists->first_query + query, first = query / panel_lanes() * panel_lanes();
        int64_t width = min_i64(panel_lanes(), round_up(screen->queries - first, kernels->vector_bytes / 4));
        const char *values = dense_rows(worker, search->queries, row, 1, TC_F32);
        float squares = kernels->quantize((int16_t *)rounded, values, search->depth, LENGTH);
        bool is_usable = has_estimates(worker, search->queries, row, squares);
        if (!screen->is_rounded)
            screen->scales[query] = is_trusted(squares) ? (double)LENGTH * LENGTH / sqrt(squares) : 0;
        for (int64_t pair = 0; screen->is_rounded && is_usable && pair < search->pairs; pair++)
            memcpy(&screen->panels[first * search->pairs + pair * width + query - first], &rounded[pair], 4);
        lists->counts[query] = is_usable ? 0 : -1;
        lists->thresholds[query] = is_usable ? INT32_MIN : INT32_MAX;
        score_exactly(lists, query, 0, NULL, 0);
    }
}

static void prepare_product(struct worker *worker, const struct search *search, struct screen *screen) {
    int64_t pitch = (ceil_div(search->pairs * 4 + 2, WIDEST_VECTOR) | 1) * WIDEST_VECTOR, row_bytes = panel_lanes() * 4;
    int64_t panel_bytes = round_up(screen->queries, kernels->vector_bytes / 4) * search->pairs * 4, rows = 1, pairs = 1;
    int64_t *starts = arena_alloc(worker, search->batch_rows * sizeof *starts),
            *offsets = arena_alloc(worker, search->pairs * sizeof *offsets);
    starts[0] = offsets[0] = 0;
    rows = spread_offsets(starts, rows, search->batch_rows, pitch);
    pairs = spread_offsets(offsets, pairs, search->pairs, 4);
    screen->panels = memset(arena_alloc(worker, panel_bytes), 0, panel_bytes);
    screen->product = (struct product){arena_alloc(worker, rows * pitch),
                                       starts,
                                       .depth = pairs,
                                       offsets,
                                       .sums = arena_alloc(worker, rows * row_bytes),
                                       .initial = memset(arena_alloc(worker, row_bytes), 0, row_bytes)};
}

/* Rows without estimates are scored exactly. */
static void check_estimates(const struct shortlists *lists, int64_t queries, struct row_batch *batch) {
    for (int64_t row = 0; row < batch->rows; row++) {
        float squares = batch->squares[row];
        batch->has_estimates[row] = is_trusted(squares) || has_estimates(lists->worker, lists->search->corpus,
                                                                         lists->first_row + batch->top + row, squares);
        /* A threshold means that k rows with numbers for scores are known, so a NaN cannot be among the best. */
        for (int64_t query = 0; !batch->has_estimates[row] && query < queries; query++)
            if (lists->counts[query] >= 0 && (!isnan(squares) || lists->thresholds[query] == INT32_MIN))
                score_exactly(lists, query, batch->top + row, NULL, 1);
    }
}

static void screen_as_floats(const struct shortlists *lists, const struct screen *screen, struct row_batch *batch) {
    int64_t depth = lists->search->depth;
    for (int64_t query = 0, is_checked = false; query < screen->queries; query++) {
        if (lists->counts[query] < 0) continue;
        int32_t estimates[MAX_BATCH_ROWS];
        kernels->estimate(estimates, batch->squares, batch->floats, batch->rows, depth,
                          screen->floats + query * depth * 4, screen->scales[query]);
        if (!is_checked) check_estimates(lists, screen->queries, batch);
        is_checked = true;
        for (int64_t row = 0; row < batch->rows; row++)
            if (estimates[row] >= lists->thresholds[query] && batch->has_estimates[row])
                shortlist(lists, query, (struct candidate){estimates[row], batch->top + row});
    }
}

static void shortlist_panel(const struct shortlists *lists, const struct product *product,
                            const struct row_batch *batch, int64_t first_query, int64_t queries) {
    const int32_t *sums = product->sums, *thresholds = lists->thresholds + first_query;
    int64_t width = product->vectors * kernels->vector_bytes / 4;
    for (int64_t row = 0;; row++) {
        row += kernels->find_reaching(sums + row * width, batch->rows - row, thresholds, product->vectors);
        if (row == batch->rows) return;
        if (!batch->has_estimates[row]) continue;
        uint64_t reaching = 0;
        for (int64_t lane = 0; lane < queries; lane++)
            reaching |= (uint64_t)(sums[row * width + lane] >= thresholds[lane]) << lane;
        for (; reaching; reaching &= reaching - 1) {
            int64_t lane = __builtin_ctzll(reaching);
            shortlist(lists, first_query + lane, (struct candidate){sums[row * width + lane], batch->top + row});
        }
    }
}

static void screen_as_integers(const struct shortlists *lists, const struct screen *screen, struct row_batch *batch) {
    int64_t depth = lists->search->depth, lanes = kernels->vector_bytes / 4;
    struct product product = screen->product;
    product.row_count = batch->rows;
    for (int64_t row = 0; row < batch->rows; row++) {
        int16_t *rounded = (int16_t *)(product.values + product.starts[row]);
        batch->squares[row] = kernels->quantize(rounded, batch->floats + row * depth * 4, depth, LENGTH);
        if (!is_trusted(batch->squares[row])) memset(rounded, 0, product.depth * 4);
    }
    check_estimates(lists, screen->queries, batch);
    for (int64_t first = 0; first < screen->queries; first += panel_lanes()) {
        int64_t queries = min_i64(panel_lanes(), screen->queries - first);
        product.panel = screen->panels + first * product.depth, product.vectors = ceil_div(queries, lanes);
        kernels->multiply(PRODUCT_I16_PAIRS, &product);
        shortlist_panel(lists, &product, batch, first, queries);
    }
}

static void search_by_estimates(struct shortlists *lists, int64_t queries, int64_t rows) {
    const struct search *search = lists->search;
    struct worker *worker = lists->worker;
    int64_t lanes = kernels->vector_bytes / 4, padded = round_up(queries, lanes);
    lists->thresholds = arena_alloc(worker, padded * sizeof(int32_t));
    lists->counts = arena_alloc(worker, padded * sizeof(int32_t));
    lists->candidates = arena_alloc(worker, queries * search->capacity * sizeof(struct candidate));
    for (int64_t query = queries; query < padded; query++) lists->thresholds[query] = INT32_MAX;
    struct screen screen = {queries, .is_rounded = queries > FEW_QUERIES || search->depth < lanes};
    if (screen.is_rounded) prepare_product(worker, search, &screen);
    prepare_queries(lists, &screen);

    struct row_batch batch;
    for (int64_t top = 0, before = arena_mark(worker); top < rows;
         top += search->batch_rows, arena_release(worker, before)) {
        batch.top = top, batch.rows = min_i64(search->batch_rows, rows - top);
        batch.floats = dense_rows(worker, search->corpus, lists->first_row + top, batch.rows, TC_F32);
        if (screen.is_rounded) screen_as_integers(lists, &screen, &batch);
        else screen_as_floats(lists, &screen, &batch);
        for (int64_t query = 0; query < queries; query++)
            if (lists->counts[query] < 0) score_exactly(lists, query, top, NULL, batch.rows);
    }
    for (int64_t query = 0; query < queries; query++)
        if (lists->counts[query] > 0) prune(lists, query, 0);
}

static void search_task(const void *job, int64_t task, struct worker *worker) {
    const struct search *search = job;
    int64_t row_tasks = ceil_div(search->corpus->shape[0], search->rows_per_task);
    struct shortlists lists = {search, worker, task / row_tasks * search->queries_per_task,
                               .first_row = task % row_tasks * search->rows_per_task};
    int64_t queries = min_i64(search->queries_per_task, search->queries->shape[0] - lists.first_query);
    int64_t rows = min_i64(search->rows_per_task, search->corpus->shape[0] - lists.first_row);
    bool can_estimate = search->depth && search->depth <= MAX_ROUNDED_DEPTH && 2 * search->ranking->k < rows;
    /* Narrowing a row of float64 takes as long as scoring it once. */
    if (can_estimate && (queries > 1 || search->corpus->type != TC_F64))
        return search_by_estimates(&lists, queries, rows);
    for (int64_t top = 0; top < rows; top += search->batch_rows)
        for (int64_t query = lists.first_query; query < lists.first_query + queries; query++)
            offer_exactly(worker, search, query, lists.first_row + top, NULL, min_i64(search->batch_rows, rows - top));
}

/* The cuts may depend on the thread count here, as they cannot change which rows are best. Each run of rows scores
 * its own best exactly, so rows are cut only where they far outnumber those, and otherwise the queries are. */
static void cut_search(struct search *search, int threads) {
    enum { TASKS_PER_THREAD = 4, SMALLEST_TASK = 1 << 17, ROWS_PER_BEST = 64, AMPLE_QUERIES = 256, MAX_ROWS = 1 << 30 };
    int64_t queries = search->ranking->queries, rows = search->corpus->shape[0], cost = search->depth + 32;
    int64_t wanted_tasks = threads > 1 ? TASKS_PER_THREAD * threads : 1;
    int64_t fewest_rows = max_i64(SMALLEST_TASK / (cost * min_i64(queries, 8)), ROWS_PER_BEST * search->ranking->k);
    int64_t room = min_i64(PANELS_BYTES / max_i64(4 * search->pairs, 64), CANDIDATES_BYTES / (search->capacity * 8));
    int64_t query_cost = rows * cost / 8 + min_i64(rows, 2 * search->ranking->k) * (cost + 256);
    room = min_i64(room, rows / fewest_rows >= threads
                             ? max_i64(ceil_div(queries, wanted_tasks), AMPLE_QUERIES)
                             : max_i64(ceil_div(queries, threads), SMALLEST_TASK / 4 / query_cost));
    int64_t each = even_part(queries, room);
    search->queries_per_task = each < panel_lanes() ? each : round_up(each, kernels->vector_bytes / 4);
    int64_t row_tasks = ceil_div(wanted_tasks, ceil_div(queries, search->queries_per_task));
    search->rows_per_task = even_part(rows, min_i64(ceil_div(rows, clamp(rows / fewest_rows, 1, row_tasks)), MAX_ROWS));
}

static int search_rows(struct search search, const struct tc_array *corpus, int64_t first_index, int threads) {
    search.corpus = corpus, search.first_index = first_index;
    cut_search(&search, threads);
    int64_t query_tasks = ceil_div(search.ranking->queries, search.queries_per_task);
    return run_tasks(search_task, &search, query_tasks * ceil_div(corpus->shape[0], search.rows_per_task), threads);
}

/* Fetching single rows whose values lie far apart is slow, so such a corpus is searched in dense copies of its parts.
 */
static int search_rearranged(const struct search *search, const struct tc_array *corpus, int64_t first_index,
                             int threads) {
    int64_t size = SIZE_OF(corpus->type), row_bytes = search->depth * size;
    int64_t rows = even_part(corpus->shape[0], REARRANGED_BYTES / row_bytes);
    struct tc_array part = *corpus,
                    dense = {malloc(rows * row_bytes), corpus->type, false, 2, {0, search->depth}, {row_bytes, size}};
    int status = dense.data ? TC_OK : TC_OUT_OF_MEMORY;
    for (int64_t top = 0; top < corpus->shape[0] && status == TC_OK; top += rows) {
        part.data = address(corpus, top * corpus->strides[0]);
        part.shape[0] = dense.shape[0] = min_i64(rows, corpus->shape[0] - top);
        status = convert_array(&dense, &part, threads);
        if (status == TC_OK) status = search_rows(*search, &dense, first_index + top, threads);
    }
    free(dense.data);
    return status;
}

int rank_rows(const struct ranking *ranking, const struct tc_reduction *cosine, const struct tc_array *queries,
              const struct tc_array *corpus, int64_t first_index, int threads) {
    atomic_bool locks[LOCKS] = {0};
    int64_t depth = corpus->shape[1], rows = corpus->shape[0];
    if (!rows || !ranking->queries || !ranking->k) return TC_OK;
    struct search search = {ranking, .queries = queries, .depth = depth, ceil_div(depth, 2), .locks = locks};
    build_reducer(&search.cosine, cosine);
    /* Rounding moves each vector by at most sqrt(depth) / 2; the rest is for float32 arithmetic. */
    search.margin = LENGTH * sqrt(depth) + 20 * depth + 4096;
    search.capacity = 2 * ranking->k + 32;
    search.batch_rows =
        clamp(BATCH_BYTES / max_i64(4 * depth, 1) / PRODUCT_ROWS * PRODUCT_ROWS, PRODUCT_ROWS, MAX_BATCH_ROWS);
    bool is_scattered = depth > 1 && llabs(corpus->strides[1]) >= WIDEST_VECTOR;
    if (is_scattered && 16 * ranking->queries * ranking->k > rows)
        return search_rearranged(&search, corpus, first_index, threads);
    return search_rows(search, corpus, first_index, threads);
}

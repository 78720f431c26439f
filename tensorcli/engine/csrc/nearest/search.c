/* The exact search for each query's nearest rows. Most rows are ruled out by screening: their scores are estimated to
 * within a known margin. The rest are scored exactly (see shortlists.h), and only exact scores are ranked.
 *
 * For a few queries, the estimates are float32 dot products. For more, the rows are scaled to one length and rounded to
 * int16. That costs a pass, but the matrix product of rows and queries is then twice as quick as in float32.
 *
 * A task takes a range of queries and a range of rows, and goes through the rows a batch at a time. */
#include "search.h"

#include "arrays/copy.h"
#include "elementwise/elementwise.h"
#include "kernels/kernels.h"
#include "shortlists.h"

enum {
    LANE_BYTES = 4,                /* of a float32, an estimate, or a pair of int16 values */
    MAX_ESTIMATED_DEPTH = 1 << 20, /* longer rows are always scored exactly */
    FEW_QUERIES = 4,               /* up to this many are estimated in float32 */
    PANELS_BYTES = 256 * KIB,      /* of a task's rounded queries */
    CANDIDATES_BYTES = 4 * MIB,    /* of a task's shortlists */
    BATCH_BYTES = 96 * KIB,        /* of a batch's rows in float32 */
    MAX_BATCH_ROWS = 40 * PRODUCT_ROWS,
    REARRANGED_BYTES = 8 * MIB, /* of each dense copy in `search_rearranged` */
};

/* A task's queries, in the form that their estimates are made from. */
struct screen {
    int64_t queries;
    bool is_rounded; /* to int16; this chooses between the two sets of fields below */

    const char *floats;        /* the queries as dense float32 rows */
    float scales[FEW_QUERIES]; /* for each, what turns a dot product with a row of length 1 into an estimate */

    /* A panel holds up to `panel_lanes()` queries, transposed: it has a row for each pair of values, and in that a lane
     * for each query. */
    int32_t *panels;
    struct product product; /* of a batch's rounded rows and one panel */
};

/* Consecutive rows of the corpus. */
struct row_batch {
    int64_t first; /* counted from the task's first */
    int64_t rows;
    const char *floats;            /* the rows, dense and in float32 */
    float squares[MAX_BATCH_ROWS]; /* each row's sum of squares */
    bool has_estimates[MAX_BATCH_ROWS];
};

static int64_t vector_lanes(void) { return kernels->vector_bytes / LANE_BYTES; }
static int64_t panel_lanes(void) { return kernels->panel_vectors * vector_lanes(); }

/* Whether a row's estimates are within the margin, given its sum of squares in float32. If that is 0, they are all 0,
 * which is right for a row of zeros but not for one whose squares underflowed. */
static bool has_estimates(struct worker *worker, const struct tc_array *array, int64_t row, float squares) {
    if (squares != 0) return is_trusted(squares);
    int mark = arena_mark(worker);
    const char *stored = dense_rows(worker, array, row, 1, array->type);
    char bits = 0;
    for (int64_t i = 0; i < array->shape[1] * SIZE_OF(array->type); i++) bits |= stored[i];
    arena_release(worker, mark);
    return bits == 0;
}

/* ---- Preparing a task ---- */

static void *alloc_zeros(struct worker *worker, int64_t bytes) {
    void *zeros = arena_alloc(worker, bytes);
    memset(zeros, 0, bytes);
    return zeros;
}

static const int64_t *evenly_spaced(struct worker *worker, int64_t count, int64_t stride) {
    int64_t *offsets = arena_alloc(worker, count * sizeof *offsets);
    for (int64_t i = 0; i < count; i++) offsets[i] = i * stride;
    return offsets;
}

static void alloc_shortlists(struct shortlists *lists, int64_t queries) {
    int64_t padded = round_up(queries, vector_lanes());
    lists->thresholds = arena_alloc(lists->worker, padded * sizeof *lists->thresholds);
    lists->counts = arena_alloc(lists->worker, padded * sizeof *lists->counts);
    lists->candidates = arena_alloc(lists->worker, queries * lists->search->capacity * sizeof *lists->candidates);
    /* Thresholds are compared in whole vectors, and the lanes past the last query must never match. */
    for (int64_t query = queries; query < padded; query++) lists->thresholds[query] = UNREACHABLE;
}

static void alloc_product(struct worker *worker, const struct search *search, struct screen *screen) {
    /* A rounded row has room for the zero that `quantize` appends. Rows lie an odd number of cache lines apart, so that
     * they do not compete for the same places in the cache. */
    int64_t cache_lines = ceil_div(search->pairs * LANE_BYTES + sizeof(int16_t), WIDEST_VECTOR);
    int64_t pitch = (cache_lines | 1) * WIDEST_VECTOR;
    int64_t sums_per_row_bytes = panel_lanes() * LANE_BYTES;
    struct product *product = &screen->product;
    product->depth = search->pairs;
    product->starts = evenly_spaced(worker, search->batch_rows, pitch);
    product->offsets = evenly_spaced(worker, search->pairs, LANE_BYTES);
    screen->panels = alloc_zeros(worker, round_up(screen->queries, vector_lanes()) * search->pairs * LANE_BYTES);
    product->values = arena_alloc(worker, search->batch_rows * pitch);
    product->sums = arena_alloc(worker, search->batch_rows * sums_per_row_bytes);
    product->initial = alloc_zeros(worker, sums_per_row_bytes);
}

static void put_in_panel(const struct screen *screen, int64_t query, const int32_t *rounded, int64_t pairs) {
    int64_t first = query / panel_lanes() * panel_lanes();
    int64_t width = min_i64(panel_lanes(), round_up(screen->queries - first, vector_lanes()));
    int32_t *lane = screen->panels + first * pairs + (query - first);
    for (int64_t pair = 0; pair < pairs; pair++) memcpy(&lane[pair * width], &rounded[pair], LANE_BYTES);
}

/* Puts the task's queries into the screen, and starts their shortlists. */
static void prepare_queries(const struct shortlists *lists, struct screen *screen) {
    const struct search *search = lists->search;
    struct worker *worker = lists->worker;
    int32_t *rounded = arena_alloc(worker, (search->pairs + 1) * sizeof *rounded);
    if (!screen->is_rounded) {
        screen->floats = dense_rows(worker, search->queries, lists->first_query, screen->queries, TC_F32);
    }
    int mark = arena_mark(worker);
    for (int64_t query = 0; query < screen->queries; query++) {
        int64_t row = lists->first_query + query;
        const char *values = dense_rows(worker, search->queries, row, 1, TC_F32);
        float squares = kernels->quantize((int16_t *)rounded, values, search->depth, SCALED_LENGTH);
        bool is_usable = has_estimates(worker, search->queries, row, squares);
        if (!screen->is_rounded) {
            screen->scales[query] = is_trusted(squares) ? (double)SCALED_LENGTH * SCALED_LENGTH / sqrt(squares) : 0;
        } else if (is_usable) {
            put_in_panel(screen, query, rounded, search->pairs);
        }
        lists->counts[query] = is_usable ? 0 : NO_ESTIMATES;
        lists->thresholds[query] = is_usable ? NO_THRESHOLD : UNREACHABLE;
        /* Scoring no rows just takes a threshold from what earlier blocks and other tasks have ranked. */
        score_exactly(lists, query, 0, NULL, 0);
        arena_release(worker, mark);
    }
}

/* ---- Screening a batch ---- */

/* Sets the batch's `has_estimates` from its `squares`, and scores the rows that have none exactly. */
static void check_estimates(const struct shortlists *lists, int64_t queries, struct row_batch *batch) {
    for (int64_t row = 0; row < batch->rows; row++) {
        float squares = batch->squares[row];
        int64_t in_corpus = lists->first_row + batch->first + row;
        batch->has_estimates[row] =
            is_trusted(squares) || has_estimates(lists->worker, lists->search->corpus, in_corpus, squares);
        if (batch->has_estimates[row]) continue;
        for (int64_t query = 0; query < queries; query++) {
            if (lists->counts[query] == NO_ESTIMATES) continue; /* it gets the whole batch later */
            /* A query with a threshold knows of k rows whose scores are numbers, and those all beat a NaN. */
            bool cannot_win = isnan(squares) && lists->thresholds[query] != NO_THRESHOLD;
            if (!cannot_win) score_exactly(lists, query, batch->first + row, NULL, 1);
        }
    }
}

static void screen_as_floats(const struct shortlists *lists, const struct screen *screen, struct row_batch *batch) {
    int64_t depth = lists->search->depth;
    bool is_checked = false;
    for (int64_t query = 0; query < screen->queries; query++) {
        if (lists->counts[query] == NO_ESTIMATES) continue;
        int32_t estimates[MAX_BATCH_ROWS];
        kernels->estimate(estimates, batch->squares, batch->floats, batch->rows, depth,
                          screen->floats + query * depth * sizeof(float), screen->scales[query]);
        /* The rows' sums of squares come with the first estimates. */
        if (!is_checked) check_estimates(lists, screen->queries, batch);
        is_checked = true;
        for (int64_t row = 0; row < batch->rows; row++) {
            if (estimates[row] >= lists->thresholds[query] && batch->has_estimates[row]) {
                shortlist(lists, query, (struct candidate){.estimate = estimates[row], .row = batch->first + row});
            }
        }
    }
}

/* Shortlists a row for each of a panel's queries whose threshold it reaches. Collecting those as bits first avoids a
 * branch for every query. */
INLINE void shortlist_row(const struct shortlists *lists, const int32_t *estimates, int64_t row, int64_t first_query,
                          int64_t queries) {
    const int32_t *thresholds = lists->thresholds + first_query;
    uint64_t reaching = 0;
    for (int64_t lane = 0; lane < queries; lane++) {
        uint64_t bit = estimates[lane] >= thresholds[lane] ? 1 : 0;
        reaching |= bit << lane;
    }
    while (reaching != 0) {
        int64_t lane = __builtin_ctzll(reaching);
        shortlist(lists, first_query + lane, (struct candidate){.estimate = estimates[lane], .row = row});
        reaching &= reaching - 1; /* clears the lowest bit */
    }
}

/* The product's sums are the estimates of the batch's rows for one panel of queries. */
static void shortlist_panel(const struct shortlists *lists, const struct product *product,
                            const struct row_batch *batch, int64_t first_query, int64_t queries) {
    const int32_t *estimates = product->sums;
    const int32_t *thresholds = lists->thresholds + first_query;
    int64_t width = product->vectors * vector_lanes();
    int64_t row = 0;
    while (true) {
        row += kernels->find_reaching(estimates + row * width, batch->rows - row, thresholds, product->vectors);
        if (row == batch->rows) return;
        if (batch->has_estimates[row]) {
            shortlist_row(lists, estimates + row * width, batch->first + row, first_query, queries);
        }
        row++;
    }
}

static void screen_as_integers(const struct shortlists *lists, const struct screen *screen, struct row_batch *batch) {
    int64_t depth = lists->search->depth;
    struct product product = screen->product;
    product.row_count = batch->rows;
    for (int64_t row = 0; row < batch->rows; row++) {
        int16_t *rounded = (int16_t *)(product.values + product.starts[row]);
        const char *floats = batch->floats + row * depth * sizeof(float);
        batch->squares[row] = kernels->quantize(rounded, floats, depth, SCALED_LENGTH);
        if (!is_trusted(batch->squares[row])) memset(rounded, 0, product.depth * LANE_BYTES);
    }
    check_estimates(lists, screen->queries, batch);
    for (int64_t first = 0; first < screen->queries; first += panel_lanes()) {
        int64_t queries = min_i64(panel_lanes(), screen->queries - first);
        product.panel = screen->panels + first * product.depth;
        product.vectors = ceil_div(queries, vector_lanes());
        kernels->multiply(PRODUCT_I16_PAIRS, &product);
        shortlist_panel(lists, &product, batch, first, queries);
    }
}

/* ---- Tasks ---- */

static void search_by_estimates(struct shortlists *lists, int64_t queries, int64_t rows) {
    const struct search *search = lists->search;
    struct worker *worker = lists->worker;
    alloc_shortlists(lists, queries);
    /* The float32 kernel needs rows of at least a vector. */
    struct screen screen = {.queries = queries, .is_rounded = queries > FEW_QUERIES || search->depth < vector_lanes()};
    if (screen.is_rounded) alloc_product(worker, search, &screen);
    prepare_queries(lists, &screen);

    int mark = arena_mark(worker);
    for (int64_t first = 0; first < rows; first += search->batch_rows) {
        struct row_batch batch;
        batch.first = first;
        batch.rows = min_i64(search->batch_rows, rows - first);
        batch.floats = dense_rows(worker, search->corpus, lists->first_row + first, batch.rows, TC_F32);
        if (screen.is_rounded) screen_as_integers(lists, &screen, &batch);
        else screen_as_floats(lists, &screen, &batch);
        for (int64_t query = 0; query < queries; query++) {
            if (lists->counts[query] == NO_ESTIMATES) score_exactly(lists, query, first, NULL, batch.rows);
        }
        arena_release(worker, mark);
    }
    /* Tolerating no candidates makes `prune` score all that are left. */
    for (int64_t query = 0; query < queries; query++) {
        if (lists->counts[query] > 0) prune(lists, query, 0);
    }
}

static void search_without_estimates(const struct shortlists *lists, int64_t queries, int64_t rows) {
    const struct search *search = lists->search;
    for (int64_t first = 0; first < rows; first += search->batch_rows) {
        int64_t count = min_i64(search->batch_rows, rows - first);
        for (int64_t query = 0; query < queries; query++) {
            offer_exactly(lists->worker, search, lists->first_query + query, lists->first_row + first, NULL, count);
        }
    }
}

static bool estimates_pay(const struct search *search, int64_t queries, int64_t rows) {
    if (search->depth == 0 || search->depth > MAX_ESTIMATED_DEPTH) return false;
    /* At least k rows are scored exactly in any case. */
    if (2 * search->ranking->k >= rows) return false;
    /* Narrowing a row of float64 takes as long as scoring it once. */
    return queries > 1 || search->corpus->type != TC_F64;
}

static void search_task(const void *job, int64_t task, struct worker *worker) {
    const struct search *search = job;
    int64_t row_tasks = ceil_div(search->corpus->shape[0], search->rows_per_task);
    struct shortlists lists = {
        .search = search,
        .worker = worker,
        .first_query = task / row_tasks * search->queries_per_task,
        .first_row = task % row_tasks * search->rows_per_task,
    };
    int64_t queries = min_i64(search->queries_per_task, search->queries->shape[0] - lists.first_query);
    int64_t rows = min_i64(search->rows_per_task, search->corpus->shape[0] - lists.first_row);
    if (estimates_pay(search, queries, rows)) search_by_estimates(&lists, queries, rows);
    else search_without_estimates(&lists, queries, rows);
}

/* ---- Cutting. It may depend on the number of threads here, since no cut can change which rows are best. ---- */

/* A rough model of the work, in units of one value that is read and multiplied. */
enum {
    ROW_COST = 32,        /* of handling a row, beyond its values */
    OFFER_COST = 256,     /* of ranking an exact score */
    QUERIES_PER_READ = 8, /* this many can be screened in about the time that reading a row takes */
    SMALLEST_TASK = 1 << 17,
    SMALLEST_QUERY_TASK = SMALLEST_TASK / 4,
};

/* Each range of rows scores its own k best exactly, so a range should have far more rows than that. It must also be
 * enough work to repay a task. */
static int64_t fewest_rows_per_task(const struct search *search) {
    enum { ROWS_PER_BEST = 64 };
    int64_t row_cost = (search->depth + ROW_COST) * min_i64(search->ranking->queries, QUERIES_PER_READ);
    return max_i64(SMALLEST_TASK / row_cost, ROWS_PER_BEST * search->ranking->k);
}

/* How many queries' panels and shortlists fit a task's budgets. */
static int64_t queries_that_fit(const struct search *search) {
    int64_t panel_bytes = max_i64(search->pairs * LANE_BYTES, WIDEST_VECTOR);
    int64_t shortlist_bytes = search->capacity * sizeof(struct candidate);
    return min_i64(PANELS_BYTES / panel_bytes, CANDIDATES_BYTES / shortlist_bytes);
}

/* Of screening every row for one query, and scoring about 2k of them exactly. */
static int64_t query_cost(const struct search *search) {
    int64_t rows = search->corpus->shape[0];
    int64_t row_cost = search->depth + ROW_COST;
    return rows * row_cost / QUERIES_PER_READ + min_i64(rows, 2 * search->ranking->k) * (row_cost + OFFER_COST);
}

/* Threads share out the rows if there are enough of those, and otherwise the queries. */
static void cut_search(struct search *search, int threads) {
    enum {
        TASKS_PER_THREAD = 4,
        AMPLE_QUERIES = 256, /* for these, rounding a row costs little beside its products */
        MAX_ROWS = 1 << 30,  /* a candidate's row is an int32 */
    };
    int64_t queries = search->ranking->queries;
    int64_t rows = search->corpus->shape[0];
    int64_t wanted_tasks = threads > 1 ? TASKS_PER_THREAD * threads : 1;
    int64_t most_row_tasks = rows / fewest_rows_per_task(search);

    int64_t wanted_queries;
    if (most_row_tasks >= threads) wanted_queries = max_i64(ceil_div(queries, wanted_tasks), AMPLE_QUERIES);
    else wanted_queries = max_i64(ceil_div(queries, threads), SMALLEST_QUERY_TASK / query_cost(search));
    int64_t each = even_part(queries, min_i64(wanted_queries, queries_that_fit(search)));
    search->queries_per_task = each < panel_lanes() ? each : round_up(each, vector_lanes());

    int64_t query_tasks = ceil_div(queries, search->queries_per_task);
    int64_t row_tasks = clamp(most_row_tasks, 1, ceil_div(wanted_tasks, query_tasks));
    search->rows_per_task = even_part(rows, min_i64(ceil_div(rows, row_tasks), MAX_ROWS));
}

static int search_rows(struct search *search, const struct tc_array *corpus, int64_t first_index, int threads) {
    search->corpus = corpus;
    search->first_index = first_index;
    cut_search(search, threads);
    int64_t query_tasks = ceil_div(search->ranking->queries, search->queries_per_task);
    int64_t row_tasks = ceil_div(corpus->shape[0], search->rows_per_task);
    return run_tasks(search_task, search, query_tasks * row_tasks, threads);
}

/* Searches dense copies of the corpus, one part after another. */
static int search_rearranged(struct search *search, const struct tc_array *corpus, int64_t first_index, int threads) {
    int64_t size = SIZE_OF(corpus->type);
    int64_t row_bytes = search->depth * size;
    int64_t rows_at_once = even_part(corpus->shape[0], REARRANGED_BYTES / row_bytes);
    struct tc_array part = *corpus;
    struct tc_array dense = {
        .type = corpus->type,
        .rank = 2,
        .shape = {rows_at_once, search->depth},
        .strides = {row_bytes, size},
    };
    dense.data = malloc(rows_at_once * row_bytes);
    if (!dense.data) return TC_OUT_OF_MEMORY;
    int status = TC_OK;
    for (int64_t first = 0; first < corpus->shape[0] && status == TC_OK; first += rows_at_once) {
        part.data = address(corpus, first * corpus->strides[0]);
        part.shape[0] = min_i64(rows_at_once, corpus->shape[0] - first);
        dense.shape[0] = part.shape[0];
        status = convert_array(&dense, &part, threads);
        if (status == TC_OK) status = search_rows(search, &dense, first_index + first, threads);
    }
    free(dense.data);
    return status;
}

/* Rounding moves each value by at most 1/2, and so a scaled row by at most sqrt(depth) / 2. Rounding both rows
 * therefore changes their product by about SCALED_LENGTH * sqrt(depth) at most. The other terms allow for float32's
 * errors. */
static int64_t estimate_margin(int64_t depth) {
    enum { ALLOWANCE_PER_VALUE = 20, FIXED_ALLOWANCE = 4096 };
    return SCALED_LENGTH * sqrt(depth) + ALLOWANCE_PER_VALUE * depth + FIXED_ALLOWANCE;
}

int rank_rows(const struct ranking *ranking, const struct tc_reduction *cosine, const struct tc_array *queries,
              const struct tc_array *corpus, int64_t first_index, int threads) {
    enum { SPARE_CANDIDATES = 32, SCATTERED_ROW_PENALTY = 16 };
    int64_t rows = corpus->shape[0];
    int64_t depth = corpus->shape[1];
    if (rows == 0 || ranking->queries == 0 || ranking->k == 0) return TC_OK;
    int64_t rows_that_fit = BATCH_BYTES / max_i64(depth * sizeof(float), 1);
    atomic_bool locks[LOCKS] = {0};
    struct search search = {
        .ranking = ranking,
        .queries = queries,
        .depth = depth,
        .pairs = ceil_div(depth, 2),
        .margin = estimate_margin(depth),
        .capacity = 2 * ranking->k + SPARE_CANDIDATES,
        .batch_rows = clamp(rows_that_fit / PRODUCT_ROWS * PRODUCT_ROWS, PRODUCT_ROWS, MAX_BATCH_ROWS),
        .locks = locks,
    };
    build_reducer(&search.cosine, cosine);

    /* Candidates are fetched one row at a time, which is slow if each value of a row has a cache line to itself. If
     * there will be many of them, copying the corpus first is quicker. */
    bool is_scattered = depth > 1 && llabs(corpus->strides[1]) >= WIDEST_VECTOR;
    if (is_scattered && SCATTERED_ROW_PENALTY * ranking->queries * ranking->k > rows) {
        return search_rearranged(&search, corpus, first_index, threads);
    }
    return search_rows(&search, corpus, first_index, threads);
}

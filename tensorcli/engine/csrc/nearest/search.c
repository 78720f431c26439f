/* The exact search for each query's nearest rows. Only exact scores are ranked. For a few queries every row is scored,
 * which takes little longer than reading it. For more, most rows are first ruled out by screening.
 *
 * A task takes a range of queries and a range of rows. */
#include "search.h"

#include "arrays/copy.h"
#include "elementwise/elementwise.h"
#include "screening.h"

enum {
    FEW_QUERIES = 3,              /* scoring a row for these takes no longer than rounding it and one product */
    PANELS_BYTES = 256 * KIB,     /* of a task's rounded queries */
    WIDE_PANEL_BYTES = 512 * KIB, /* of those, if they would otherwise not fill a panel */
    BATCH_BYTES = 96 * KIB,       /* of a batch's rows in float32 */
    REARRANGED_BYTES = 8 * MIB,   /* of each dense copy in `search_rearranged` */
};

/* ---- Tasks ---- */

/* Shortlists those of a batch's rows that may be among a query's best. A NaN passes, and the ranking judges it. */
static void shortlist_scores(const struct shortlists *lists, int64_t query, const double *scores, int64_t first_row,
                             int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (scores[i] < lists->lists[query].to_reach) continue;
        bool is_full = add_candidate(lists, query, (struct candidate){.score = scores[i], .row = first_row + i});
        if (is_full) offer_shortlist(lists, query);
    }
}

static void score_every_row(const struct shortlists *lists) {
    const struct search *search = lists->search;
    struct worker *worker = lists->scorer.worker;
    enum tc_type type = scored_type(search->corpus->type);
    const int64_t *starts = evenly_spaced(worker, search->batch_rows, search->depth * SIZE_OF(type));
    double *scores = arena_alloc(worker, search->batch_rows * sizeof *scores);
    int mark = arena_mark(worker);
    for (int64_t first = lists->first_row; first < lists->end_row; first += search->batch_rows) {
        int64_t count = min_i64(search->batch_rows, lists->end_row - first);
        struct rows rows = dense_rows(worker, search->corpus, first, count, type);
        for (int64_t query = 0; query < lists->queries; query++) {
            if (is_settled(lists, query)) continue;
            score_rows(&lists->scorer, lists->lists[query].query, &rows, starts, count, scores);
            shortlist_scores(lists, query, scores, first, count);
        }
        arena_release(worker, mark);
    }
    for (int64_t query = 0; query < lists->queries; query++) offer_shortlist(lists, query);
}

static bool estimates_pay(const struct search *search, int64_t queries, int64_t rows) {
    enum {
        PREPARING_ROWS = 16,     /* preparing a query costs as much as scoring this many rows, */
        PREPARING_SCORES = 1024, /* and preparing a task as much as this many scores */
    };
    if (search->depth == 0 || search->depth > MAX_ESTIMATED_DEPTH) return false;
    /* At least k rows are scored exactly in any case. */
    bool is_worth_preparing = rows > 2 * search->ranking->k + PREPARING_ROWS && queries * rows > PREPARING_SCORES;
    return queries > FEW_QUERIES && is_worth_preparing;
}

static void search_task(const void *job, int64_t task, struct worker *worker) {
    const struct search *search = job;
    int64_t row_tasks = ceil_div(search->corpus->shape[0], search->rows_per_task);
    bool has_float64 = search->queries->type == TC_F64 || search->corpus->type == TC_F64;
    struct shortlists lists = {
        .search = search,
        .scorer = {.worker = worker, .metric = search->options->metric, .has_float64 = has_float64},
        .first_query = task / row_tasks * search->queries_per_task,
        .first_row = task % row_tasks * search->rows_per_task,
    };
    lists.queries = min_i64(search->queries_per_task, search->queries->shape[0] - lists.first_query);
    lists.end_row = min_i64(lists.first_row + search->rows_per_task, search->corpus->shape[0]);
    start_shortlists(&lists);
    if (estimates_pay(search, lists.queries, lists.end_row - lists.first_row)) screen_rows(&lists);
    else score_every_row(&lists);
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

/* Each range of rows scores and sorts its own k best, so it should have more rows than that, and far more if estimates
 * could spare the rest. It must also be enough work to repay a task. */
static int64_t fewest_rows_per_task(const struct search *search) {
    enum { SCORED_ROWS_PER_BEST = 2, SCREENED_ROWS_PER_BEST = 64 };
    int64_t queries = search->ranking->queries;
    int64_t rows_per_best = queries > FEW_QUERIES ? SCREENED_ROWS_PER_BEST : SCORED_ROWS_PER_BEST;
    int64_t row_cost = (search->depth + ROW_COST) * min_i64(queries, QUERIES_PER_READ);
    return max_i64(SMALLEST_TASK / row_cost, rows_per_best * search->ranking->k);
}

/* How many queries' panels and shortlists fit a task's budgets, or fill one panel. Every task reads all its rows, so
 * the more queries the better. The plan's budget has room for one shortlist of each query, which is all that they need
 * unless threads share out the rows. */
static int64_t queries_that_fit(const struct search *search, bool shares_rows) {
    int64_t lists_bytes = shares_rows ? 4 * MIB : 32 * MIB;
    int64_t panel_bytes = max_i64(search->depth * sizeof(int16_t), WIDEST_VECTOR);
    int64_t capacity = shortlist_capacity(search->ranking->k, search->corpus->shape[0]);
    int64_t lists_that_fit = lists_bytes / (capacity * sizeof(struct candidate));
    int64_t full_panel = min_i64(panel_lanes(), WIDE_PANEL_BYTES / panel_bytes);
    return max_i64(min_i64(PANELS_BYTES / panel_bytes, lists_that_fit), full_panel);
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
    };
    int64_t queries = search->ranking->queries;
    int64_t rows = search->corpus->shape[0];
    int64_t wanted_tasks = threads > 1 ? TASKS_PER_THREAD * threads : 1;
    int64_t most_row_tasks = rows / fewest_rows_per_task(search);

    bool shares_rows = most_row_tasks >= threads;
    int64_t wanted_queries;
    if (shares_rows) wanted_queries = max_i64(ceil_div(queries, wanted_tasks), AMPLE_QUERIES);
    else wanted_queries = max_i64(ceil_div(queries, threads), SMALLEST_QUERY_TASK / query_cost(search));
    int64_t each = even_part(queries, min_i64(wanted_queries, queries_that_fit(search, shares_rows)));
    search->queries_per_task = each < panel_lanes() ? each : round_up(each, vector_lanes());

    int64_t query_tasks = ceil_div(queries, search->queries_per_task);
    int64_t row_tasks = clamp(most_row_tasks, 1, ceil_div(wanted_tasks, query_tasks));
    search->rows_per_task = ceil_div(rows, row_tasks);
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

int rank_rows(const struct ranking *ranking, const struct tc_ranking *options, const struct tc_array *queries,
              const struct tc_array *corpus, int64_t first_index, int threads) {
    enum { SCATTERED_ROW_PENALTY = 16 };
    int64_t rows = corpus->shape[0];
    int64_t depth = corpus->shape[1];
    if (rows == 0 || ranking->queries == 0 || ranking->k == 0) return TC_OK;
    int64_t rows_that_fit = BATCH_BYTES / max_i64(depth * sizeof(float), 1);
    atomic_bool locks[LOCKS] = {0};
    struct search search = {
        .ranking = ranking,
        .options = options,
        .queries = queries,
        .depth = depth,
        .batch_rows = clamp(rows_that_fit / PRODUCT_ROWS * PRODUCT_ROWS, PRODUCT_ROWS, MAX_BATCH_ROWS),
        .locks = locks,
    };

    /* Candidates are fetched one row at a time, which is slow if each value of a row has a cache line to itself. If
     * there will be many of them, copying the corpus first is quicker. */
    bool is_scattered = depth > 1 && llabs(corpus->strides[1]) >= WIDEST_VECTOR;
    if (is_scattered && SCATTERED_ROW_PENALTY * ranking->queries * ranking->k > rows) {
        return search_rearranged(&search, corpus, first_index, threads);
    }
    return search_rows(&search, corpus, first_index, threads);
}

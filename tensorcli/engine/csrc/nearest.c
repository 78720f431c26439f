/* The exact search for each query's nearest rows. Rows are scaled to one length and rounded to int16, whose products
 * are twice as quick as float32's and give each score to within a known margin. Only rows that the margin cannot rule
 * out are scored exactly, by the `cosine` reduction, and only exact scores are ranked. */
#include <sched.h>
#include <stdatomic.h>

#include "copy.h"
#include "kernels.h"
#include "ranking.h"

enum {
    LENGTH = 32000, /* leaves room for the roundings in int16, and for a sum of products in int32 */
    MAX_ROUNDED_DEPTH = 1 << 20,
    DIRECT_QUERIES = 2, /* so few are quicker to score exactly against every row */
    PANELS_BYTES = 256 * KIB,
    CANDIDATES_BYTES = 4 * MIB,
    CHUNK_BYTES = 96 * KIB,
    MAX_CHUNK_ROWS = 40 * PRODUCT_ROWS,
    LOCKS = 256,
};

struct search {
    const struct ranking *ranking;
    struct reducer cosine;
    const struct tc_array *queries, *corpus;
    int64_t first_index, depth, pairs;
    int64_t margin;   /* the most that an estimate is off by */
    int64_t capacity; /* of each query's candidates */
    int64_t queries_per_task, rows_per_task, chunk_rows;
    atomic_bool *locks;
};

struct candidate {
    int32_t estimate, row; /* the row counts from the task's first */
};

/* What a task keeps for its queries. No row whose estimate is under a query's threshold can be among its best. */
struct shortlists {
    const struct search *search;
    struct worker *worker;
    int64_t first_query, first_row;
    int32_t *thresholds, *counts;
    struct candidate *candidates;
};

static const char *dense_rows(struct worker *worker, const struct tc_array *array, int64_t first, int64_t count,
                              enum tc_type type) {
    struct axes axes;
    axes.rank = 2;
    axes.axis[0] = (struct axis){count, {array->strides[0]}};
    axes.axis[1] = (struct axis){array->shape[1], {array->strides[1]}};
    return densify(worker, array, first * array->strides[0], &axes, 0, type);
}

static struct operand row_operand(struct worker *worker, const struct search *search, const struct tc_array *array,
                                  int64_t first, int64_t count) {
    enum tc_type type = search->cosine.spec->type;
    int64_t size = SIZE_OF(type), row_bytes = search->depth * size, bytes = count * row_bytes;
    const char *data = dense_rows(worker, array, first, count, type);
    if (bytes >= WIDEST_VECTOR) return (struct operand){data, data + bytes, count > 1 ? row_bytes : 0, size, type};
    data = memcpy(take(worker, bytes), data, bytes);
    return (struct operand){data, data + SLACK, count > 1 ? row_bytes : 0, size, type};
}

static struct operand gathered_rows(struct worker *worker, const struct search *search, int64_t first,
                                    const struct candidate *chosen, int64_t count) {
    enum tc_type type = search->cosine.spec->type;
    int64_t row_bytes = search->depth * SIZE_OF(type);
    char *rows = take(worker, count * row_bytes);
    for (int64_t i = 0, before = mark(worker); i < count; i++, release(worker, before))
        memcpy(rows + i * row_bytes, dense_rows(worker, search->corpus, first + chosen[i].row, 1, type), row_bytes);
    return scratch_operand(rows, type, &(struct tile){.slabs = count, .depth = search->depth, .width = 1});
}

/* Offers a query the exact scores of `count` rows, which are those `chosen` or else the next, counting from
 * `first_row`. Returns the score that later ones must reach. */
static double offer_exactly(struct worker *worker, const struct search *search, int64_t query, int64_t first_row,
                            const struct candidate *chosen, int64_t count) {
    int before = mark(worker);
    double *scores = take(worker, count * sizeof *scores);
    if (count) {
        struct tile tile = {count, search->depth, 1, .x = row_operand(worker, search, search->queries, query, 1)};
        tile.y = chosen ? gathered_rows(worker, search, first_row, chosen, count)
                        : row_operand(worker, search, search->corpus, first_row, count);
        struct state state;
        take_state(worker, &search->cosine, count, &state);
        measure_deep_tile(worker, &search->cosine, &tile, &state);
        finish_state(worker, &search->cosine, &state, 0, NULL, scores, count);
    }
    atomic_bool *lock = &search->locks[query % LOCKS];
    while (atomic_exchange_explicit(lock, true, memory_order_acquire)) sched_yield();
    double to_reach = score_to_reach(search->ranking, query);
    for (int64_t i = 0; i < count; i++)
        if (!(scores[i] < to_reach))
            offer_row(search->ranking, query, scores[i],
                      search->first_index + first_row + (chosen ? chosen[i].row : i));
    to_reach = score_to_reach(search->ranking, query);
    atomic_store_explicit(lock, false, memory_order_release);
    release(worker, before);
    return to_reach;
}

static void raise_threshold(const struct shortlists *lists, int64_t query, int64_t threshold) {
    lists->thresholds[query] = most(lists->thresholds[query], threshold);
}

static void settle(const struct shortlists *lists, int64_t query, int64_t row, const struct candidate *chosen,
                   int64_t count) {
    double to_reach =
        offer_exactly(lists->worker, lists->search, lists->first_query + query, lists->first_row + row, chosen, count);
    if (to_reach >= -1) raise_threshold(lists, query, (int64_t)(to_reach * LENGTH * LENGTH) - lists->search->margin);
}

/* The k-th highest estimate, by bisection: the counting loop has no branches and runs in vectors. */
static int64_t kth_estimate(const struct candidate *candidates, int32_t count, int64_t k, int64_t precision) {
    int32_t low = INT32_MAX, high = INT32_MIN;
    for (int32_t i = 0; i < count; i++) {
        low = candidates[i].estimate < low ? candidates[i].estimate : low;
        high = candidates[i].estimate > high ? candidates[i].estimate : high;
    }
    while ((int64_t)high - low > precision) {
        int32_t middle = low + ((int64_t)high - low + 1) / 2, reaching = 0;
        for (int32_t i = 0; i < count; i++) reaching += candidates[i].estimate >= middle;
        if (reaching >= k) low = middle;
        else high = middle - 1;
    }
    return low;
}

/* Drops the candidates that k others are sure to beat, and scores the rest if more than `tolerated` are left. */
static void prune(const struct shortlists *lists, int64_t query, int64_t tolerated) {
    const struct search *search = lists->search;
    struct candidate *candidates = lists->candidates + query * search->capacity;
    int32_t count = lists->counts[query], kept = 0;
    if (count >= search->ranking->k)
        raise_threshold(lists, query,
                        kth_estimate(candidates, count, search->ranking->k, search->margin) - 2 * search->margin);
    for (int32_t i = 0; i < count; i++) {
        candidates[kept] = candidates[i];
        kept += candidates[i].estimate >= lists->thresholds[query];
    }
    lists->counts[query] = kept > tolerated ? 0 : kept;
    for (int64_t done = 0; kept > tolerated && done < kept; done += search->chunk_rows)
        settle(lists, query, 0, candidates + done, least(search->chunk_rows, kept - done));
}

enum rounding { ROUNDED, HAS_NAN, OUT_OF_RANGE };

static enum rounding round_row(struct worker *worker, const struct search *search, const struct tc_array *array,
                               int64_t row, const char *values, int16_t *to) {
    float squares = kernels->quantize(to, values, search->depth, LENGTH);
    if (squares >= 0x1p-80f && squares <= 0x1p120f) return ROUNDED;
    memset(to, 0, search->pairs * 4);
    if (isnan(squares)) return HAS_NAN;
    int before = mark(worker);
    const char *stored = dense_rows(worker, array, row, 1, array->type);
    char any = 0;
    for (int64_t i = 0; i < search->depth * SIZE_OF(array->type); i++) any |= stored[i];
    release(worker, before);
    return any ? OUT_OF_RANGE : ROUNDED;
}

/* Packs the queries as panels. One that has no estimates to go by is marked with a count of -1. */
static void pack_queries(const struct shortlists *lists, int64_t queries, int64_t panel_lanes, int32_t *panels) {
    const struct search *search = lists->search;
    int32_t *rounded = take(lists->worker, (search->pairs + 1) * sizeof *rounded);
    for (int64_t query = 0, before = mark(lists->worker); query < queries; query++, release(lists->worker, before)) {
        int64_t row = lists->first_query + query, first = query / panel_lanes * panel_lanes;
        int64_t width = least(panel_lanes, round_up(queries - first, kernels->vector_bytes / 4));
        const char *values = dense_rows(lists->worker, search->queries, row, 1, TC_F32);
        bool has_estimates =
            round_row(lists->worker, search, search->queries, row, values, (int16_t *)rounded) == ROUNDED;
        for (int64_t pair = 0; pair < search->pairs; pair++)
            memcpy(&panels[first * search->pairs + pair * width + query - first], &rounded[pair], 4);
        lists->counts[query] = has_estimates ? 0 : -1;
        lists->thresholds[query] = has_estimates ? INT32_MIN : INT32_MAX;
        settle(lists, query, 0, NULL, 0);
    }
}

static void shortlist_rows(const struct shortlists *lists, const struct product *product,
                           const enum rounding *roundings, int64_t first_query, int64_t queries, int64_t first_row) {
    const int32_t *sums = product->sums, *thresholds = lists->thresholds + first_query;
    int64_t width = product->vectors * kernels->vector_bytes / 4, capacity = lists->search->capacity;
    for (int64_t row = 0;; row++) {
        row += kernels->find_reaching(sums + row * width, product->row_count - row, thresholds, product->vectors);
        if (row == product->row_count) return;
        if (roundings[row] != ROUNDED) continue;
        uint64_t reaching = 0;
        for (int64_t lane = 0; lane < queries; lane++)
            reaching |= (uint64_t)(sums[row * width + lane] >= thresholds[lane]) << lane;
        for (; reaching; reaching &= reaching - 1) {
            int64_t lane = __builtin_ctzll(reaching), query = first_query + lane;
            lists->candidates[query * capacity + lists->counts[query]] =
                (struct candidate){sums[row * width + lane], first_row + row};
            if (++lists->counts[query] == capacity) prune(lists, query, (capacity + lists->search->ranking->k) / 2);
        }
    }
}

static void search_by_estimates(struct shortlists *lists, int64_t queries, int64_t rows) {
    const struct search *search = lists->search;
    struct worker *worker = lists->worker;
    int64_t lanes = kernels->vector_bytes / 4, panel_lanes = kernels->panel_vectors * lanes,
            padded = round_up(queries, lanes);
    int64_t pitch = (ceil_div(search->pairs * 4 + 2, WIDEST_VECTOR) | 1) * WIDEST_VECTOR;
    lists->thresholds = take(worker, padded * sizeof(int32_t));
    lists->counts = take(worker, padded * sizeof(int32_t));
    lists->candidates = take(worker, queries * search->capacity * sizeof(struct candidate));
    for (int64_t query = queries; query < padded; query++) lists->thresholds[query] = INT32_MAX;
    int32_t *panels = memset(take(worker, padded * search->pairs * 4), 0, padded * search->pairs * 4);
    pack_queries(lists, queries, panel_lanes, panels);

    char *rounded = take(worker, search->chunk_rows * pitch);
    int64_t starts[MAX_CHUNK_ROWS];
    enum rounding roundings[MAX_CHUNK_ROWS];
    int64_t *offsets = take(worker, search->pairs * sizeof *offsets);
    for (int64_t row = 0; row < search->chunk_rows; row++) starts[row] = row * pitch;
    for (int64_t pair = 0; pair < search->pairs; pair++) offsets[pair] = 4 * pair;
    struct product product = {rounded,
                              starts,
                              .depth = search->pairs,
                              offsets,
                              .sums = take(worker, search->chunk_rows * panel_lanes * 4),
                              .initial = memset(take(worker, panel_lanes * 4), 0, panel_lanes * 4)};

    for (int64_t top = 0, before = mark(worker); top < rows; top += search->chunk_rows, release(worker, before)) {
        product.row_count = least(search->chunk_rows, rows - top);
        const char *values = dense_rows(worker, search->corpus, lists->first_row + top, product.row_count, TC_F32);
        for (int64_t row = 0; row < product.row_count; row++) {
            roundings[row] = round_row(worker, search, search->corpus, lists->first_row + top + row,
                                       values + row * search->depth * 4, (int16_t *)(rounded + row * pitch));
            /* A threshold means that k rows with numbers for scores are known, so a NaN cannot be among the best. */
            for (int64_t query = 0; roundings[row] != ROUNDED && query < queries; query++)
                if (lists->counts[query] >= 0 &&
                    (roundings[row] == OUT_OF_RANGE || lists->thresholds[query] == INT32_MIN))
                    settle(lists, query, top + row, NULL, 1);
        }
        for (int64_t first = 0; first < queries; first += panel_lanes) {
            product.panel = panels + first * search->pairs,
            product.vectors = least(panel_lanes, padded - first) / lanes;
            kernels->multiply(PRODUCT_I16_PAIRS, &product);
            shortlist_rows(lists, &product, roundings, first, least(panel_lanes, queries - first), top);
        }
        for (int64_t query = 0; query < queries; query++)
            if (lists->counts[query] < 0) settle(lists, query, top, NULL, product.row_count);
    }
    for (int64_t query = 0; query < queries; query++)
        if (lists->counts[query] > 0) prune(lists, query, 0);
}

static void search_task(const void *job, int64_t task, struct worker *worker) {
    const struct search *search = job;
    int64_t row_tasks = ceil_div(search->corpus->shape[0], search->rows_per_task);
    struct shortlists lists = {search, worker, task / row_tasks * search->queries_per_task,
                               .first_row = task % row_tasks * search->rows_per_task};
    int64_t queries = least(search->queries_per_task, search->queries->shape[0] - lists.first_query);
    int64_t rows = least(search->rows_per_task, search->corpus->shape[0] - lists.first_row);
    bool can_estimate = search->depth && search->depth <= MAX_ROUNDED_DEPTH && 2 * search->ranking->k < rows;
    if (queries > DIRECT_QUERIES && can_estimate) return search_by_estimates(&lists, queries, rows);
    for (int64_t top = 0; top < rows; top += search->chunk_rows)
        for (int64_t query = lists.first_query; query < lists.first_query + queries; query++)
            offer_exactly(worker, search, query, lists.first_row + top, NULL, least(search->chunk_rows, rows - top));
}

int rank_rows(const struct ranking *ranking, const struct tc_reduction *cosine, const struct tc_array *queries,
              const struct tc_array *corpus, int64_t first_index, int threads) {
    enum { TASKS_PER_THREAD = 4, SMALLEST_TASK = 1 << 18, MOST_ROWS = 1 << 30 };
    atomic_bool locks[LOCKS] = {0};
    int64_t depth = corpus->shape[1], rows = corpus->shape[0],
            panel_lanes = kernels->panel_vectors * kernels->vector_bytes / 4;
    if (!rows || !ranking->queries || !ranking->k) return TC_OK;
    struct search search = {ranking, .queries = queries, corpus,        first_index,
                            depth,   ceil_div(depth, 2), .locks = locks};
    build_reducer(&search.cosine, cosine);
    /* Rounding moves each vector by at most sqrt(depth) / 2; the rest is for the float32 arithmetic before it. */
    search.margin = LENGTH * sqrt(depth) + 20 * depth + 4096;
    search.capacity = 2 * ranking->k + 32;
    search.chunk_rows =
        clamp(CHUNK_BYTES / most(4 * depth, 1) / PRODUCT_ROWS * PRODUCT_ROWS, PRODUCT_ROWS, MAX_CHUNK_ROWS);

    /* The cuts may depend on the thread count here, as they cannot change which rows are best. */
    int64_t room = least(PANELS_BYTES / most(4 * search.pairs, 64), CANDIDATES_BYTES / (search.capacity * 8));
    int64_t wanted_tasks = threads > 1 ? TASKS_PER_THREAD * threads : 1;
    room =
        least(room, most(ceil_div(ranking->queries, wanted_tasks), rows * depth < SMALLEST_TASK ? panel_lanes : 256));
    search.queries_per_task =
        room < panel_lanes ? most(room, DIRECT_QUERIES + 1) : round_up(even_part(ranking->queries, room), panel_lanes);
    int64_t query_tasks = ceil_div(ranking->queries, search.queries_per_task);
    int64_t fewest_rows = most(SMALLEST_TASK / most(depth * least(ranking->queries, 8), 1), 64 * ranking->k);
    search.rows_per_task =
        even_part(rows, clamp(ceil_div(rows, ceil_div(wanted_tasks, query_tasks)), fewest_rows, MOST_ROWS));
    search.rows_per_task = least(search.rows_per_task, MOST_ROWS);
    return run_tasks(search_task, &search, query_tasks * ceil_div(rows, search.rows_per_task), threads);
}

#include "shortlists.h"

#include <sched.h>

#include "arrays/copy.h"

const char *dense_rows(struct worker *worker, const struct tc_array *array, int64_t first, int64_t count,
                       enum tc_type type) {
    struct axes axes;
    axes.rank = 2;
    axes.axis[0] = (struct axis){count, {array->strides[0]}};
    axes.axis[1] = (struct axis){array->shape[1], {array->strides[1]}};
    return densify(worker, array, first * array->strides[0], &axes, 0, type);
}

static struct operand row_operand(struct worker *worker, const struct search *search, const struct tc_array *array,
                                  int64_t first, int64_t count) {
    enum tc_type type = search->cosine.reduction->type;
    int64_t size = SIZE_OF(type), row_bytes = search->depth * size, bytes = count * row_bytes;
    const char *data = dense_rows(worker, array, first, count, type);
    if (bytes >= WIDEST_VECTOR) return (struct operand){data, data + bytes, count > 1 ? row_bytes : 0, size, type};
    data = memcpy(arena_alloc(worker, bytes), data, bytes);
    return (struct operand){data, data + SLACK, count > 1 ? row_bytes : 0, size, type};
}

static struct operand gathered_rows(struct worker *worker, const struct search *search, int64_t first,
                                    const struct candidate *chosen, int64_t count) {
    enum tc_type type = search->cosine.reduction->type;
    int64_t row_bytes = search->depth * SIZE_OF(type);
    char *rows = arena_alloc(worker, count * row_bytes);
    for (int64_t i = 0, before = arena_mark(worker); i < count; i++, arena_release(worker, before))
        memcpy(rows + i * row_bytes, dense_rows(worker, search->corpus, first + chosen[i].row, 1, type), row_bytes);
    return scratch_operand(rows, type, &(struct piece){.slabs = count, .depth = search->depth, .width = 1});
}

double offer_exactly(struct worker *worker, const struct search *search, int64_t query, int64_t first_row,
                     const struct candidate *chosen, int64_t count) {
    int before = arena_mark(worker);
    double *scores = arena_alloc(worker, count * sizeof *scores);
    if (count) {
        struct piece piece = {count, search->depth, 1, .x = row_operand(worker, search, search->queries, query, 1)};
        piece.y = chosen ? gathered_rows(worker, search, first_row, chosen, count)
                         : row_operand(worker, search, search->corpus, first_row, count);
        struct accumulator accumulator;
        alloc_accumulator(worker, &search->cosine, count, &accumulator);
        measure_deep_piece(worker, &search->cosine, &piece, &accumulator);
        finalize_accumulator(worker, &search->cosine, &accumulator, 0, NULL, scores, count);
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
    arena_release(worker, before);
    return to_reach;
}

static void raise_threshold(const struct shortlists *lists, int64_t query, int64_t threshold) {
    lists->thresholds[query] = max_i64(lists->thresholds[query], threshold);
}

void score_exactly(const struct shortlists *lists, int64_t query, int64_t row, const struct candidate *chosen,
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

void prune(const struct shortlists *lists, int64_t query, int64_t tolerated) {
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
    for (int64_t done = 0; kept > tolerated && done < kept; done += search->batch_rows)
        score_exactly(lists, query, 0, candidates + done, min_i64(search->batch_rows, kept - done));
}

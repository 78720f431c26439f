/* Scores rows exactly, as a `cosine` reduction of a piece with one slab for each row, and keeps shortlists short. A
 * threshold rises in two ways: from the exact scores in the ranking, and from the k-th best estimate in a shortlist. */
#include "shortlists.h"

#include <sched.h>

#include "arrays/copy.h"

const char *dense_rows(struct worker *worker, const struct tc_array *array, int64_t first, int64_t count,
                       enum tc_type type) {
    struct axes axes;
    axes.rank = 2;
    axes.axis[0] = (struct axis){.length = count, .stride = {[FROM] = array->strides[0]}};
    axes.axis[1] = (struct axis){.length = array->shape[1], .stride = {[FROM] = array->strides[1]}};
    return densify(worker, array, first * array->strides[0], &axes, FROM, type);
}

/* ---- Exact scores ---- */

/* Consecutive rows as the slabs of an operand. A single row gets a stride of 0, so that it serves for every slab. */
static struct operand row_operand(struct worker *worker, const struct search *search, const struct tc_array *array,
                                  int64_t first, int64_t count) {
    enum tc_type type = search->cosine.reduction->type;
    int64_t row_bytes = search->depth * SIZE_OF(type);
    int64_t bytes = count * row_bytes;
    struct operand rows = {.slab_stride = count > 1 ? row_bytes : 0, .depth_stride = SIZE_OF(type), .type = type};
    rows.data = dense_rows(worker, array, first, count, type);
    rows.end = rows.data + bytes;
    if (bytes >= WIDEST_VECTOR) return rows;

    /* A kernel must be able to load a whole vector. */
    char *copy = arena_alloc(worker, bytes);
    memcpy(copy, rows.data, bytes);
    rows.data = copy;
    rows.end = copy + SLACK;
    return rows;
}

/* Copies the chosen rows of the corpus together, as the slabs of an operand. */
static struct operand gathered_rows(struct worker *worker, const struct search *search, int64_t first,
                                    const struct candidate *chosen, int64_t count) {
    enum tc_type type = search->cosine.reduction->type;
    int64_t row_bytes = search->depth * SIZE_OF(type);
    char *rows = arena_alloc(worker, count * row_bytes);
    int mark = arena_mark(worker);
    for (int64_t i = 0; i < count; i++) {
        const char *row = dense_rows(worker, search->corpus, first + chosen[i].row, 1, type);
        memcpy(rows + i * row_bytes, row, row_bytes);
        arena_release(worker, mark);
    }
    struct piece shape = {.slabs = count, .depth = search->depth, .width = 1};
    return scratch_operand(rows, type, &shape);
}

static void compute_scores(struct worker *worker, const struct search *search, int64_t query, int64_t first_row,
                           const struct candidate *chosen, int64_t count, double *scores) {
    enum { ONLY_OP = 0 };
    struct piece piece = {.slabs = count, .depth = search->depth, .width = 1};
    piece.x = row_operand(worker, search, search->queries, query, 1);
    if (chosen) piece.y = gathered_rows(worker, search, first_row, chosen, count);
    else piece.y = row_operand(worker, search, search->corpus, first_row, count);
    struct accumulator accumulator;
    alloc_accumulator(worker, &search->cosine, count, &accumulator);
    measure_deep_piece(worker, &search->cosine, &piece, &accumulator);
    finalize_accumulator(worker, &search->cosine, &accumulator, ONLY_OP, NULL, scores, count);
}

static void acquire_lock(atomic_bool *lock) {
    while (true) {
        bool was_held = atomic_exchange_explicit(lock, true, memory_order_acquire);
        if (!was_held) return;
        sched_yield();
    }
}

static void release_lock(atomic_bool *lock) { atomic_store_explicit(lock, false, memory_order_release); }

double offer_exactly(struct worker *worker, const struct search *search, int64_t query, int64_t first_row,
                     const struct candidate *chosen, int64_t count) {
    int mark = arena_mark(worker);
    double *scores = arena_alloc(worker, count * sizeof *scores);
    if (count > 0) compute_scores(worker, search, query, first_row, chosen, count, scores);

    /* Nothing may jump while the lock is held. */
    atomic_bool *lock = &search->locks[query % LOCKS];
    acquire_lock(lock);
    double to_reach = score_to_reach(search->ranking, query);
    for (int64_t i = 0; i < count; i++) {
        if (scores[i] < to_reach) continue; /* a NaN passes, and `offer_row` judges it */
        int64_t row = first_row + (chosen ? chosen[i].row : i);
        offer_row(search->ranking, query, scores[i], search->first_index + row);
    }
    to_reach = score_to_reach(search->ranking, query);
    release_lock(lock);
    arena_release(worker, mark);
    return to_reach;
}

/* ---- Thresholds ---- */

static void raise_threshold(const struct shortlists *lists, int64_t query, int64_t threshold) {
    lists->thresholds[query] = max_i64(lists->thresholds[query], threshold);
}

void score_exactly(const struct shortlists *lists, int64_t query, int64_t row, const struct candidate *chosen,
                   int64_t count) {
    double to_reach =
        offer_exactly(lists->worker, lists->search, lists->first_query + query, lists->first_row + row, chosen, count);
    if (to_reach >= LOWEST_SCORE) {
        int64_t as_estimate = (int64_t)(to_reach * SCALED_LENGTH * SCALED_LENGTH);
        raise_threshold(lists, query, as_estimate - lists->search->margin);
    }
}

/* A value that at least k estimates reach, and that is at most `precision` under the k-th highest. Bisection beats a
 * selection algorithm here, because its counting loop has no branches and runs in vectors. */
static int64_t kth_estimate(const struct candidate *candidates, int32_t count, int64_t k, int64_t precision) {
    int32_t low = INT32_MAX;
    int32_t high = INT32_MIN;
    for (int32_t i = 0; i < count; i++) {
        low = candidates[i].estimate < low ? candidates[i].estimate : low;
        high = candidates[i].estimate > high ? candidates[i].estimate : high;
    }
    while ((int64_t)high - low > precision) {
        int32_t middle = low + ((int64_t)high - low + 1) / 2;
        int32_t reaching = 0;
        for (int32_t i = 0; i < count; i++) reaching += candidates[i].estimate >= middle ? 1 : 0;
        if (reaching >= k) low = middle;
        else high = middle - 1;
    }
    return low;
}

/* Moves the candidates that reach the threshold to the front, and returns their number. Copying every one, and
 * advancing only past those that stay, avoids a branch that could not be predicted. */
static int32_t keep_reaching(struct candidate *candidates, int32_t count, int32_t threshold) {
    int32_t kept = 0;
    for (int32_t i = 0; i < count; i++) {
        candidates[kept] = candidates[i];
        kept += candidates[i].estimate >= threshold ? 1 : 0;
    }
    return kept;
}

void prune(const struct shortlists *lists, int64_t query, int64_t tolerated) {
    const struct search *search = lists->search;
    struct candidate *candidates = lists->candidates + query * search->capacity;
    int32_t count = lists->counts[query];
    if (count >= search->ranking->k) {
        /* The margin counts twice: the k best may be overestimated, and the row that is compared underestimated. */
        int64_t kth = kth_estimate(candidates, count, search->ranking->k, search->margin);
        raise_threshold(lists, query, kth - 2 * search->margin);
    }
    int32_t kept = keep_reaching(candidates, count, lists->thresholds[query]);
    if (kept <= tolerated) {
        lists->counts[query] = kept;
        return;
    }
    lists->counts[query] = 0;
    for (int64_t done = 0; done < kept; done += search->batch_rows) {
        score_exactly(lists, query, 0, candidates + done, min_i64(search->batch_rows, kept - done));
    }
}

/* A piece is compared in parts. Where a part's two operands have the same bytes and are finite, it has no error and no
 * mismatch, and adds the same sum of squares to each of the cosine's three sums. So does a single pair of equal numbers
 * whose value is the root of that sum. One such pair therefore stands in for all of a piece's identical parts. */
#include "identical.h"

#include "kernels/kernels.h"

/* The float64 copies that a comparison makes of a part stay in the cache. */
enum { PART_DEPTH = 2048 };
_Static_assert(PART_DEPTH <= ROUNDINGS_PER_CHAIN * CHAINS_PER_ROW, "a part must be within the depth limit");

/* What the parts of one piece add up to. */
struct tally {
    const struct reducer *reducer;
    const struct indexing *indexing; /* the piece's */
    const struct accumulator *total;
    struct accumulator next;
    bool is_empty;
};

/* Measures a part that starts at position `start` of the piece, and adds it to the total. */
static void add_part(struct worker *worker, struct tally *tally, const struct piece *part, int64_t start) {
    int mark = arena_mark(worker);
    int32_t *positions = arena_alloc(worker, part->depth * sizeof *positions);
    for (int32_t i = 0; i < part->depth; i++) positions[i] = (int32_t)start + i;
    struct indexing indexing = *tally->indexing;
    indexing.positions = positions;
    if (!indexing.so_far && !tally->is_empty) indexing.so_far = tally->total->of;
    measure_piece(worker, tally->reducer, part, &indexing, tally->is_empty ? tally->total : &tally->next);
    if (!tally->is_empty) combine_accumulators(tally->reducer, tally->total, tally->total, &tally->next, 1);
    tally->is_empty = false;
    arena_release(worker, mark);
}

/* The sum of squares of either operand if the part can take the shortcut, and otherwise NaN. */
static double shared_squares_of(const struct piece *part, const struct tc_reduction *reduction) {
    enum tc_type type = part->x.type;
    bool may_hold_marker = reduction->has_missing_marker && (type == TC_I64 || type == TC_U64);
    if (part->y.type != type || may_hold_marker) return NAN;
    return kernels->elementwise[type]->identical_squares(part->x.data, part->y.data, part->depth);
}

static struct piece equal_pair(struct worker *worker, double value) {
    double *element = arena_alloc(worker, sizeof *element);
    *element = value;
    struct piece pair = {.slabs = 1, .depth = 1, .width = 1};
    pair.x = scratch_operand(element, TC_F64, &pair);
    pair.y = pair.x;
    return pair;
}

void measure_comparison(struct worker *worker, const struct reducer *reducer, const struct piece *piece,
                        const struct indexing *indexing, const struct accumulator *out) {
    int mark = arena_mark(worker);
    struct tally tally = {.reducer = reducer, .indexing = indexing, .total = out, .is_empty = true};
    alloc_accumulator(worker, reducer, 1, &tally.next);
    double shared_squares = 0;
    int64_t first_identical = piece->depth;
    for (int64_t start = 0; start < piece->depth; start += PART_DEPTH) {
        struct piece part = part_of_depth(piece, start, min_i64(PART_DEPTH, piece->depth - start));
        double squares = shared_squares_of(&part, reducer->reduction);
        if (isnan(squares)) {
            add_part(worker, &tally, &part, start);
        } else {
            shared_squares += squares;
            first_identical = min_i64(first_identical, start);
        }
    }
    if (first_identical < piece->depth) {
        struct piece stand_in = equal_pair(worker, sqrt(shared_squares));
        add_part(worker, &tally, &stand_in, first_identical);
    }
    arena_release(worker, mark);
}

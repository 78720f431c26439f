/* Each kind of statistic has two methods. `measure` runs one or more folds over a piece and leaves an accumulator for
 * each of its groups; `combine` merges the accumulators of two pieces. reducer.h says what their fields mean. The plain
 * kind, which is just a fold's own fields, is here, and every other kind has a file in statistics/. */
#include "statistics/comoments.h"
#include "statistics/exponentials.h"
#include "statistics/extreme_indices.h"
#include "statistics/integer_sums.h"
#include "statistics/moments.h"
#include "statistics/precise_sums.h"
#include "statistics/products.h"
#include "statistics/weighted.h"

static void measure_plain(struct worker *worker, const struct statistic *statistic, const struct piece *piece,
                          const struct indexing *indexing, const struct lanes *out) {
    (void)indexing;
    fold_piece(worker, statistic->fold, piece, NULL, out);
}

static void combine_plain(const struct statistic *statistic, const struct lanes *out, const struct lanes *a,
                          const struct lanes *b, int64_t count) {
    fold_of(statistic, statistic->fold)->combine(out, a, b, count);
}

struct statistic_methods EXPORTED(methods_of)(enum statistic_kind kind) {
    switch (kind) {
    case STATISTIC_PLAIN: return (struct statistic_methods){.measure = measure_plain, .combine = combine_plain};
    case STATISTIC_WIDE_INTEGER:
        return (struct statistic_methods){.measure = measure_wide_integer, .combine = combine_wide_integer};
    case STATISTIC_PRECISE: return (struct statistic_methods){.measure = measure_precise, .combine = combine_precise};
    case STATISTIC_PRODUCT: return (struct statistic_methods){.measure = measure_product, .combine = combine_product};
    case STATISTIC_MOMENTS: return (struct statistic_methods){.measure = measure_moments, .combine = combine_moments};
    case STATISTIC_COMOMENT:
        return (struct statistic_methods){.measure = measure_comoment, .combine = combine_comoment};
    case STATISTIC_OPERAND_MOMENTS:
        return (struct statistic_methods){.measure = measure_nothing, .combine = combine_moments};
    case STATISTIC_WEIGHTED_SUMS:
        return (struct statistic_methods){.measure = measure_weighted_sums, .combine = combine_weighted_sums};
    case STATISTIC_WEIGHTED_MOMENTS:
        return (struct statistic_methods){.measure = measure_weighted_moments, .combine = combine_moments};
    case STATISTIC_EXPONENTIALS:
        return (struct statistic_methods){.measure = measure_exponentials, .combine = combine_exponentials};
    case STATISTIC_EXTREME_INDEX:
        return (struct statistic_methods){.measure = measure_extreme_index, .combine = combine_extreme_index};
    }
    abort();
}

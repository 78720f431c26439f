/* How each kind of statistic is measured on a tile and merged. reducer.h says what their fields mean. */
#include "statistics/exponentials.h"
#include "statistics/extreme_indices.h"
#include "statistics/integer_sums.h"
#include "statistics/moments.h"
#include "statistics/precise_sums.h"
#include "statistics/products.h"

static void measure_plain(struct worker *worker, const struct statistic *statistic, const struct tile *tile,
                          const struct numbering *numbering, const struct lanes *out) {
    (void)numbering;
    fold_tile(worker, statistic->fold, tile, NULL, out);
}

static void merge_plain(const struct statistic *statistic, const struct lanes *out, const struct lanes *a,
                        const struct lanes *b, int64_t count) {
    fold_of(statistic, statistic->fold)->combine(out, a, b, count);
}

const struct statistic_methods EXPORTED(statistics)[STATISTIC_KINDS] = {
    [STATISTIC_PLAIN] = {measure_plain, merge_plain},
    [STATISTIC_WIDE_INTEGER] = {measure_wide_integer, merge_wide_integer},
    [STATISTIC_PRECISE] = {measure_precise, merge_precise},
    [STATISTIC_PRODUCT] = {measure_product, merge_product},
    [STATISTIC_MOMENTS] = {measure_moments, merge_moments},
    [STATISTIC_EXPONENTIALS] = {measure_exponentials, merge_exponentials},
    [STATISTIC_EXTREME_INDEX] = {measure_extreme_index, merge_extreme_index},
};

/* The `tuples` kernel, for dense rows of 2 or 4 elements that each fold into one group. It transposes a few vectors of
 * them and folds the columns at once. The steps are those of `fold_columns`, so the results have the same bits. */
#pragma once

#include "rule.h"
#include "kernels/riffle.h"

enum { LONGEST_TUPLE = 4 };

INLINE int64_t fold_tuples_of(const struct rule *rule, const char *values, int64_t count, char *out, int depth) {
    const int lanes = lane_count(rule);
    const int rows = max_i64(items_per_riffle(depth, SIZE), lanes);
    int64_t done = 0;
    for (; done + rows <= count; done += rows) {
        _Alignas(VECTOR_BYTES) char columns[LONGEST_TUPLE][WIDEST_VECTOR];
        deinterleave(columns[0], WIDEST_VECTOR, values + done * depth * SIZE, rows, depth, depth, SIZE);
        UNROLLED_FOR (int row = 0; row < rows; row += lanes) {
            vec_accumulator total = rule->start();
            UNROLLED_FOR (int i = 0; i < depth; i++)
                total = rule->step(total, (struct sample){.x = columns[i] + row * SIZE});
            store(out + (done + row) * lane_size(rule), total.field[0]);
        }
    }
    return done;
}

/* Returns how many of the `count` rows it took. The caller folds the others. */
INLINE int64_t fold_tuples(const struct rule *rule, const char *values, int64_t count, void *out, int64_t depth) {
    if (rule->shape.fields > 1) return 0;
    if (depth == 2) return fold_tuples_of(rule, values, count, out, 2);
    return depth == 4 ? fold_tuples_of(rule, values, count, out, 4) : 0;
}

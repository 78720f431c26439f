/* Keeping each query's best rows. Nothing here jumps, and nothing locks: only one thread may use a query at a time. */
#pragma once

#include "kernels/nearest_kernels.h"

/* A row with its score. A higher key is better, and of equal keys the lower index. */
struct entry {
    uint64_t key;
    int64_t index;
};

/* For each query, the best `k` rows so far, best first. Where its memory is all zeros, it has no rows. */
struct ranking {
    int64_t queries;
    int64_t k;
    struct entry *entries; /* queries x k */
};

/* The two keys that lie below that of every number. */
enum { NO_ROW_KEY, NAN_KEY };

#define KEY_OF_ZERO (1ull << 63)

/* An integer with the order of the scores, in which NaN is the lowest and the two zeros are equal. */
INLINE uint64_t key_of(double score) {
    double size = fabs(score);
    uint64_t bits;
    memcpy(&bits, &size, sizeof bits);
    uint64_t key = score < 0 ? KEY_OF_ZERO - bits : KEY_OF_ZERO + bits;
    return isnan(score) ? NAN_KEY : key;
}

/* Puts the best first. The entries must come in the order of their indices, and `spare` must have room for as many. */
void sort_entries(struct entry *entries, struct entry *spare, int64_t count);
/* Takes those of the sorted entries that are now among the query's best. */
void offer_entries(const struct ranking *, int64_t query, const struct entry *entries, int64_t count);
/* The score of the query's worst row, which another must reach to be taken. It is minus infinity until the query has k
 * rows whose scores are numbers. */
double score_to_reach(const struct ranking *, int64_t query);

/* Offers the ranking every row of another of the same shape. */
void combine_rankings(const struct ranking *, const struct entry *other);
/* Writes the indices and the scores to the call's two dense results, and returns a tc_status. It runs tasks, so it
 * cannot be called from one. */
int write_ranking(const struct ranking *, const struct tc_call *, int threads);

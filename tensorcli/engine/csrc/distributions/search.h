/* The search for a percentile of a group that is too large to select from directly (see `struct tc_search`). The
 * functions that take a worker can jump out of the task. */
#pragma once

#include "kernels/distribution_kernels.h"
#include "distributions_api.h"

/* Up to this length a row is quicker to select from as a strip than to search. */
enum { LONGEST_ROW_IN_STRIPS = 16384 };

/* What one round has found for one search so far. Several threads may add to it at once. */
struct tally {
    int64_t below; /* how many keys are below the search's `first` */
    int64_t at_first;
    int64_t between;
    int64_t at_last;
    int64_t nans;
    int64_t kept; /* of those between; any beyond the search's capacity were dropped */
};

/* For a group of `size` elements of that type. It keeps at most `max_keys` keys, unless that is too few to work with.
 */
struct tc_search new_search(enum tc_type, int64_t size, double percent, int64_t max_keys);
INLINE bool is_over(const struct tc_search *search) { return search->is_found[0] && search->is_found[1]; }

/* Takes some of the group's elements into the round. `kept` is the room for the search's keys, and `seed` should differ
 * between the parts of a group. */
void tally_row(struct worker *, const struct tc_search *, const struct row *, uint64_t seed, struct tally *,
               char *kept);
/* Adds what another tally of the same round has found. */
void add_tally(const struct tc_search *, int key_bytes, struct tally *, char *kept, const struct tally *other,
               const char *other_kept);
/* Ends a round in which every element of the group was tallied. The search is then over, or ready for the next. */
void end_round(struct worker *, const struct tc_reduction *, struct tc_search *, const struct tally *,
               const char *kept);

/* Runs all the rounds, for a group that is one row. */
void search_row(struct worker *, const struct tc_reduction *, struct tc_search *, const struct row *);
/* Writes the dense results of `count` searches that are over, and lie `stride` apart. They are of the op at place `op`.
 */
void write_searches(struct worker *, const struct tc_reduction *, int op, const struct tc_search *, int64_t stride,
                    int64_t count, void *results);

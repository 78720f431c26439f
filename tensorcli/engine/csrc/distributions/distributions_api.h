/* The part of api.h that describes percentiles and histograms. Like that file it is for cffi too, and so has no
 * preprocessor lines. */

/* ---- Percentiles of groups that one block holds ---- */

/* A thread holds the keys of a whole group, and of several if its elements are not adjacent or it has labels. These
 * limits on a block's depth keep that to a few MiB. */
enum {
    TC_MAX_SELECTED_ROW = 1048576,
    TC_MAX_SELECTED_COLUMN = 32768,
};

/* ---- Percentiles of any groups ---- */

/* The search for one percentile of one group, between two rounds. A round is one pass over the group's elements, and
 * distributions/search.c says what it does. Keys are explained in kernels/distribution_kernels.h. */
struct tc_search {
    int64_t size;     /* of the group */
    int64_t offset;   /* where its keys start among those of all searches in a round's accumulator */
    int64_t capacity; /* how many it may keep there */
    double percent;

    /* The result lies `fraction` of the way from the key of `rank` to the next. The rank is -1 until the NaNs have been
     * counted, and the fraction is NaN if the result is. */
    int64_t rank;
    double fraction;
    uint64_t keys[2];
    bool is_found[2];

    /* What is known: the keys yet to be found lie from `low` through `high`. */
    uint64_t low;
    uint64_t high;
    int64_t before;  /* how many keys are below that range */
    int64_t through; /* how many are below or in it */

    /* What the next round does. It looks at one element in `step`, and keeps one in `thinning` of the keys that it
     * finds between `first` and `last`. */
    int64_t round;
    int64_t step;
    int64_t thinning;
    uint64_t first;
    uint64_t last;
};

/* There is one for each percentile of the call's reduction, for each group, for each label; the first changes fastest.
 */
struct tc_searches {
    int64_t count;
    const struct tc_search *states;
};

/* The memory that each search of a group of this size takes in a round, if it may keep at most `max_keys` keys. */
int64_t tc_search_bytes(const struct tc_reduction *, int64_t size, int64_t max_keys);
/* Fills `states` for so many groups of each label. Returns the size of a round's accumulator. */
int64_t tc_start_searches(struct tc_search *states, const struct tc_reduction *, const struct tc_labels *,
                          int64_t groups, int64_t max_keys);
bool tc_searches_are_over(const struct tc_searches *);

/* ---- Histograms ---- */

/* A bin takes the values from its first edge up to its second, and the last bin takes that one too. */
struct tc_bins {
    int64_t count;
    const double *edges; /* `count` + 1 rising numbers that are about evenly spaced, over a finite distance */
};

/* Writes the `bins` + 1 edges that NumPy would. They are computed in the first of the two types and rounded to the
 * second, which are each TC_F32 or TC_F64. Returns whether every edge is above the one before. */
bool tc_space_edges(double *edges, int64_t bins, double low, double high, enum tc_type arithmetic, enum tc_type type);

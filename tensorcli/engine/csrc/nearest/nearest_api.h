/* The part of api.h that describes rankings. Like that file it is for cffi too, and so has no preprocessor lines. */

enum tc_metric {
    TC_METRIC_COSINE,
    TC_METRIC_DOT,
    TC_METRIC_L2, /* the Euclidean distance, of which the smallest is the best */
};

enum { TC_RANKED_ROW_BYTES = 16 }; /* an accumulator has this much for each query's `top_k` best rows */

/* What to find for a run of queries. It is the same for all blocks of the corpus. */
struct tc_ranking {
    enum tc_metric metric;
    int64_t queries;
    int64_t top_k;       /* how many rows to keep for each query; the corpus must have as many to offer */
    int64_t first_query; /* its index among all the queries */
    bool excludes_self;  /* no query is matched with the row of its own index */
};

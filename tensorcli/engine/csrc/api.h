/* Everything Python calls. cffi parses this file, so it holds declarations only, with no preprocessor lines. */

enum tc_type {
    TC_BOOL,
    TC_I8,
    TC_U8,
    TC_I16,
    TC_U16,
    TC_I32,
    TC_U32,
    TC_I64,
    TC_U64,
    TC_F16,
    TC_F32,
    TC_F64,
    TC_TYPES
};

/* TC_MISFIT + n: a value of the n-th result does not fit its type. */
enum tc_status { TC_OK, TC_OUT_OF_MEMORY, TC_MISFIT };

enum { TC_MAX_RANK = 36, TC_MAX_OPS = 20 };

/* Strides are in bytes and may be zero or negative; the data need not be aligned. Axes come slowest first. */
struct tc_array {
    char *data;
    enum tc_type type;
    bool swapped;
    int rank;
    int64_t shape[TC_MAX_RANK], strides[TC_MAX_RANK];
};

/* ---- Instruction sets ---- */

/* The sets that this build has and this CPU runs, best last; NULL past the end. */
const char *tc_instruction_set(int index);
/* Must be called before any computing function, and not during one. */
void tc_use_instruction_set(int index);

/* ---- Reductions ---- */

enum tc_op {
    TC_SUM,
    TC_MEAN,
    TC_MAX,
    TC_MIN,
    TC_PROD,
    TC_SUM_SQUARE,
    TC_L1,
    TC_L2,
    TC_LOG_SUM,
    TC_LOG_SUM_EXP,
    TC_ALL,
    TC_ANY,
    TC_VAR,
    TC_STD,
    TC_ARGMAX,
    TC_ARGMIN,
    TC_NAN_COUNT,
    TC_INF_COUNT,
    /* Of two arrays. With any but the first, `type` must be TC_F64 and every axis reduced. */
    TC_COSINE,
    TC_MISMATCHES,
    TC_MAX_ERROR,
    TC_WORST_INDEX,
    TC_RMSE,
    TC_OPS
};

struct tc_reduction {
    enum tc_type type;
    int64_t group_size;
    bool skip_nan;
    bool refuse_overflow; /* a finite value that rounds to infinity is a misfit; integers are always checked */
    double coeff, ddof, eps, rtol, atol;
    int op_count;
    enum tc_op ops[TC_MAX_OPS];
    enum tc_type result_types[TC_MAX_OPS];
};

/* Groups are numbered in C order over the kept axes as given, in states and results alike. */
struct tc_block {
    uint64_t reduced_axes; /* one bit per axis */
    /* For argmax and argmin: the index of the block's first element, and what a step along each axis adds. */
    int64_t first_index, index_steps[TC_MAX_RANK];
};

int64_t tc_state_bytes(const struct tc_reduction *, int64_t groups);
/* Reduces x (with y for an op of two), after what `earlier` holds if that is given, into `state` or else `results`. */
int tc_reduce(const struct tc_reduction *, const struct tc_block *, const struct tc_array *x, const struct tc_array *y,
              const void *earlier, void *state, char *const *results, int threads);
/* Merges `count` states, in order, into `state` (which may be one of them) or else `results`. */
int tc_merge(const struct tc_reduction *, int64_t groups, void *const *states, int64_t count, void *state,
             char *const *results, int threads);

/* ---- Elementwise ---- */

/* Converts between arrays of one shape. A value that does not fit is a misfit. */
int tc_convert(const struct tc_array *to, const struct tc_array *from, int threads);

/* (x - mean) * factor + mean. Integers of x's own type are clamped; in any other type they must fit. */
int tc_contrast(const struct tc_array *to, const struct tc_array *x, const struct tc_array *mean,
                const struct tc_array *factor, bool refuse_overflow, int threads);

/* ---- Windows ---- */

enum tc_border { TC_CONSTANT, TC_REFLECT, TC_NEAREST };

/* Positions count from the start of the whole input, of which the block holds all that its results need. */
struct tc_window_axis {
    int64_t kernel, stride, dilation;
    int64_t first_tap; /* of the first result; negative in the padding */
    int64_t block_start, input_length;
    int64_t counted_start, counted_end; /* the positions that count in an average */
};

struct tc_windows {
    enum tc_border border;
    struct tc_window_axis axis[TC_MAX_RANK];
};

/* `extent` results along an axis need (extent - 1) * stride + span of the input, and cost `overhead` more to reach. */
struct tc_halo_axis {
    int64_t length, stride, span, overhead;
};

/* Chooses extents that need at most `budget` input elements, with as little overlap as it can. Where a cut would add
 * much overlap, anything up to `tolerated` will do. */
void tc_fit_windows(const struct tc_halo_axis *, int rank, double budget, double tolerated, int64_t *extents);

/* Pools with the reduction's one op, whose group size is the kernel's. */
int tc_pool(const struct tc_reduction *, const struct tc_windows *, const struct tc_array *to, const struct tc_array *x,
            int threads);

struct tc_convolution {
    enum tc_type type; /* TC_F32 or TC_F64: of the arithmetic, the weights and the bias */
    int channel_axis;  /* it has no window */
    int64_t groups;
    const char *weights; /* dense: output channel, input channel within its group, then taps in the order of x's axes */
    const char *bias;    /* one for each output channel, or NULL */
    bool refuse_overflow;
    bool skips_zeros; /* for one output channel only: a NaN under a zero weight does not reach the result */
};

int tc_convolve(const struct tc_convolution *, const struct tc_windows *, const struct tc_array *to,
                const struct tc_array *x, int threads);

/* ---- Nearest rows ---- */

/* For each query, the best `k` rows so far, in an order of the engine's own. It starts with every index -1. */
struct tc_ranking {
    int64_t queries, k;
    double *scores;
    int64_t *indices;
};

/* Offers the rows of `corpus`, numbered from `first_index`. `cosine` says how a score is computed. */
int tc_rank_rows(const struct tc_ranking *, const struct tc_reduction *cosine, const struct tc_array *queries,
                 const struct tc_array *corpus, int64_t first_index, int threads);
void tc_merge_rankings(const struct tc_ranking *into, const struct tc_ranking *other);
/* Sorts each query's rows, best first. Nothing can be offered afterwards. */
int tc_sort_ranking(const struct tc_ranking *, int threads);

/* ---- The machine's limits ---- */

/* Reads every whole vector of the buffer and does nothing else. */
int tc_read_memory(const void *data, int64_t size, int threads);
/* Runs independent float32 multiply-adds and returns how many floating-point operations that made. */
double tc_multiply_add(int64_t rounds, int threads);

/* ---- Chunk filters ---- */

/* HDF5's byte shuffle and its inverse over `size` bytes; bytes after the last whole item are copied as they are. */
void tc_shuffle(void *to, const void *from, size_t size, size_t item_size);
void tc_unshuffle(void *to, const void *from, size_t size, size_t item_size);
uint32_t tc_fletcher32(const void *data, size_t size);

/* ---- Mapped files ---- */

/* Makes reads of a mapping survive the loss of its file's pages. Returns a slot, or -1 if none is free. */
int tc_guard_mapping(const void *start, size_t size);
/* Whether a page was lost, and so read as zeros. */
bool tc_guard_tripped(int slot);
void tc_guard_release(int slot);

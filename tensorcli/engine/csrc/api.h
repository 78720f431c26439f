/* Everything Python calls. cffi parses this file, so it holds declarations only, with no preprocessor lines.
 * `enum tc_type` and `enum tc_op` come from the tables in tables/. */

/* TC_UNUSABLE: inputs that the arithmetic cannot take. TC_OVERFLOW + n: a value of the n-th result does
 * not fit its type. */
enum tc_status { TC_OK, TC_OUT_OF_MEMORY, TC_UNUSABLE, TC_OVERFLOW };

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

/* ---- The tables ---- */

/* Some fields of an op's row; `struct op` says what they mean. */
struct tc_op_description {
    const char *name;
    bool is_public;
    bool skips_missing_marker;
};

const char *tc_type_name(enum tc_type);
struct tc_op_description tc_describe_op(enum tc_op);
enum tc_type tc_result_type(enum tc_op, enum tc_type data_type);

/* ---- Reductions ---- */

struct tc_reduction {
    enum tc_type type;
    int64_t group_size;
    bool skip_nan;
    /* In 64-bit integers, tc_missing_marker stands for NaN. Every op's row must have `skips_missing_marker`, but in a
     * comparison, which turns the marker into NaN for all of its ops. */
    bool has_missing_marker;
    bool refuse_overflow; /* a finite value that rounds to infinity is an overflow; integers are always checked */
    double coeff, ddof, eps, rtol, atol;
    int op_count;
    enum tc_op ops[TC_MAX_OPS];
    enum tc_type result_types[TC_MAX_OPS];
};

/* The bits that mark a missing cell among integers of `type`, which is TC_I64 or TC_U64. */
uint64_t tc_missing_marker(enum tc_type type);

int64_t tc_accumulator_bytes(const struct tc_reduction *, int64_t groups);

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

/* ---- Calls ---- */

/* Each takes the inputs named here. Those with an accumulator go on from `earlier` if that is given, and end in
 * `accumulator` if the call has no results. */
enum tc_action {
    TC_REDUCE,   /* x, and y for an op of two. Groups are numbered in C order over the kept axes as given */
    TC_COMBINE,  /* a reduction's accumulators, in order */
    TC_CONVERT,  /* x */
    TC_CONTRAST, /* x, factors, and means unless the call's reduction is to take them; all of x's shape */
    TC_POOL,     /* x */
    TC_CONVOLVE, /* x; weights by output channel, input channel within its channel group, then x's axes; maybe a bias */
    TC_RANK,     /* corpus, queries. The results are indices and scores, and the reduction gives a score */
    TC_COMBINE_RANKINGS, /* the accumulators of rankings */
};

/* A ranking's accumulator holds an index and a score for each query's best `top_k` rows. */
enum { TC_RANKED_ROW_BYTES = 16, TC_MAX_ARRAYS = 28 };

/* Everything about one block's work. The fields that an action does not use are zero. */
struct tc_call {
    enum tc_action action;
    int input_count, result_count;
    const struct tc_array *arrays; /* the inputs, then the results */
    const struct tc_reduction *reduction;
    const struct tc_windows *windows;
    bool refuse_overflow; /* for contrast and convolution, as in a reduction */

    uint64_t reduced_axes; /* one bit per axis */
    /* The index of the block's first element or row, and for argmax what a step along each axis adds to it. */
    int64_t first_index, index_steps[TC_MAX_RANK];
    int64_t groups; /* of a reduction */

    int64_t queries; /* of a ranking */
    int64_t top_k;

    enum tc_type arithmetic; /* of a convolution: TC_F64, or TC_F32 if the weights and the result allow it */
    int64_t channel_groups;
    int channel_axis; /* it has no window */
    bool skips_zeros; /* for one output channel only: a NaN under a zero weight does not reach the result */
};

int tc_run(const struct tc_call *, const void *earlier, void *accumulator, int threads);
/* For a call with results, whose arrays' `data` are offsets. Each counts from the array's own entry in `origins`. */
int tc_run_at(const struct tc_call *, char *const *origins, int threads);

/* ---- Text ---- */

/* For each float16 or float32, the decimal with the fewest digits that reads back as it, to within float64's rounding.
 */
void tc_shortest_decimals(double *to, const void *values, enum tc_type, int64_t count);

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

/* ---- Crashes in other libraries ---- */

enum { TC_MAX_CRASH_MESSAGE = 16384 }; /* bytes; a longer one is cut */

/* From now on, SIGSEGV, SIGABRT and SIGFPE write `on_crash` to the descriptor, SIGVTALRM writes `on_alarm`, and the
 * process then exits at once with `status`. The messages are copied. Returns a tc_status. */
int tc_arm_crash_guard(const char *on_crash, const char *on_alarm, int descriptor, int status);
/* Leaves those signals to the handlers that they had before. */
void tc_disarm_crash_guard(void);

/* Everything that Python calls. Python describes the work on one block (the part of the inputs that one call takes) in
 * a `struct tc_call` and hands it to `tc_run`. No function here leaves by longjmp or keeps a pointer that it was given,
 * except that `tc_guard_mapping` remembers its range.
 *
 * cffi parses this file, so it holds declarations only, with no preprocessor lines. The enums of types, ops and
 * operations come from the tables in tables/. What only one family of actions needs is in that family's *_api.h. */

/* After any status but TC_OK, the results may be partly written. */
enum tc_status {
    TC_OK,
    TC_OUT_OF_MEMORY,
    TC_UNUSABLE,    /* the arithmetic cannot take these inputs */
    TC_OVERFLOW,    /* TC_OVERFLOW + n means that a value of result n does not fit that result's type */
    TC_FAULT = 256, /* TC_FAULT + n means that check number n of the call's program failed */
};

enum {
    TC_MAX_RANK = 36,
    TC_MAX_OPS = 128, /* in one reduction */
};

/* A view of elements in memory. Its axes are listed from the slowest to the fastest. */
struct tc_array {
    char *data; /* the element whose indices are all 0; it need not be aligned */
    enum tc_type type;
    bool swapped; /* the byte order is not the machine's; only an input may have this set */
    int rank;
    int64_t shape[TC_MAX_RANK];
    int64_t strides[TC_MAX_RANK]; /* in bytes; they may be zero or negative */
};

/* ---- Instruction sets ---- */

/* Names the sets that this build has and this CPU runs, with the best last. Returns NULL past the end. */
const char *tc_instruction_set(int index);
/* Makes the engine use the kernels of that set. Call it before any function that computes, and never during one. */
void tc_use_instruction_set(int index);

/* ---- The tables ---- */

/* The fields of an op's row that Python needs. `struct op` in tables/ops.h says what they mean. */
struct tc_op_description {
    const char *name;
    bool is_public;
    bool skips_missing_marker;
};

/* NumPy's name for the type. */
const char *tc_type_name(enum tc_type);
struct tc_op_description tc_describe_op(enum tc_op);
/* The type that the op gives for such data, unless the user asks for another. */
enum tc_type tc_result_type(enum tc_op, enum tc_type data_type);

const char *tc_operation_name(enum tc_operation);

/* ---- Programs, which compute values from operands of one shape, element by element ---- */

enum {
    TC_MAX_OPERANDS = 40,
    TC_MAX_OUTPUTS = 2,
};

/* Its arguments and its result are slots. Those number the operands, then the outputs, and then the registers. The
 * result is never one of the arguments. */
struct tc_step {
    enum tc_operation operation;
    enum tc_type type; /* the `element` of the operation's row */
    enum tc_type result_type;
    int result;
    int arguments[3]; /* those that the operation does not take repeat the last that it does */
};

struct tc_constant {
    enum tc_type type;
    uint64_t bits;
};

struct tc_program {
    int operand_count; /* they are the call's inputs */
    int output_count;
    int register_count;
    int constant_count; /* they fill the first registers */
    int step_count;
    enum tc_type output_types[TC_MAX_OUTPUTS];
    const struct tc_constant *constants;
    const struct tc_step *steps;
};

/* ---- Reductions ---- */

/* What to compute from each group (the elements that reduce to one result). It is the same for all blocks of a job. */
struct tc_reduction {
    enum tc_type type;  /* the data is converted to this before it is folded */
    int64_t group_size; /* the elements in a whole group, of which a block may hold only some */
    bool skip_nan;
    /* Among 64-bit integers, the value `tc_missing_marker` stands for NaN. Every op's row must then have
     * `skips_missing_marker`. A comparison is exempt, because it turns the marker into NaN before its ops see it. */
    bool has_missing_marker;
    /* A finite value that rounds to infinity in a float result is an overflow. Integer results are always checked. */
    bool refuse_overflow;
    /* With `skip_nan`, a group that has less than this share of its elements counts as if it had none. */
    double min_valid;
    double coeff; /* every result is multiplied by this */
    double ddof;  /* var and std divide by the number of elements minus this */
    double eps;   /* keeps a cosine's denominator away from zero */
    double rtol;  /* a comparison's relative tolerance */
    double atol;  /* a comparison's absolute tolerance */
    int op_count;
    enum tc_op ops[TC_MAX_OPS];
    enum tc_type result_types[TC_MAX_OPS]; /* one for each op */
    double percents[TC_MAX_OPS];           /* likewise, from 0 to 100; only TC_PERCENTILE uses its own */
};

/* Divides the elements of each group among labels. Each label then has a set of groups of its own, and those sets
 * follow each other in accumulators and results. The reduction's `group_size` must be at least that of any label. */
struct tc_labels {
    /* Of int32, in the shape of the call's inputs, with a stride of 0 along every kept axis. Combining needs none. */
    const struct tc_array *array;
    int64_t first;        /* the lowest label to take */
    int64_t count;        /* how many; elements with any other label are left out */
    const int64_t *sizes; /* for each of those, the elements in one of its groups, in all blocks together */
};

/* The bits that mark a missing value among integers of `type`, which is TC_I64 or TC_U64. */
uint64_t tc_missing_marker(enum tc_type type);

/* The size of the `accumulator` that `tc_run` needs for so many groups. */
int64_t tc_accumulator_bytes(const struct tc_reduction *, int64_t groups);

/* ---- Calls ---- */

/* What a call does. The comments list the inputs that each action takes, in order. */
enum tc_action {
    /* x, and y for an op of two arrays; or the operands of a program whose outputs are those. Each op has a dense
     * result, in C order over the axes that are kept. Percentiles have no accumulator, so with any of those the block
     * must hold whole groups, within TC_MAX_SELECTED_*. A call that has searches leaves their results to those. */
    TC_REDUCE,
    /* Accumulators of one reduction, which are combined in the order given. */
    TC_COMBINE,
    /* As TC_REDUCE, but it takes the block into one round of the searches for the percentiles of groups of any size.
     * The one result is the searches as they stand after the round. With that result, the call overwrites `earlier`. */
    TC_TALLY,
    /* Accumulators of one such round. */
    TC_COMBINE_TALLIES,
    /* No input. It writes the results of the reduction's percentiles, whose searches are over. */
    TC_END_SEARCHES,
    /* As TC_REDUCE, whose reduction gives only the type. The one result has a row of int64 counts for each group. */
    TC_COUNT_BINS,
    /* Accumulators of such counts. */
    TC_COMBINE_COUNTS,
    /* x, or the operands of a program whose output is x. It is copied into the result's type and layout. */
    TC_CONVERT,
    /* x, likewise, but a value beyond the result's range becomes the nearest within it. Infinities stay in a float
     * type, and a NaN still overflows an integer one. */
    TC_SATURATE,
    /* x, factors and means, all of x's shape. If the call has a reduction, that computes the means instead. */
    TC_CONTRAST,
    /* x. */
    TC_POOL,
    /* x, weights, and optionally a bias. The weights' axes are the output channel, the input channel within its
     * channel group, and then x's other axes. */
    TC_CONVOLVE,
    /* The corpus and the queries. The results are indices and scores. */
    TC_RANK,
    /* Accumulators of rankings. */
    TC_COMBINE_RANKINGS,
};

enum { TC_MAX_ARRAYS = 168 }; /* inputs and results together */

struct tc_bins;
struct tc_ranking;
struct tc_searches;
struct tc_windows;

/* Everything about one block's work. The fields that an action does not use are zero. */
struct tc_call {
    enum tc_action action;
    int input_count;
    int result_count;
    const struct tc_array *arrays; /* the inputs, then the results */
    const struct tc_reduction *reduction;
    const struct tc_windows *windows;
    const struct tc_program *program;
    bool refuse_overflow; /* for contrast, convolution and rankings; it means the same as in a reduction */

    /* Reductions */
    uint64_t reduced_axes;            /* bit i is set if axis i is reduced */
    int64_t first_index;              /* the index to report for the block's first element, or a ranking's first row */
    int64_t index_steps[TC_MAX_RANK]; /* what a step along each reduced axis adds to that index */
    int64_t groups;                   /* how many each accumulator that is combined holds, for all labels together */
    const struct tc_labels *labels;   /* or NULL */
    const struct tc_searches *searches;
    const struct tc_bins *bins;

    /* Rankings */
    const struct tc_ranking *ranking;

    /* Convolutions */
    enum tc_type arithmetic; /* TC_F64, or TC_F32 to use that where the weights and the result allow it */
    int64_t channel_groups;  /* an output channel reads only the input channels of its own channel group */
    int channel_axis;        /* it has no window */
    bool skips_zeros;        /* a NaN under a zero weight does not reach the result; needs a single output channel */
};

/* Does the call's work on up to `threads` threads, and returns a tc_status.
 *
 * A reduction or a ranking can span several blocks. For all but the last, pass an `accumulator` and no results; the
 * call writes its state there. For all but the first, pass that state as `earlier`. Both are NULL otherwise. */
int tc_run(const struct tc_call *, const void *earlier, void *accumulator, int threads);
/* Runs a call that has results on other memory of the same layout. The `data` of array i is taken as an offset from
 * `origins[i]`. The call is not changed, so several threads may share it. */
int tc_run_at(const struct tc_call *, char *const *origins, int threads);

/* ---- Text ---- */

enum { TC_NUMBER_ROOM = 48 }; /* bytes; more than any number's text, and all that writing it touches */

/* Writes `count` dense values, of any type that NumPy has, with the fewest digits that read back as each. A newline
 * follows the last of every row, and the separator the others. The first value is in that `column` of its row. Returns
 * the length of the text, which needs TC_NUMBER_ROOM for each value. */
int64_t tc_write_numbers(char *text, const void *values, enum tc_type, int64_t count, char separator,
                         int64_t row_length, int64_t column);

/* ---- The machine's limits ---- */

/* Reads every whole vector of the buffer and does nothing else. Returns a tc_status. */
int tc_read_memory(const void *data, int64_t size, int threads);
/* Runs independent float32 multiply-adds and returns how many floating-point operations that made. */
double tc_multiply_add(int64_t rounds, int threads);

/* ---- Chunk filters ---- */

/* HDF5's byte shuffle and its inverse over `size` bytes. Bytes after the last whole item are copied as they are. The
 * two buffers must not overlap. */
void tc_shuffle(void *to, const void *from, size_t size, size_t item_size);
void tc_unshuffle(void *to, const void *from, size_t size, size_t item_size);
/* HDF5's checksum of `size` bytes. */
uint32_t tc_fletcher32(const void *data, size_t size);

/* ---- Mapped files ---- */

/* Makes a mapping read as zeros, instead of raising SIGBUS, if its file loses pages (by being truncated, say). Returns
 * the slot that the next two functions take, or -1 if none is free. */
int tc_guard_mapping(const void *start, size_t size);
/* Whether a page was lost. If so, nothing that was computed from the mapping can be trusted. */
bool tc_guard_tripped(int slot);
/* Frees the slot. Call this before unmapping. */
void tc_guard_release(int slot);

/* ---- Crashes in other libraries ---- */

enum { TC_MAX_CRASH_MESSAGE = 16384 }; /* bytes; a longer one is cut */

/* From now on, SIGSEGV, SIGABRT and SIGFPE write `on_crash` to the descriptor, SIGVTALRM writes `on_alarm`, and the
 * process then exits at once with `status`. The messages are copied. Returns a tc_status. */
int tc_arm_crash_guard(const char *on_crash, const char *on_alarm, int descriptor, int status);
/* Leaves those signals to the handlers that they had before. */
void tc_disarm_crash_guard(void);

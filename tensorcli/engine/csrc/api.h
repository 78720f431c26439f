/* Everything Python calls. cffi parses this file, so it holds declarations only, with no preprocessor lines. */

enum tc_type { TC_BOOL, TC_I8, TC_U8, TC_I16, TC_U16, TC_I32, TC_U32, TC_I64, TC_U64, TC_F16, TC_F32, TC_F64, TC_TYPES };

/* TC_MISFIT + n: a value of the n-th result does not fit its type. */
enum tc_status { TC_OK, TC_OUT_OF_MEMORY, TC_MISFIT };

enum { TC_MAX_RANK = 36, TC_MAX_OPS = 20 };

/* Strides are in bytes and may be zero or negative; the data need not be aligned. Axes come slowest first. */
struct tc_array {
    uintptr_t data;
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
    TC_SUM, TC_MEAN, TC_MAX, TC_MIN, TC_PROD, TC_SUM_SQUARE, TC_L1, TC_L2, TC_LOG_SUM, TC_LOG_SUM_EXP, TC_ALL, TC_ANY,
    TC_VAR, TC_STD, TC_ARGMAX, TC_ARGMIN, TC_NAN_COUNT, TC_INF_COUNT, TC_COSINE, TC_OPS
};

struct tc_reduction {
    enum tc_type type;
    int64_t group_size;
    bool skip_nan;
    bool refuse_overflow; /* a finite value that rounds to infinity is a misfit; integers are always checked */
    double coeff, ddof, eps;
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
/* Reduces x (with y for TC_COSINE), after what `earlier` holds if that is given, into `state` or else `results`. */
int tc_reduce(const struct tc_reduction *, const struct tc_block *, const struct tc_array *x, const struct tc_array *y,
              const void *earlier, void *state, const uintptr_t *results, int threads);
/* Merges `count` states, in order, into `state` (which may be one of them) or else `results`. */
int tc_merge(const struct tc_reduction *, int64_t groups, void *const *states, int64_t count, void *state,
             const uintptr_t *results, int threads);

/* ---- Elementwise ---- */

/* Converts between arrays of one shape. A value that does not fit is a misfit. */
int tc_convert(const struct tc_array *to, const struct tc_array *from, int threads);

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

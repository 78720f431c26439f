/* The kernels of the search for nearest rows: exact scores, and the estimates that rule most rows out before those are
 * computed. nearest_kernels.h says what each does. */
#include "exports.h"
#include "nearest_kernels.h"
#include "vector_math.h"

/* ---- Exact scores ---- */

/* The sums of STREAMS rows that are read side by side. */
struct sums {
    double products[STREAMS];
    double squares[STREAMS];
};

struct running_sums {
    f64v products[STREAMS];
    f64v squares[STREAMS];
};

INLINE double total_f64(f64v lanes) {
    UNROLLED_FOR (int distance = VECTOR_BYTES / 2; distance >= (int)sizeof(double); distance /= 2)
        lanes += (f64v)upper_bytes((vec)lanes, distance);
    return lanes[0];
}

INLINE double value_at(const void *row, enum tc_type type, int64_t i) {
    return type == TC_F32 ? ((const any_f32 *)row)[i] : ((const any_f64 *)row)[i];
}

/* Takes the vector that starts at value `at` of each row, except for the lanes in the mask `ignored`. */
INLINE void add_vectors(struct running_sums *sums, enum tc_metric metric, enum tc_type type, const double *query,
                        const char *const rows[], int64_t at, vec ignored) {
    f64v q = (f64v)(load(query + at) & ~ignored);
    UNROLLED_FOR (int i = 0; i < STREAMS; i++) {
        const char *values = rows[i] + at * SIZE_OF(type);
        f64v x = (f64v)in_register((type == TC_F32 ? (vec)load_f32_as_f64(values) : load(values)) & ~ignored);
        if (metric == TC_METRIC_L2) x -= q;
        else sums->products[i] = multiply_add_f64(x, q, sums->products[i]);
        if (metric != TC_METRIC_DOT) sums->squares[i] = multiply_add_f64(x, x, sums->squares[i]);
    }
}

/* Of the values from `first` to `end`, which fill at least a vector. The last vector overlaps the one before, and
 * leaves out the lanes that they share. */
INLINE struct sums sum_run(enum tc_metric metric, enum tc_type type, const double *query, const char *const rows[],
                           int64_t first, int64_t end, int64_t ahead) {
    const int per_line = CACHE_LINE_BYTES / SIZE_OF(type);
    struct running_sums running = {0};
    int64_t at = first;
    while (true) {
        UNROLLED_FOR (int i = 0; i < STREAMS; i++) fetch_ahead(rows[i], at * SIZE_OF(type) + ahead);
        if (at + per_line > end) break;
        UNROLLED_FOR (int value = 0; value < per_line; value += F64_LANES)
            add_vectors(&running, metric, type, query, rows, at + value, (vec){0});
        at += per_line;
    }
    for (; at + F64_LANES <= end; at += F64_LANES) add_vectors(&running, metric, type, query, rows, at, (vec){0});
    if (at < end) {
        vec shared = leading_mask((at + F64_LANES - end) * sizeof(double));
        add_vectors(&running, metric, type, query, rows, end - F64_LANES, shared);
    }
    struct sums sums;
    UNROLLED_FOR (int i = 0; i < STREAMS; i++) {
        sums.products[i] = total_f64(running.products[i]);
        sums.squares[i] = total_f64(running.squares[i]);
    }
    return sums;
}

/* For rows that do not fill a vector. */
INLINE struct sums sum_short(enum tc_metric metric, enum tc_type type, const double *query, const char *const rows[],
                             int64_t depth) {
    struct sums sums = {0};
    for (int64_t at = 0; at < depth; at++) {
        UNROLLED_FOR (int i = 0; i < STREAMS; i++) {
            double x = value_at(rows[i], type, at);
            if (metric == TC_METRIC_L2) x -= query[at];
            else sums.products[i] += x * query[at];
            if (metric != TC_METRIC_DOT) sums.squares[i] += x * x;
        }
    }
    return sums;
}

/* Calls `function(metric, type, ...)` with constants for those two, so that each pair gets its own copy of the loops.
 */
#define FOR_TYPE(function, metric, type, ...)                                                                          \
    ((type) == TC_F32 ? function(metric, TC_F32, __VA_ARGS__) : function(metric, TC_F64, __VA_ARGS__))
#define SPECIALIZED(function, metric, type, ...)                                                                       \
    ((metric) == TC_METRIC_COSINE ? FOR_TYPE(function, TC_METRIC_COSINE, type, __VA_ARGS__)                            \
     : (metric) == TC_METRIC_DOT  ? FOR_TYPE(function, TC_METRIC_DOT, type, __VA_ARGS__)                               \
                                  : FOR_TYPE(function, TC_METRIC_L2, type, __VA_ARGS__))

static struct sums sum_in_halves(const struct scoring *job, const char *const rows[], int64_t first, int64_t end) {
    if (end - first <= SUMMED_VECTORS * F64_LANES) {
        return SPECIALIZED(sum_run, job->metric, job->type, job->query, rows, first, end, job->ahead);
    }
    int64_t middle = first + round_up((end - first) / 2, F64_LANES);
    struct sums sums = sum_in_halves(job, rows, first, middle);
    struct sums later = sum_in_halves(job, rows, middle, end);
    for (int i = 0; i < STREAMS; i++) {
        sums.products[i] += later.products[i];
        sums.squares[i] += later.squares[i];
    }
    return sums;
}

/* A single root makes the cosine of equal rows exactly 1. */
INLINE f64v cosines(f64v products, f64v row_squares, double query_squares) {
    f64v norms = square_root(row_squares * query_squares);
    f64v cosine = smaller_f64(all_f64(1), larger_f64(all_f64(-1), products / norms));
    return choose_f64((i64v)(norms == 0), (f64v){0}, cosine);
}

/* Reads one row from each quarter of the rows at a time; a quarter that runs out repeats the last row. */
INLINE void score_as(enum tc_metric metric, enum tc_type type, const struct scoring *scoring) {
    const struct scoring job = *scoring;
    int64_t quarter = ceil_div(job.count, STREAMS);
    for (int64_t step = 0; step < quarter; step++) {
        int64_t places[STREAMS];
        const char *rows[STREAMS];
        UNROLLED_FOR (int i = 0; i < STREAMS; i++) {
            places[i] = min_i64(step + i * quarter, job.count - 1);
            rows[i] = job.rows + job.starts[places[i]];
        }
        struct sums sums;
        if (job.depth < F64_LANES) sums = sum_short(metric, type, job.query, rows, job.depth);
        else if (job.depth <= SUMMED_VECTORS * F64_LANES)
            sums = sum_run(metric, type, job.query, rows, 0, job.depth, job.ahead);
        else sums = sum_in_halves(scoring, rows, 0, job.depth);
        UNROLLED_FOR (int i = 0; i < STREAMS; i++) {
            if (metric != TC_METRIC_L2) job.scores[places[i]] = sums.products[i];
            if (metric != TC_METRIC_DOT) job.squares[places[i]] = sums.squares[i];
        }
    }
    if (metric == TC_METRIC_DOT) return;
    for (int64_t i = 0; i < job.count; i += F64_LANES) {
        f64v squares = (f64v)load(job.squares + i);
        if (metric == TC_METRIC_L2) store(job.scores + i, (vec)-square_root(squares));
        else store(job.scores + i, (vec)cosines((f64v)load(job.scores + i), squares, job.query_squares));
    }
}

static void score(const struct scoring *job) { SPECIALIZED(score_as, job->metric, job->type, job); }

/* ---- Estimates ---- */

static void shift(float *restrict to, const void *restrict row, enum tc_type type, int64_t depth, double scale,
                  const double *restrict center) {
    if (type == TC_F32) {
        for (int64_t i = 0; i < depth; i++) to[i] = value_at(row, TC_F32, i) * scale - center[i];
    } else {
        for (int64_t i = 0; i < depth; i++) to[i] = value_at(row, TC_F64, i) * scale - center[i];
    }
}

INLINE float total_f32(f32v lanes) {
    UNROLLED_FOR (int distance = VECTOR_BYTES / 2; distance >= (int)sizeof(float); distance /= 2)
        lanes += (f32v)upper_bytes((vec)lanes, distance);
    return lanes[0];
}

/* The vector that starts `at` values into a row of `depth`, with zeros for what lies past the row. It reads nothing
 * from `end` on. */
INLINE f32v load_padded(const any_f32 *row, int64_t at, int64_t depth, const any_f32 *end) {
    int64_t bytes = clamp(depth - at, 0, F32_LANES) * sizeof(float);
    if (USUALLY(end - row >= at + F32_LANES)) return (f32v)(load(row + at) & leading_mask(bytes));
    f32v values = {0};
    if (bytes > 0) memcpy(&values, row + at, bytes);
    return values;
}

INLINE float sum_of_squares(const any_f32 *row, int64_t depth, const any_f32 *end) {
    enum { CHAINS = 4 }; /* independent sums, to keep the processor busy */
    f32v chains[CHAINS] = {0};
    int64_t at = 0;
    for (; at + CHAINS * F32_LANES <= depth; at += CHAINS * F32_LANES)
        UNROLLED_FOR (int chain = 0; chain < CHAINS; chain++) {
            f32v x = (f32v)load(row + at + chain * F32_LANES);
            chains[chain] = multiply_add_f32(x, x, chains[chain]);
        }
    f32v lanes = (chains[0] + chains[1]) + (chains[2] + chains[3]);
    for (; at < depth; at += F32_LANES) {
        f32v x = load_padded(row, at, depth, end);
        lanes = multiply_add_f32(x, x, lanes);
    }
    return total_f32(lanes);
}

INLINE vec rounded(f32v first, f32v second, float scale) {
    vec of_first = (vec)multiply_add_f32(first, all_f32(scale), all_f32(INTEGER_SHIFT_F32));
    vec of_second = (vec)multiply_add_f32(second, all_f32(scale), all_f32(INTEGER_SHIFT_F32));
    return even_lanes(of_first, of_second, sizeof(int16_t));
}

INLINE void round_row(int16_t *to, const any_f32 *row, int64_t depth, const any_f32 *end, float scale, int64_t ahead) {
    int64_t at = 0;
    for (; at + 2 * F32_LANES <= depth; at += 2 * F32_LANES) {
        store(to + at, rounded((f32v)load(row + at), (f32v)load(row + at + F32_LANES), scale));
        fetch_ahead(row + at, ahead);
        fetch_ahead(row + at + F32_LANES, ahead);
    }
    if (at == depth) return;
    store(to + at, rounded(load_padded(row, at, depth, end), load_padded(row, at + F32_LANES, depth, end), scale));
    fetch_ahead(row + at, ahead);
}

/* Each step is done for all rows before the next, so that no row has to wait for its own square root. */
static void quantize(const struct rounding *rounding) {
    const struct rounding job = *rounding;
    const any_f32 *rows = job.rows;
    const any_f32 *end = rows + job.count * job.depth;
    for (int64_t row = 0; row < job.count; row++) {
        job.squares[row] = sum_of_squares(rows + row * job.depth, job.depth, end);
    }
    INDEPENDENT_FOR (int64_t row = 0; row < job.count; row++) {
        float length = sqrtf(job.squares[row]);
        job.lengths[row] = length > SHORTEST_LENGTH ? length : SHORTEST_LENGTH;
    }
    for (int64_t row = 0; row < job.count; row++) {
        int16_t *to = (int16_t *)(job.to + row * job.pitch);
        round_row(to, rows + row * job.depth, job.depth, end, ROUNDED_LENGTH / job.lengths[row], job.ahead);
    }
}

/* Writing every row, and advancing only past the hits, avoids a branch that could not be predicted. */
INLINE int64_t find_hits_in(struct hit *hits, const struct estimates job, int vectors) {
    f32v query_scales[PANEL_VECTORS] = {0};
    f32v thresholds[PANEL_VECTORS] = {0};
    UNROLLED_FOR (int v = 0; v < vectors; v++) {
        query_scales[v] = (f32v)load(job.query_scales + v * F32_LANES);
        thresholds[v] = (f32v)load(job.thresholds + v * F32_LANES);
    }
    int64_t count = 0;
    for (int64_t row = 0; row < job.rows; row++) {
        uint64_t lanes = 0;
        UNROLLED_FOR (int v = 0; v < vectors; v++) {
            f32v sums = __builtin_convertvector((i32v)load(job.sums + (row * vectors + v) * F32_LANES), f32v);
            f32v bounds = multiply_add_f32(sums * job.row_scales[row], query_scales[v], all_f32(job.row_biases[row]));
            lanes |= at_least_bits(bounds, thresholds[v]) << v * F32_LANES;
        }
        hits[count] = (struct hit){.row = row, .lanes = lanes};
        count += lanes != 0 ? 1 : 0;
    }
    return count;
}

static int64_t find_hits(struct hit *hits, const struct estimates *job) {
    UNROLLED_FOR (int vectors = 1; vectors < PANEL_VECTORS; vectors++) {
        if (job->vectors == vectors) return find_hits_in(hits, *job, vectors);
    }
    return find_hits_in(hits, *job, PANEL_VECTORS);
}

/* Turns the bits of floats into integers of the same order, and back. */
INLINE i32v in_order(i32v bits) { return bits ^ ((bits >> 31) & INT32_MAX); }

/* Bisection beats a selection algorithm here, because its counting loop has no branches and runs in vectors. It halves
 * the number of floats in the range, not its width, and so takes at most 32 steps. */
static float kth_highest(float *values, int64_t count, int64_t k) {
    enum { KEPT_PER_SPARE = 32 };
    const i32v LOWEST = (i32v){0} + INT32_MIN;
    vec lows = (vec)((i32v){0} + INT32_MAX);
    vec highs = (vec)LOWEST;
    for (int64_t i = 0; i < count; i += F32_LANES) {
        vec is_real = leading_mask(min_i64(count - i, F32_LANES) * sizeof *values);
        vec keys = choose(is_real, (vec)in_order((i32v)load(values + i)), (vec)LOWEST);
        store(values + i, keys);
        lows = extreme(lows, choose(is_real, keys, lows), TC_I32, SMALLER);
        highs = extreme(highs, keys, TC_I32, LARGER);
    }
    UNROLLED_FOR (int distance = VECTOR_BYTES / 2; distance >= (int)sizeof *values; distance /= 2) {
        lows = extreme(lows, upper_bytes(lows, distance), TC_I32, SMALLER);
        highs = extreme(highs, upper_bytes(highs, distance), TC_I32, LARGER);
    }

    int64_t low = ((i32v)lows)[0];
    int64_t high = ((i32v)highs)[0];
    int64_t reaching_low = count;
    while (low < high && reaching_low > k + 1 + k / KEPT_PER_SPARE) {
        int32_t middle = low + (high - low + 1) / 2;
        u32v counts = {0};
        for (int64_t i = 0; i < count; i += F32_LANES) counts -= (u32v)((i32v)load(values + i) >= middle);
        UNROLLED_FOR (int distance = VECTOR_BYTES / 2; distance >= (int)sizeof *values; distance /= 2)
            counts += (u32v)upper_bytes((vec)counts, distance);
        bool is_reached = counts[0] >= k;
        reaching_low = is_reached ? counts[0] : reaching_low;
        low = is_reached ? middle : low;
        high = is_reached ? high : middle - 1;
    }
    return ((f32v)in_order((i32v){low}))[0];
}

const struct nearest_kernels EXPORTED(nearest_kernels) = {
    .score = score,
    .shift = shift,
    .quantize = quantize,
    .find_hits = find_hits,
    .kth_highest = kth_highest,
};

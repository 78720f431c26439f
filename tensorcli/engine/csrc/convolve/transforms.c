/* A filter by Fourier transforms, whose cost hardly grows with the kernel.
 *
 * A cell's input is staged densely and taken as one long sequence, so a kernel of any rank is a kernel along that
 * sequence. Only sums that belong to no result wrap around. The kernel is real, so a task can take two cells at once,
 * as the real and the imaginary parts of one sequence.
 *
 * A transform's rounding errors follow the largest value anywhere in the sequence, and a stencil's only the values in
 * each window. So the transforms are in float64, and a cell's sums are kept only if that is shown to make them as
 * accurate as a stencil's. Otherwise the cell goes to the stencil, as does any that holds a NaN or an infinity. */
#include "spectra.h"
#include "stencil.h"

enum {
    PAIR = 2,
    PORTION = 2048, /* values that are converted and surveyed at a time, so that they stay in the cache */
};

/* More cursors for a cell's box, beside RESULT: where each window's sum lies, and where the window starts. */
enum { IN_SEQUENCE = RESULT + 1, IN_STAGED };

/* The bound is the sum of the weights' magnitudes times the largest value. No sum is larger, and a sum's error is a few
 * float64 roundings of it. A window's magnitude is the sum of its products' magnitudes, and a stencil's error is some
 * roundings of that. These are the least shares of the bound that a window's magnitude may be. */
static const double LEAST_SHARE_IN_F32 = 0x1p-27;
static const double LEAST_SHARE_IN_F64 = 0x1p-4;
/* Under this bound the errors are far less than a half, so rounding makes the sums of whole numbers exact. */
static const double BOUND_OF_EXACT_SUMS = 0x1p42;

struct transforming {
    const struct convolving *convolving;
    int64_t pitches[TC_MAX_RANK]; /* of a step along each axis in the sequence */
    int64_t staged;               /* how much of the sequence a whole cell's input takes */
    struct survey weights;
    double gain;          /* the sum of the weights' magnitudes */
    int64_t heaviest_tap; /* where the largest weight lies in the sequence, from the start of its window */
    struct spectra spectra;
};

/* Whether no transform of such values, and no product of two transforms, can overflow or lose digits to underflow. */
static bool is_in_safe_range(double largest) { return largest == 0 || (largest > 0x1p-400 && largest < 0x1p400); }

/* One of a task's cells. */
struct half {
    struct window_cell cell;
    char *input; /* staged, in the input's type; NULL if the cell is not to be transformed */
};

/* ---- The input ---- */

static double *sequence_of(struct complex_array array, int half) { return half == 0 ? array.real : array.imaginary; }

static void join_surveys(struct survey *survey, struct survey other) {
    survey->largest = fmax(survey->largest, other.largest);
    survey->has_negatives |= other.has_negatives;
    survey->are_whole &= other.are_whole;
}

static void stage_half(struct worker *worker, const struct transforming *job, int64_t number, struct half *half) {
    static const uint64_t ZERO = 0;
    const struct windowing *windowing = &job->convolving->windowing;
    int size = SIZE_OF(windowing->x->type);
    locate_windows(windowing, number, &half->cell);
    struct axes *box = &half->cell.results;
    struct span spans[TC_MAX_RANK];
    int64_t strides[TC_MAX_RANK];
    for (int i = 0; i < box->rank; i++) {
        int64_t count = footprint(&windowing->window[i], box->axis[i].length);
        spans[i] = (struct span){.first = half->cell.first_taps[i], .count = count, .step = 1};
        strides[i] = job->pitches[i] * size;
        box->axis[i].stride[IN_STAGED] = strides[i];
        box->axis[i].stride[IN_SEQUENCE] = job->pitches[i] * sizeof(double);
    }
    char *input = arena_alloc(worker, job->staged * size);
    if (element_count(box) < cell_size(&windowing->grid)) memset(input, 0, job->staged * size);
    stage_windows(windowing, 0, spans, (struct axis){.length = 1}, &ZERO, input, strides);
    if (windowing->x->swapped) kernels->swap_bytes(input, input, job->staged, size);
    half->input = input;
}

/* Fills the sequence with the staged input, unless that is NULL, and then with zeros. Returns its survey. */
static struct survey load_sequence(const struct transforming *job, const char *input, double *sequence) {
    enum tc_type type = job->convolving->windowing.x->type;
    int64_t staged = input ? job->staged : 0;
    memset(sequence + staged, 0, (job->spectra.fourier.length - staged) * sizeof *sequence);
    struct survey survey = {.are_whole = true};
    for (int64_t first = 0; first < staged; first += PORTION) {
        int64_t count = min_i64(PORTION, staged - first);
        convert(sequence + first, TC_F64, input + first * SIZE_OF(type), type, count, ALLOW_OVERFLOW);
        join_surveys(&survey, kernels->windows->survey(sequence + first, round_up(count, FEWEST_SURVEYED)));
    }
    return survey;
}

/* Loads the sequences, without any cell that transforms cannot take, and returns the survey of the rest. */
static struct survey load_safe_halves(const struct transforming *job, struct half halves[PAIR],
                                      struct complex_array array) {
    struct survey both = {.are_whole = true};
    for (int i = 0; i < PAIR; i++) {
        struct survey survey = load_sequence(job, halves[i].input, sequence_of(array, i));
        if (!is_in_safe_range(survey.largest)) {
            halves[i].input = NULL;
            survey = load_sequence(job, NULL, sequence_of(array, i));
        }
        join_surveys(&both, survey);
    }
    return both;
}

static struct complex_array alloc_array(struct worker *worker, const struct transforming *job) {
    int64_t length = job->spectra.fourier.length;
    return complex_array_at(arena_alloc(worker, complex_array_bytes(length)), length);
}

/* ---- The sums ---- */

/* Some of a half's results. */
struct portion {
    int half;
    struct axes box;
    int64_t offset[CURSORS];
    int64_t count;
};

/* What a task knows of its sums' accuracy. */
struct judging {
    const struct transforming *job;
    const struct half *halves;
    bool is_exact;                   /* rounding makes the sums so */
    double least;                    /* the magnitude that a window must have otherwise */
    bool may_cancel;                 /* a window's magnitude can then exceed that of its sum */
    struct complex_array magnitudes; /* of the windows; empty until they are needed */
    int mark;                        /* of the arena, past all that outlasts a portion */
};

/* Picks a portion's sums out of the array. They are dense, and followed by enough copies to fill a vector. */
static double *gather_sums(struct worker *worker, const struct portion *portion, struct complex_array array) {
    struct axes box;
    box.rank = portion->box.rank;
    int64_t stride = sizeof(double);
    for (int i = box.rank - 1; i >= 0; i--) {
        const struct axis *axis = &portion->box.axis[i];
        box.axis[i] =
            (struct axis){.length = axis->length, .stride = {[TO] = stride, [FROM] = axis->stride[IN_SEQUENCE]}};
        stride *= axis->length;
    }
    double *sums = arena_alloc(worker, portion->count * sizeof *sums);
    copy_box(sums, (char *)sequence_of(array, portion->half) + portion->offset[IN_SEQUENCE], &box, sizeof *sums);
    for (int i = 0; i < FEWEST_SURVEYED; i++) sums[portion->count + i] = sums[0];
    return sums;
}

static bool are_all_at_least(const struct portion *portion, const double *sums, double least) {
    return kernels->windows->survey(sums, portion->count + FEWEST_SURVEYED).smallest >= least;
}

/* Whether each window that has a small sum has a large product with the largest weight. */
static bool have_large_products(struct worker *worker, const struct judging *judging, const struct portion *portion,
                                const double *sums) {
    const struct transforming *job = judging->job;
    struct tc_array input = {.data = judging->halves[portion->half].input, .type = job->convolving->windowing.x->type};
    int64_t offset = portion->offset[IN_STAGED] + job->heaviest_tap * SIZE_OF(input.type);
    const double *values = densify(worker, &input, offset, &portion->box, IN_STAGED, TC_F64);
    for (int64_t i = 0; i < portion->count; i++) {
        if (fabs(sums[i]) < judging->least && fabs(values[i]) * job->weights.largest < judging->least) return false;
    }
    return true;
}

static void find_magnitudes(struct worker *worker, struct judging *judging) {
    const struct spectra *spectra = &judging->job->spectra;
    judging->magnitudes = alloc_array(worker, judging->job);
    judging->mark = arena_mark(worker);
    for (int i = 0; i < PAIR; i++) {
        double *sequence = sequence_of(judging->magnitudes, i);
        load_sequence(judging->job, judging->halves[i].input, sequence);
        kernels->windows->drop_signs(sequence, spectra->fourier.length);
    }
    kernels->windows->transform(&spectra->fourier, judging->magnitudes, spectra->of_magnitudes);
}

/* A window's magnitude is at least that of its sum, and that of any one product. Those bounds cost little and are
 * usually enough. Otherwise, filtering the magnitudes tells. */
static bool are_accurate(struct worker *worker, struct judging *judging, const struct portion *portion,
                         const double *sums) {
    if (judging->is_exact || are_all_at_least(portion, sums, judging->least)) return true;
    if (!judging->may_cancel) return false;
    if (!judging->magnitudes.real) {
        if (have_large_products(worker, judging, portion, sums)) return true;
        find_magnitudes(worker, judging);
    }
    return are_all_at_least(portion, gather_sums(worker, portion, judging->magnitudes), judging->least);
}

/* Writes one half's results from the array of sums. It stops and returns false at any that may be inaccurate. */
static bool write_half(struct worker *worker, struct judging *judging, int half, struct complex_array array) {
    const struct convolving *convolving = judging->job->convolving;
    const struct window_cell *cell = &judging->halves[half].cell;
    struct grid portions = {.axes = cell->results};
    fill_cells(&portions, PORTION);
    struct portion portion = {.half = half};
    for (int64_t number = 0; number < cell_count(&portions); number++) {
        memset(portion.offset, 0, sizeof portion.offset);
        locate_cell(&portions, number, portion.offset, &portion.box);
        portion.count = element_count(&portion.box);
        double *sums = gather_sums(worker, &portion, array);
        if (!are_accurate(worker, judging, &portion, sums)) return false;
        if (judging->is_exact) kernels->windows->round_to_whole(sums, portion.count);
        write_dense(worker, convolving->to, cell->offset + portion.offset[RESULT], &portion.box, RESULT, sums, TC_F64,
                    convolving->convolution.refuse_overflow);
        arena_release(worker, judging->mark);
    }
    return true;
}

/* ---- Tasks ---- */

/* Writes the results of the halves for which transforms are accurate, and notes which those are. */
static void transform_halves(struct worker *worker, const struct transforming *job, struct half halves[PAIR],
                             bool is_written[PAIR]) {
    struct complex_array array = alloc_array(worker, job);
    struct survey values = load_safe_halves(job, halves, array);
    if (!halves[0].input && !halves[1].input) return;
    kernels->windows->transform(&job->spectra.fourier, array, job->spectra.of_weights);

    double bound = job->gain * values.largest;
    struct judging judging = {
        .job = job,
        .halves = halves,
        .is_exact = values.are_whole && job->weights.are_whole && bound < BOUND_OF_EXACT_SUMS,
        .least = bound * (job->convolving->convolution.type == TC_F32 ? LEAST_SHARE_IN_F32 : LEAST_SHARE_IN_F64),
        .may_cancel = values.has_negatives || job->weights.has_negatives,
        .mark = arena_mark(worker),
    };
    for (int i = 0; i < PAIR; i++) is_written[i] = halves[i].input && write_half(worker, &judging, i, array);
}

static void transforms_task(const void *data, int64_t task, struct worker *worker) {
    const struct transforming *job = data;
    int64_t count = min_i64(PAIR, cell_count(&job->convolving->windowing.grid) - PAIR * task);
    struct half halves[PAIR] = {0};
    bool is_written[PAIR] = {false};
    for (int i = 0; i < count; i++) stage_half(worker, job, PAIR * task + i, &halves[i]);
    transform_halves(worker, job, halves, is_written);
    for (int i = 0; i < count; i++) {
        arena_release(worker, EMPTY_ARENA);
        if (!is_written[i]) stencil_task(job->convolving, PAIR * task + i, worker);
    }
}

/* ---- Planning. Costs are in cycles of a processor that does two multiply-adds of vectors in each. ---- */

enum { FEWEST_LEVELS = 10, MOST_LEVELS = 21 };

static double cost_of_transforms(const struct grid *grid, int levels) {
    enum {
        CYCLES_PER_LEVEL = 3,    /* for a vector of the sequence, there and back */
        CYCLES_TO_MOVE = 36,     /* for the same, to stage, survey and write it */
        CACHED_LEVELS = 15,      /* a longer sequence leaves the second-level cache... */
        CYCLES_PER_UNCACHED = 8, /* ...and each level then costs this much more */
        SETTING_UP = 4,          /* costs as much as this many tasks */
    };
    double vectors = ldexp(sizeof(double), levels) / kernels->vector_bytes;
    int64_t cycles =
        CYCLES_PER_LEVEL * levels + CYCLES_TO_MOVE + CYCLES_PER_UNCACHED * max_i64(levels - CACHED_LEVELS, 0);
    return (ceil_div(cell_count(grid), PAIR) + SETTING_UP) * vectors * cycles;
}

static double cost_of_stencil(const struct convolving *job) {
    int64_t taps = 0;
    for (int64_t i = 0; i < job->taps; i++) taps += is_zero_weight(job, i * job->size) ? 0 : 1;
    return 0.5 * taps * element_count(&job->windowing.grid.axes) * job->size / kernels->vector_bytes;
}

int64_t transform_length(struct convolving *job) {
    enum { FEWEST_TAPS = 128 };
    struct windowing *windowing = &job->windowing;
    bool is_filter = job->convolution.skips_zeros || job->convolution.is_separable;
    if (!is_filter || job->taps < FEWEST_TAPS) return 0;
    double least_cost = cost_of_stencil(job);
    int64_t best = 0;
    for (int levels = FEWEST_LEVELS; levels <= MOST_LEVELS; levels++) {
        int64_t length = (int64_t)1 << levels;
        if (length < job->taps) continue;
        fill_windows(windowing, length);
        double cost = cost_of_transforms(&windowing->grid, levels);
        if (cost < least_cost) {
            least_cost = cost;
            best = length;
        }
    }
    return best;
}

static int64_t find_heaviest_tap(const struct transforming *job, const double *weights) {
    const struct windowing *windowing = &job->convolving->windowing;
    int64_t tap = 0;
    while (fabs(weights[tap]) < job->weights.largest) tap++;
    int64_t place = 0;
    for (int i = windowing->grid.axes.rank - 1; i >= 0; i--) {
        place += tap % windowing->window[i].kernel * job->pitches[i];
        tap /= windowing->window[i].kernel;
    }
    return place;
}

static int run_transforms(struct convolving *convolving, int64_t length, const double *weights, int threads) {
    struct transforming job = {.convolving = convolving, .staged = 1};
    job.weights = kernels->windows->survey(weights, convolving->taps);
    if (!is_in_safe_range(job.weights.largest)) return convolve_by_stencil(convolving, threads);
    for (int64_t i = 0; i < convolving->taps; i++) job.gain += fabs(weights[i]);

    struct windowing *windowing = &convolving->windowing;
    fill_windows(windowing, length);
    convolving->channels_per_task = 1;
    for (int i = windowing->grid.axes.rank - 1; i >= 0; i--) {
        job.pitches[i] = job.staged;
        job.staged *= footprint(&windowing->window[i], windowing->grid.extent[i]);
    }
    job.heaviest_tap = find_heaviest_tap(&job, weights);
    int status = make_spectra(&job.spectra, windowing, job.pitches, length, weights, job.weights.has_negatives);
    if (status != TC_OK) return status;
    status = run_tasks(transforms_task, &job, ceil_div(cell_count(&windowing->grid), PAIR), threads);
    free(job.spectra.memory);
    return status;
}

int convolve_by_transforms(struct convolving *job, int64_t length, int threads) {
    double *weights = malloc(job->taps * sizeof *weights);
    if (!weights) return TC_OUT_OF_MEMORY;
    convert(weights, TC_F64, job->convolution.weights, job->convolution.type, job->taps, ALLOW_OVERFLOW);
    int status = run_transforms(job, length, weights, threads);
    free(weights);
    return status;
}

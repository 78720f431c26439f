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

enum { PAIR = 2 };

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
    double gain; /* the sum of the weights' magnitudes */
    struct spectra spectra;
};

/* Whether no transform of such values, and no product of two transforms, can overflow or lose digits to underflow. */
static bool is_in_safe_range(double largest) { return largest == 0 || (largest > 0x1p-400 && largest < 0x1p400); }

/* ---- Tasks ---- */

/* One of a task's cells. */
struct half {
    int64_t number;
    struct window_cell cell; /* its box has the strides of the sequence on FROM */
    const char *input;       /* staged, in the input's type; NULL if the cell is not to be transformed */
    double *sequence;
    double *sums; /* dense */
    bool is_accurate;
};

static void stage_half(struct worker *worker, const struct transforming *job, struct half *half) {
    static const uint64_t ZERO = 0;
    const struct windowing *windowing = &job->convolving->windowing;
    int size = SIZE_OF(windowing->x->type);
    locate_windows(windowing, half->number, &half->cell);
    struct axes *box = &half->cell.results;
    struct span spans[TC_MAX_RANK];
    int64_t strides[TC_MAX_RANK];
    for (int i = 0; i < box->rank; i++) {
        int64_t count = footprint(&windowing->window[i], box->axis[i].length);
        spans[i] = (struct span){.first = half->cell.first_taps[i], .count = count, .step = 1};
        strides[i] = job->pitches[i] * size;
        box->axis[i].stride[FROM] = job->pitches[i] * sizeof(double);
    }
    char *input = arena_alloc(worker, job->staged * size);
    if (element_count(box) < cell_size(&windowing->grid)) memset(input, 0, job->staged * size);
    stage_windows(windowing, 0, spans, (struct axis){.length = 1}, &ZERO, input, strides);
    if (windowing->x->swapped) kernels->swap_bytes(input, input, job->staged, size);
    half->input = input;
}

/* Fills the half's sequence with its input, if it has one, and then with zeros. */
static void load_sequence(const struct transforming *job, const struct half *half) {
    int64_t count = half->input ? job->staged : 0;
    enum tc_type type = job->convolving->windowing.x->type;
    if (half->input) convert(half->sequence, TC_F64, half->input, type, count, ALLOW_OVERFLOW);
    memset(half->sequence + count, 0, (job->spectra.fourier.length - count) * sizeof(double));
}

/* Picks the results' sums out of the sequence. They are dense, and followed by enough copies to fill a vector. */
static double *gather_sums(struct worker *worker, const struct half *half) {
    struct axes box = half->cell.results;
    int64_t count = 1;
    for (int i = box.rank - 1; i >= 0; i--) {
        box.axis[i].stride[TO] = count * sizeof(double);
        count *= box.axis[i].length;
    }
    double *sums = arena_alloc(worker, count * sizeof *sums);
    copy_box(sums, half->sequence, &box, sizeof *sums);
    for (int i = 0; i < FEWEST_SURVEYED; i++) sums[count + i] = sums[0];
    return sums;
}

static bool are_all_at_least(const struct half *half, const double *sums, double least) {
    return kernels->windows->survey(sums, element_count(&half->cell.results) + FEWEST_SURVEYED).smallest >= least;
}

/* Loads the sequences, without any cell that transforms cannot take, and returns the survey of the rest. */
static struct survey load_safe_halves(const struct transforming *job, struct half halves[PAIR]) {
    struct survey both = {.are_whole = true};
    for (struct half *half = halves; half < halves + PAIR; half++) {
        load_sequence(job, half);
        struct survey survey = kernels->windows->survey(half->sequence, job->spectra.fourier.length);
        if (!is_in_safe_range(survey.largest)) {
            half->input = NULL;
            load_sequence(job, half);
            continue;
        }
        both.largest = fmax(both.largest, survey.largest);
        both.has_negatives |= survey.has_negatives;
        both.are_whole &= survey.are_whole;
    }
    return both;
}

/* Sets the sums of the halves that have an input, and finds out which are accurate. */
static void transform_halves(struct worker *worker, const struct transforming *job, struct half halves[PAIR]) {
    const struct spectra *spectra = &job->spectra;
    int64_t length = spectra->fourier.length;
    struct complex_array array = complex_array_at(arena_alloc(worker, complex_array_bytes(length)), length);
    halves[0].sequence = array.real;
    halves[1].sequence = array.imaginary;
    struct survey values = load_safe_halves(job, halves);
    if (!halves[0].input && !halves[1].input) return;
    kernels->windows->transform(&spectra->fourier, array, spectra->of_weights);

    double bound = job->gain * values.largest;
    bool is_exact = values.are_whole && job->weights.are_whole && bound < BOUND_OF_EXACT_SUMS;
    double least = bound * (job->convolving->convolution.type == TC_F32 ? LEAST_SHARE_IN_F32 : LEAST_SHARE_IN_F64);
    bool has_doubts = false;
    for (struct half *half = halves; half < halves + PAIR; half++) {
        if (!half->input) continue;
        half->sums = gather_sums(worker, half);
        if (is_exact) kernels->windows->round_to_whole(half->sums, element_count(&half->cell.results));
        /* A window's magnitude is at least that of its sum. */
        half->is_accurate = is_exact || are_all_at_least(half, half->sums, least);
        if (!half->is_accurate) has_doubts = true;
    }
    if (!has_doubts || !(values.has_negatives || job->weights.has_negatives)) return;

    /* A sum may be small only because its products cancel. Filtering the magnitudes tells. */
    for (struct half *half = halves; half < halves + PAIR; half++) {
        load_sequence(job, half);
        kernels->windows->drop_signs(half->sequence, length);
    }
    kernels->windows->transform(&spectra->fourier, array, spectra->of_magnitudes);
    for (struct half *half = halves; half < halves + PAIR; half++) {
        if (half->input && !half->is_accurate)
            half->is_accurate = are_all_at_least(half, gather_sums(worker, half), least);
    }
}

static void transforms_task(const void *data, int64_t task, struct worker *worker) {
    const struct transforming *job = data;
    const struct convolving *convolving = job->convolving;
    int64_t cells = cell_count(&convolving->windowing.grid);
    struct half halves[PAIR] = {{.number = PAIR * task}, {.number = PAIR * task + 1}};
    for (struct half *half = halves; half < halves + PAIR; half++) {
        if (half->number < cells) stage_half(worker, job, half);
    }
    transform_halves(worker, job, halves);

    int mark = arena_mark(worker);
    for (struct half *half = halves; half < halves + PAIR && half->number < cells; half++) {
        if (half->is_accurate) {
            write_dense(worker, convolving->to, half->cell.offset, &half->cell.results, RESULT, half->sums, TC_F64,
                        convolving->convolution.refuse_overflow);
        } else {
            stencil_task(convolving, half->number, worker);
        }
        arena_release(worker, mark);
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

/* Chooses between float32 and float64 by surveying the weights. For an integer result, it bounds every partial sum by
 * the weights and the range of the data, and takes a type that holds all integers up to that bound. */
#include "arithmetic.h"

#include <float.h>
#include <limits.h>

#include "elementwise/elementwise.h"
#include "reduce/reduce.h"

enum { DATA, WEIGHTS, BIAS }; /* the call's inputs */

/* Below these, every integer is exact in the type, and so is every partial sum of products of integers. */
static const double EXACT_IN_F32 = 0x1p24;
static const double EXACT_IN_F64 = 0x1p53;

static bool has_bias(const struct tc_call *call) { return call->input_count > BIAS; }

static int64_t size_of_array(const struct tc_array *array) {
    int64_t size = 1;
    for (int axis = 0; axis < array->rank; axis++) size *= array->shape[axis];
    return size;
}

/* Points `values` at the array, dense and of `type`. If that takes a copy, the caller frees it. */
static int as_dense(const struct tc_array *array, enum tc_type type, int threads, const char **values, void **copy) {
    struct tc_array dense = *array;
    dense.type = type;
    dense.swapped = false;
    int64_t bytes = SIZE_OF(type);
    bool is_ready = array->type == type && !array->swapped && (uintptr_t)array->data % bytes == 0;
    for (int axis = dense.rank - 1; axis >= 0; axis--) {
        if (dense.shape[axis] != 1 && dense.strides[axis] != bytes) is_ready = false;
        dense.strides[axis] = bytes;
        bytes *= dense.shape[axis];
    }
    if (is_ready) {
        *values = array->data;
        return TC_OK;
    }
    *copy = malloc(bytes);
    if (!*copy) return TC_OUT_OF_MEMORY;
    *values = *copy;
    dense.data = *copy;
    return convert_array(&dense, array, threads);
}

int load_weights(const struct tc_call *call, enum tc_type type, int threads, struct dense_weights *dense) {
    int status = as_dense(&call->arrays[WEIGHTS], type, threads, &dense->weights, &dense->weights_copy);
    if (status != TC_OK || !has_bias(call)) return status;
    return as_dense(&call->arrays[BIAS], type, threads, &dense->bias, &dense->bias_copy);
}

void free_weights(struct dense_weights *dense) {
    free(dense->weights_copy);
    free(dense->bias_copy);
}

/* What the choice depends on, over all output channels. */
struct weight_survey {
    double gain;         /* the largest sum of one channel's absolute weights */
    double largest_bias; /* in absolute value */
    bool are_integers;
    bool fit_f32; /* float32 holds each with its full precision: none overflows, vanishes or is subnormal */
};

/* Takes one weight or bias into the survey, and returns its absolute value. */
static double survey_value(struct weight_survey *survey, double value) {
    double size = fabs(value);
    if (!isfinite(value) || value != floor(value)) survey->are_integers = false;
    if (size != 0 && isfinite(size) && (size < FLT_MIN || size > FLT_MAX)) survey->fit_f32 = false;
    return size;
}

static int survey_weights(const struct tc_call *call, int threads, struct weight_survey *survey) {
    *survey = (struct weight_survey){.are_integers = true, .fit_f32 = true};
    struct dense_weights dense = {0};
    int status = load_weights(call, TC_F64, threads, &dense);
    const double *weights = (const double *)dense.weights;
    const double *bias = (const double *)dense.bias;
    int64_t channels = call->arrays[WEIGHTS].shape[0];
    int64_t taps = size_of_array(&call->arrays[WEIGHTS]) / channels;
    for (int64_t channel = 0; status == TC_OK && channel < channels; channel++) {
        double gain = 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            double size = survey_value(survey, weights[channel * taps + tap]);
            gain += size;
        }
        survey->gain = fmax(survey->gain, gain);
        if (bias) {
            double size = survey_value(survey, bias[channel]);
            survey->largest_bias = fmax(survey->largest_bias, size);
        }
    }
    free_weights(&dense);
    return status;
}

/* Reads the block for its largest absolute value. */
static int largest_magnitude(const struct tc_array *data, int threads, double *magnitude) {
    double lowest = 0;
    double highest = 0;
    struct tc_reduction extremes = {
        .type = data->type,
        .group_size = size_of_array(data),
        .coeff = 1,
        .op_count = 2,
        .ops = {TC_MIN, TC_MAX},
        .result_types = {TC_F64, TC_F64},
    };
    struct tc_array arrays[] = {
        *data,
        {.data = (char *)&lowest, .type = TC_F64},
        {.data = (char *)&highest, .type = TC_F64},
    };
    struct tc_call call = {
        .action = TC_REDUCE,
        .input_count = 1,
        .result_count = 2,
        .arrays = arrays,
        .reduction = &extremes,
        .reduced_axes = UINT64_MAX,
    };
    int status = TC_OK;
    if (extremes.group_size > 0) status = run_reduce(&call, NULL, NULL, threads);
    *magnitude = fmax(-lowest, highest);
    return status;
}

/* No partial sum is larger than this. */
static double bound_on_sums(const struct weight_survey *survey, double data_magnitude) {
    return survey->gain * data_magnitude + survey->largest_bias;
}

int choose_arithmetic(const struct tc_call *call, int threads, enum tc_type *type) {
    const struct tc_array *data = &call->arrays[DATA];
    bool is_integer_job = !IS_FLOAT(data->type) && !IS_FLOAT(results_of(call)->type);
    bool has_f64_weights =
        call->arrays[WEIGHTS].type == TC_F64 || (has_bias(call) && call->arrays[BIAS].type == TC_F64);
    *type = call->arithmetic;
    if (!is_integer_job && !(has_f64_weights && *type == TC_F32)) return TC_OK;

    struct weight_survey survey;
    int status = survey_weights(call, threads, &survey);
    if (!survey.fit_f32) *type = TC_F64;
    if (status != TC_OK || !is_integer_job) return status;

    /* The type's range settles most jobs, without a pass over the data. */
    int sign_bits = IS_SIGNED(data->type) ? 1 : 0;
    double magnitude = ldexp(1, CHAR_BIT * SIZE_OF(data->type) - sign_bits);
    if (bound_on_sums(&survey, magnitude) >= EXACT_IN_F32) *type = TC_F64;
    if (!survey.are_integers || bound_on_sums(&survey, magnitude) < EXACT_IN_F64) return TC_OK;
    status = largest_magnitude(data, threads, &magnitude);
    if (status != TC_OK) return status;
    return bound_on_sums(&survey, magnitude) < EXACT_IN_F64 ? TC_OK : TC_UNUSABLE;
}

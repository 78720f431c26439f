/* Computes the roots of unity and transforms the kernel, once for each call. */
#include "spectra.h"

/* Between an array's two parts. Parts that lay a power of two apart would compete for the same places in the cache. */
enum { GAP_BYTES = 17 * WIDEST_VECTOR };

int64_t complex_array_bytes(int64_t length) { return 2 * (length * sizeof(double) + GAP_BYTES); }

struct complex_array complex_array_at(void *memory, int64_t length) {
    return (struct complex_array){.real = memory, .imaginary = (double *)memory + length + GAP_BYTES / sizeof(double)};
}

/* The lowest bit of the number turns a root by a right angle, the next by half of that, and so on. */
static struct complex_number root_of_unity(int64_t number) {
    double right_angles = 0;
    double share = 0.5;
    for (int64_t bits = number >> 1; bits; bits >>= 1) {
        right_angles += (bits & 1) * share;
        share /= 2;
    }
    double angle = right_angles * M_PI_2;
    /* The right angle itself is applied exactly. */
    if (number & 1) return (struct complex_number){-sin(angle), cos(angle)};
    return (struct complex_number){cos(angle), sin(angle)};
}

/* Lays the weights out as a window lies in a cell, and transforms them. Going there and back multiplies a sequence by
 * its length, so they are divided by that. */
static void transform_weights(const struct fourier *fourier, struct complex_array spectrum,
                              const struct windowing *windowing, const int64_t pitches[], const double *weights,
                              bool drops_signs) {
    memset(spectrum.real, 0, complex_array_bytes(fourier->length));
    struct axes box;
    box.rank = windowing->grid.axes.rank;
    int64_t stride = sizeof(double);
    for (int i = box.rank - 1; i >= 0; i--) {
        int64_t kernel = windowing->window[i].kernel;
        box.axis[i] = (struct axis){.length = kernel, .stride = {[TO] = pitches[i] * sizeof(double), [FROM] = stride}};
        stride *= kernel;
    }
    copy_box(spectrum.real, weights, &box, sizeof(double));
    double scale = 1.0 / fourier->length;
    for (int64_t i = 0; i < fourier->length; i++) spectrum.real[i] *= scale;
    if (drops_signs) kernels->windows->drop_signs(spectrum.real, fourier->length);
    kernels->windows->transform(fourier, spectrum, (struct complex_array){0});
}

int make_spectra(struct spectra *spectra, const struct windowing *windowing, const int64_t pitches[], int64_t length,
                 const double *weights, bool has_negatives) {
    int64_t lanes = kernels->vector_bytes / sizeof(double);
    int leaf_levels = __builtin_ctzll(lanes);
    int64_t leaves = length / (lanes * lanes);
    int64_t root_count = length / lanes / 2;
    int64_t array_bytes = complex_array_bytes(length);
    int64_t arrays = has_negatives ? 2 : 1;
    int64_t bytes = arrays * array_bytes + (root_count + leaves * leaf_levels) * sizeof(struct complex_number);
    if (posix_memalign(&spectra->memory, WIDEST_VECTOR, bytes)) return TC_OUT_OF_MEMORY;
    char *memory = spectra->memory;

    struct complex_number *roots = (struct complex_number *)(memory + arrays * array_bytes);
    struct complex_number *leaf_roots = roots + root_count;
    for (int64_t i = 0; i < root_count; i++) roots[i] = root_of_unity(i);
    for (int64_t leaf = 0; leaf < leaves; leaf++) {
        for (int level = 0; level < leaf_levels; level++) {
            leaf_roots[leaf * leaf_levels + level] = root_of_unity(leaf * lanes << level);
        }
    }
    spectra->fourier = (struct fourier){.length = length, .roots = roots, .leaf_roots = leaf_roots};

    spectra->of_weights = complex_array_at(memory, length);
    spectra->of_magnitudes = complex_array_at(memory + (arrays - 1) * array_bytes, length);
    transform_weights(&spectra->fourier, spectra->of_weights, windowing, pitches, weights, false);
    if (has_negatives) transform_weights(&spectra->fourier, spectra->of_magnitudes, windowing, pitches, weights, true);
    return TC_OK;
}

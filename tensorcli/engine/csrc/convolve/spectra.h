/* What all the cells of a filter by transforms share: the roots of unity, and the transforms of the kernel. */
#pragma once

#include "routes.h"

struct spectra {
    struct fourier fourier;
    struct complex_array of_weights;
    struct complex_array of_magnitudes; /* the same arrays, unless a weight is negative */
    void *memory;                       /* that holds all of these; the caller frees it */
};

/* For transforms of `length`, over cells that have these `pitches` along the windowing's axes. `weights` are the job's,
 * as float64. Returns a tc_status. */
int make_spectra(struct spectra *, const struct windowing *, const int64_t pitches[], int64_t length,
                 const double *weights, bool has_negatives);

/* The bytes that `complex_array_at` needs. */
int64_t complex_array_bytes(int64_t length);
/* Lays out an array in memory that is aligned to the widest vector. */
struct complex_array complex_array_at(void *memory, int64_t length);

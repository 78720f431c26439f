/* The symbols that window_table.c gathers; window_kernels.h says what each does. */
#pragma once

#include "exports.h"
#include "window_kernels.h"

void EXPORTED(apply_stencil)(enum tc_type, const struct stencil *);
void EXPORTED(transform_squares)(enum winograd_transform, const struct squares *);
void EXPORTED(measure_rows)(struct norms *, const float *rows, int64_t count, int64_t length);
float EXPORTED(largest_shortfall)(const char *panel, int64_t in_channels, int64_t vectors);
void EXPORTED(transform)(const struct fourier *, struct complex_array, struct complex_array spectrum);
struct survey EXPORTED(survey)(const double *values, int64_t count);
void EXPORTED(drop_signs)(double *values, int64_t count);
void EXPORTED(round_to_whole)(double *values, int64_t count);
void EXPORTED(add_rows)(double *sums, const double *earlier, struct band, int64_t rows, int64_t width);
void EXPORTED(sum_down_columns)(const struct box_columns *);
void EXPORTED(sum_along_line)(const struct box_line *);
network_kernel *EXPORTED(find_network)(enum tc_type, int64_t rows, int64_t taps);
void EXPORTED(slide_ranks)(struct worker *, const struct sliding *);
void EXPORTED(count_bytes)(struct worker *, const struct byte_windows *);

/* Gathers one instruction set's kernels for windows into their table. */
#include "window_exports.h"

const struct window_kernels EXPORTED(window_kernels) = {
    .apply_stencil = EXPORTED(apply_stencil),
    .transform_squares = EXPORTED(transform_squares),
    .measure_rows = EXPORTED(measure_rows),
    .largest_shortfall = EXPORTED(largest_shortfall),
    .transform = EXPORTED(transform),
    .survey = EXPORTED(survey),
    .drop_signs = EXPORTED(drop_signs),
    .round_to_whole = EXPORTED(round_to_whole),
    .add_rows = EXPORTED(add_rows),
    .sum_down_columns = EXPORTED(sum_down_columns),
    .sum_along_line = EXPORTED(sum_along_line),
    .find_network = EXPORTED(find_network),
    .slide_ranks = EXPORTED(slide_ranks),
    .count_bytes = EXPORTED(count_bytes),
};

/* Gathers one instruction set's kernels for windows into their table. */
#include "window_exports.h"

const struct window_kernels EXPORTED(window_kernels) = {
    .apply_stencil = EXPORTED(apply_stencil),
};

/* Gathers one instruction set's kernels into its table. runtime/dispatch.c picks a table that the processor can run. */
#include "exports.h"

#define FOLDS_ENTRY(type, ...) [type] = FOLDS_OF(type),
#define ELEMENTWISE_ENTRY(type, ...) [type] = &ELEMENTWISE_OF(type),
#define OPERATIONS_ENTRY(type, ...) [type] = OPERATIONS_OF(type),

const struct kernels EXPORTED(kernels) = {
    .vector_bytes = VECTOR_BYTES,
    .folds = {FOR_EACH_TYPE(FOLDS_ENTRY)},
    .elementwise = {FOR_EACH_TYPE(ELEMENTWISE_ENTRY)},
    .operations = {FOR_EACH_TYPE(OPERATIONS_ENTRY)},
    .methods_of = EXPORTED(methods_of),
    .ops = EXPORTED(ops),
    .finalize = EXPORTED(finalize),
    .distributions = &EXPORTED(distribution_kernels),
    .copy_plane = EXPORTED(copy_plane),
    .swap_bytes = EXPORTED(swap_bytes),
    .stream_out = EXPORTED(stream_out),
    .compare = EXPORTED(compare),
    .panel_vectors = PANEL_VECTORS,
    .multiply = EXPORTED(multiply),
    .windows = &EXPORTED(window_kernels),
    .nearest = &EXPORTED(nearest_kernels),
    .read_memory = EXPORTED(read_memory),
    .multiply_add = EXPORTED(multiply_add),
};

#include "exports.h"

const struct kernels EXPORTED(kernels) = {
    .vector_bytes = VECTOR_BYTES,
    .typed = {&TYPED(TC_BOOL), &TYPED(TC_I8), &TYPED(TC_U8), &TYPED(TC_I16), &TYPED(TC_U16), &TYPED(TC_I32),
              &TYPED(TC_U32), &TYPED(TC_I64), &TYPED(TC_U64), &TYPED(TC_F16), &TYPED(TC_F32), &TYPED(TC_F64)},
    .statistics = EXPORTED(statistics),
    .ops = EXPORTED(ops),
    .finish = EXPORTED(finish),
    .copy_plane = EXPORTED(copy_plane),
    .swap_bytes = EXPORTED(swap_bytes),
    .compare = EXPORTED(compare),
    .panel_vectors = PANEL_VECTORS,
    .multiply = EXPORTED(multiply),
    .apply_stencil = EXPORTED(apply_stencil),
    .quantize = EXPORTED(quantize),
    .estimate = EXPORTED(estimate),
    .find_reaching = EXPORTED(find_reaching),
    .read_memory = EXPORTED(read_memory),
    .multiply_add = EXPORTED(multiply_add),
};

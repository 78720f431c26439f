/* Arithmetic in the lanes of each `enum product_type`, for the matrix product and the stencil. The type is a constant
 * wherever these are inlined. */
#pragma once

#include "exports.h"

/* a * b + c */
INLINE vec multiply_add(enum product_type type, vec a, vec b, vec c) {
    if (type == PRODUCT_I16_PAIRS) return multiply_add_i16_pairs(a, b, c);
    return type == PRODUCT_F32 ? (vec)multiply_add_f32((f32v)a, (f32v)b, (f32v)c)
                               : (vec)multiply_add_f64((f64v)a, (f64v)b, (f64v)c);
}

INLINE vec add(enum product_type type, vec a, vec b) {
    if (type == PRODUCT_I16_PAIRS) return (vec)((u32v)a + (u32v)b);
    return type == PRODUCT_F32 ? (vec)((f32v)a + (f32v)b) : (vec)((f64v)a + (f64v)b);
}

/* One float, or one pair of int16, in every lane. Reading a float as a float lets a single instruction do it. */
INLINE vec broadcast_item(enum product_type type, const void *item) {
    if (type == PRODUCT_F64) return (vec)all_f64(*(const any_f64 *)item);
    if (type == PRODUCT_F32) return (vec)all_f32(*(const any_f32 *)item);
    return broadcast(item, 2 * sizeof(int16_t));
}

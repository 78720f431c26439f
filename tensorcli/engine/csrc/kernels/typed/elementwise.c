/* The table of one element type's kernels that take a run of elements. The build compiles this file once for
 * each type and instruction set. An entry is NULL where the engine never takes that route. */
#include "contrast.h"
#include "conversions.h"
#include "identical.h"
#include "kernels/exports.h"

const struct elementwise_kernels ELEMENTWISE_OF(TYPE) = {
    .to_i32 = !FLOATING && SIZE <= 2 ? to_i32 : NULL,
    .to_f32 = SIZE <= 4 ? to_f32 : NULL,
    .to_f64 = to_f64,
    .to_i64 = FLOATING ? NULL : to_i64,
#ifdef X86
    .from_f32 = TYPE == TC_BF16 || TYPE == TC_F16 ? from_f32 : NULL,
#else
    .from_f32 = TYPE == TC_BF16 ? from_f32 : NULL,
#endif
    .from_f64 = from_f64,
    .from_64_bits = from_64_bits,
    .contrast = contrast,
    .identical_squares = identical_squares,
};

/* Makes UNROLLED_FOR unroll a loop whole, for kernels that are networks of operations on registers.
 *
 * Their loops nest deeply, run up to 64 times, and have lengths that become constants only once they are inlined. Given
 * a count, Clang unrolls a loop by that count before then, and cannot undo it. It also unrolls inner loops
 * first, so their lengths should not depend on the outer ones. */
#pragma once

#include "engine.h"

#if defined(__clang__)
#undef UNROLLED_FOR
#define UNROLLED_FOR _Pragma("clang loop unroll(full)") for
#elif !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#undef UNROLLED_FOR
#define UNROLLED_FOR _Pragma("GCC unroll 64") for
#endif

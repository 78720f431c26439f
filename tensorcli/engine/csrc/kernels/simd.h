/* Vectors for the instruction set that a kernel file is being compiled for. Kernels are written in the compiler's
 * vector extensions, so one source serves every set. The operations that those lack, or compile to scalar code, are
 * wrapped in simd/, which is the only place that may use intrinsics. */
#pragma once

#include "simd/arithmetic.h"
#include "simd/widths.h"

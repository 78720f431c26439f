/* The only intrinsics are under simd/. Everything else is written in the compiler's vector extensions, which would fall
 * back to scalars for just the operations wrapped there. */
#pragma once

#include "simd/arithmetic.h"
#include "simd/widths.h"

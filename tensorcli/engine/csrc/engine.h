/* The base of every engine file. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "tables/ops.h"
#include "tables/types.h"

#include "api.h"

#define INLINE static inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define UNROLLED_FOR for /* instrumenting every copy takes the compiler many times as long */
#else
#define UNROLLED_FOR _Pragma("GCC unroll 16") for
#endif
#define UNROLLED_BY_4_FOR _Pragma("GCC unroll 4") for

enum { KIB = 1024, MIB = 1024 * KIB, WIDEST_VECTOR = 64 };

INLINE int64_t min_i64(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t max_i64(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t clamp(int64_t value, int64_t low, int64_t high) { return max_i64(low, min_i64(value, high)); }
INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
INLINE int64_t round_up(int64_t a, int64_t step) { return ceil_div(a, step) * step; }

/* The size of the fewest equal parts of `length` that are each at most `limit`. */
INLINE int64_t even_part(int64_t length, int64_t limit) {
    return length <= 1 ? 1 : ceil_div(length, ceil_div(length, max_i64(limit, 1)));
}

/* Memory delivers more to several streams than to one. This is the `step`-th of `count` runs in an order that goes
 * through the quarters side by side. */
enum { STREAMS = 4, STREAM_RUN_BYTES = KIB };
INLINE int64_t in_streams(uint64_t step, uint64_t count) {
    return step < count / STREAMS * STREAMS ? step % STREAMS * (count / STREAMS) + step / STREAMS : step;
}

INLINE const struct tc_array *results_of(const struct tc_call *call) { return call->arrays + call->input_count; }

/* NetCDF's default fill for a 64-bit integer type, which is the value that real data is least likely to hold. */
#define MISSING_MARKER(type) ((type) == TC_I64 ? (uint64_t)(INT64_MIN + 2) : UINT64_MAX - 1)

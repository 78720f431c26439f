/* What every engine file starts from: the standard headers, the tables, the API, and a few small helpers. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "tables/operations.h"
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

enum {
    KIB = 1024,
    MIB = 1024 * KIB,
    WIDEST_VECTOR = 64, /* bytes, in any instruction set; also taken as the size of a cache line */
};

INLINE int64_t min_i64(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t max_i64(int64_t a, int64_t b) { return a > b ? a : b; }
/* If the bounds cross, `low` wins. */
INLINE int64_t clamp(int64_t value, int64_t low, int64_t high) { return max_i64(low, min_i64(value, high)); }
/* These two need a >= 0 and a positive divisor. */
INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
INLINE int64_t round_up(int64_t a, int64_t step) { return ceil_div(a, step) * step; }

/* Cuts `length` into the fewest parts of at most `limit`, makes them about equal, and returns their size, which is at
 * least 1. For example, 10 with a limit of 8 gives 5, not 8 and a remainder of 2. */
INLINE int64_t even_part(int64_t length, int64_t limit) {
    if (length <= 1) return 1;
    int64_t parts = ceil_div(length, max_i64(limit, 1));
    return ceil_div(length, parts);
}

/* Memory delivers more bytes a second when it is read at several places at once. Each such place is a stream. */
enum {
    STREAMS = 4,
    STREAM_RUN_BYTES = KIB, /* about how much to read from one stream before turning to the next */
};

/* Which of `count` runs to read at `step`, so that the four quarters of them are read side by side. For 9 runs the
 * order is 0, 2, 4, 6, 1, 3, 5, 7, 8. */
INLINE int64_t in_streams(uint64_t step, uint64_t count) {
    return step < count / STREAMS * STREAMS ? step % STREAMS * (count / STREAMS) + step / STREAMS : step;
}

/* The call's first result; any others follow it. */
INLINE const struct tc_array *results_of(const struct tc_call *call) { return call->arrays + call->input_count; }

/* NetCDF's default fill for a 64-bit integer type, which is the value that real data is least likely to hold. */
#define MISSING_MARKER(type) ((type) == TC_I64 ? (uint64_t)(INT64_MIN + 2) : UINT64_MAX - 1)

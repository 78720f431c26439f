/* The table of one instruction set's kernels. The files in kernels/ fill it; the rest of the engine calls through it. */
#pragma once

#include "reducer.h"

/* Conversions touch exactly `count` elements, which need not be aligned. */
struct typed_kernels {
    const struct fold *folds[FOLDS];
    void (*to_f32)(void *to, const void *from, int64_t count);
    void (*to_f64)(void *to, const void *from, int64_t count);
    void (*to_i64)(void *to, const void *from, int64_t count);
    bool (*from_f64)(void *to, const void *from, int64_t count, bool refuse_overflow);
    bool (*from_64_bits)(void *to, const void *from, int64_t count, bool is_signed);
};

/* Two axes of a copy, of items of `size` bytes. The columns are the destination's faster axis. */
struct plane {
    int64_t size;
    struct axis rows, columns;
};

struct op_methods {
    struct values (*finish)(const struct finishing *);
    bool is_nan_when_all_skipped;
};

struct kernels {
    int vector_bytes;
    const struct typed_kernels *typed[TC_TYPES];
    const struct statistic_methods *statistics;
    const struct op_methods *ops;
    struct values (*finish)(struct finishing);
    void (*copy_plane)(char *to, const char *from, const struct plane *);
    void (*swap_bytes)(void *to, const void *from, int64_t count, int size); /* `to` may be `from` */
    uint64_t (*read_memory)(const void *data, int64_t size);
    double (*multiply_add)(int64_t rounds);
};

extern const struct kernels *kernels;

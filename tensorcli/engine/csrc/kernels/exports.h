/* What each kernel file gives to the table. */
#pragma once

#include "kernels.h"
#include "simd.h"

/* Leaves registers for the panel's vectors and a row's value beside PRODUCT_ROWS rows of sums. */
enum { PANEL_VECTORS = VECTOR_REGISTERS / 8 };

#define TYPED(type) EXPORTED(PASTE(typed, type))

extern const struct typed_kernels TYPED(TC_BOOL), TYPED(TC_I8), TYPED(TC_U8), TYPED(TC_I16), TYPED(TC_U16),
    TYPED(TC_I32), TYPED(TC_U32), TYPED(TC_I64), TYPED(TC_U64), TYPED(TC_F16), TYPED(TC_F32), TYPED(TC_F64);
extern const struct statistic_methods EXPORTED(statistics)[STATISTIC_KINDS];
extern const struct op_methods EXPORTED(ops)[TC_OPS];

struct values EXPORTED(finish)(struct finishing);
void EXPORTED(copy_plane)(char *to, const char *from, const struct plane *);
void EXPORTED(swap_bytes)(void *to, const void *from, int64_t count, int size);
void EXPORTED(compare)(struct comparison *, const struct tile *, const struct tc_reduction *);
void EXPORTED(multiply)(enum product_type, const struct product *);
void EXPORTED(apply_stencil)(enum tc_type, const struct stencil *);
float EXPORTED(quantize)(int16_t *to, const void *row, int64_t count, float length);
void EXPORTED(estimate)(int32_t *estimates, float *squares, const char *rows, int64_t count, int64_t depth,
                        const char *query, float scale);
int64_t EXPORTED(find_reaching)(const int32_t *rows, int64_t count, const int32_t *thresholds, int vectors);
uint64_t EXPORTED(read_memory)(const void *data, int64_t size);
double EXPORTED(multiply_add)(int64_t rounds);

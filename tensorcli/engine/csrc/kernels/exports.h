/* The symbols that the kernel files define and table.c gathers; kernels.h says what each does. Every file is compiled
 * once for each instruction set, so EXPORTED adds the set's name to a symbol. */
#pragma once

#include "kernels.h"
#include "simd.h"

/* The widest panel of a product. Each of its vectors needs a register, and one for each of PRODUCT_ROWS sums, and a
 * row's value needs one more. */
enum { PANEL_VECTORS = VECTOR_REGISTERS / 8 };

#define FOLDS_OF(type) EXPORTED(PASTE(folds, type))
#define ELEMENTWISE_OF(type) EXPORTED(PASTE(elementwise, type))
#define OPERATIONS_OF(type) EXPORTED(PASTE(operations, type))

#define DECLARE_TYPED_KERNELS(type, ...)                                                                               \
    extern const struct fold *const FOLDS_OF(type)[FOLDS];                                                             \
    extern operation_kernel *const OPERATIONS_OF(type)[TC_OPERATIONS];                                                 \
    extern const struct elementwise_kernels ELEMENTWISE_OF(type);
FOR_EACH_TYPE(DECLARE_TYPED_KERNELS)

extern const struct op EXPORTED(ops)[TC_OPS];
extern const struct distribution_kernels EXPORTED(distribution_kernels);
extern const struct nearest_kernels EXPORTED(nearest_kernels);
extern const struct window_kernels EXPORTED(window_kernels);

struct statistic_methods EXPORTED(methods_of)(enum statistic_kind);
struct values EXPORTED(finalize)(struct finalizing);
void EXPORTED(copy_plane)(char *to, const char *from, const struct plane *);
void EXPORTED(swap_bytes)(void *to, const void *from, int64_t count, int size);
void EXPORTED(stream_out)(char *to, const char *from, int64_t bytes, bool is_last);
void EXPORTED(compare)(struct comparison *, const struct piece *, const struct tc_reduction *);
void EXPORTED(multiply)(enum product_type, const struct product *);
uint64_t EXPORTED(read_memory)(const void *data, int64_t size);
double EXPORTED(multiply_add)(int64_t rounds);

/* The matrix product behind convolution and the search for nearest rows (see `struct product`). It keeps the sums of
 * PRODUCT_ROWS rows in registers while it goes down the whole panel, so each load serves several multiply-adds. */
#include "product_lanes.h"

/* Names for the values of `is_lanewise`. */
enum { ONE_VALUE_FOR_ALL_LANES = false, A_VALUE_FOR_EACH_LANE = true };

/* The sums start from zero and are added to the earlier ones at the end. A long sum that comes in several calls is
 * therefore rounded less than if it were one running total. */
INLINE void multiply_rows(enum product_type type, const struct product product, int vectors, bool is_lanewise) {
    for (int64_t first = 0; first < product.row_count; first += PRODUCT_ROWS) {
        vec sums[PRODUCT_ROWS][PANEL_VECTORS];
        const char *rows[PRODUCT_ROWS];
        UNROLLED_FOR (int row = 0; row < PRODUCT_ROWS; row++) {
            rows[row] = product.values + product.starts[first + row];
            UNROLLED_FOR (int v = 0; v < vectors; v++) sums[row][v] = (vec){0};
        }
        const vec *panel = product.panel;
        for (const int64_t *offset = product.offsets; offset < product.offsets + product.depth; offset++) {
            UNROLLED_FOR (int row = 0; row < PRODUCT_ROWS; row++) {
                const char *at = rows[row] + *offset;
                UNROLLED_FOR (int v = 0; v < vectors; v++) {
                    vec weights = panel[v];
                    vec value = is_lanewise ? load(at + v * VECTOR_BYTES) : broadcast_item(type, at);
                    sums[row][v] = multiply_add(type, value, weights, sums[row][v]);
                }
            }
            panel += vectors;
        }
        UNROLLED_FOR (int row = 0; row < PRODUCT_ROWS; row++) {
            vec *out = (vec *)product.sums + (first + row) * vectors;
            const vec *before = product.initial ? product.initial : out;
            UNROLLED_FOR (int v = 0; v < vectors; v++) out[v] = add(type, sums[row][v], before[v]);
        }
    }
}

/* Sums stay in registers only if their number is a constant, so each width of panel gets its own copy of the loops. */
INLINE void multiply_as(enum product_type type, const struct product *product) {
    UNROLLED_FOR (int vectors = 1; vectors <= PANEL_VECTORS; vectors++) {
        if (product->vectors != vectors) continue;
        if (type != PRODUCT_I16_PAIRS && product->is_lanewise)
            multiply_rows(type, *product, vectors, A_VALUE_FOR_EACH_LANE);
        else multiply_rows(type, *product, vectors, ONE_VALUE_FOR_ALL_LANES);
    }
}

void EXPORTED(multiply)(enum product_type type, const struct product *product) {
    if (type == PRODUCT_F32) multiply_as(PRODUCT_F32, product);
    else if (type == PRODUCT_F64) multiply_as(PRODUCT_F64, product);
    else multiply_as(PRODUCT_I16_PAIRS, product);
}

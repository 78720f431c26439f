/* The multiply-add loops behind convolution and the nearest-row search. kernels.h says what each computes. */
#include "exports.h"

INLINE vec multiply_add(enum product_type type, vec a, vec b, vec c) {
    if (type == PRODUCT_I16_PAIRS) return multiply_add_i16_pairs(a, b, c);
    return type == PRODUCT_F32 ? (vec)multiply_add_f32((f32v)a, (f32v)b, (f32v)c)
                               : (vec)multiply_add_f64((f64v)a, (f64v)b, (f64v)c);
}

INLINE vec add(enum product_type type, vec a, vec b) {
    if (type == PRODUCT_I16_PAIRS) return (vec)((u32v)a + (u32v)b);
    return type == PRODUCT_F32 ? (vec)((f32v)a + (f32v)b) : (vec)((f64v)a + (f64v)b);
}

/* A float lane is broadcast as a float, which takes a load and nothing more. */
INLINE vec broadcast_item(enum product_type type, const void *item) {
    return type == PRODUCT_F64   ? (vec)all_f64(*(const any_f64 *)item)
           : type == PRODUCT_F32 ? (vec)all_f32(*(const any_f32 *)item)
                                 : broadcast(item, 4);
}

/* Each call sums from zero and adds once, so a long sum that comes in parts is rounded less. */
INLINE void multiply_rows(enum product_type type, const struct product product, int vectors, bool is_lanewise) {
    for (int64_t first = 0; first < product.row_count; first += PRODUCT_ROWS) {
        vec sums[PRODUCT_ROWS][PANEL_VECTORS];
        const char *rows[PRODUCT_ROWS];
        UNROLLED_FOR (int row = 0; row < PRODUCT_ROWS; row++) {
            rows[row] = product.values + product.starts[first + row];
            UNROLLED_FOR (int v = 0; v < vectors; v++) sums[row][v] = (vec){0};
        }
        const vec *panel = product.panel;
        for (const int64_t *offset = product.offsets; offset < product.offsets + product.depth;
             offset++, panel += vectors)
            UNROLLED_FOR (int row = 0; row < PRODUCT_ROWS; row++) {
                const char *at = rows[row] + *offset;
                UNROLLED_FOR (int v = 0; v < vectors; v++)
                    sums[row][v] =
                        multiply_add(type, is_lanewise ? load(at + v * VECTOR_BYTES) : broadcast_item(type, at),
                                     panel[v], sums[row][v]);
            }
        UNROLLED_FOR (int row = 0; row < PRODUCT_ROWS; row++) {
            vec *out = (vec *)product.sums + (first + row) * vectors;
            const vec *before = product.initial ? product.initial : out;
            UNROLLED_FOR (int v = 0; v < vectors; v++) out[v] = add(type, sums[row][v], before[v]);
        }
    }
}

INLINE void multiply_as(enum product_type type, const struct product *product) {
    UNROLLED_FOR (int vectors = 1; vectors <= PANEL_VECTORS; vectors++) {
        if (product->vectors != vectors) continue;
        if (type != PRODUCT_I16_PAIRS && product->is_lanewise) multiply_rows(type, *product, vectors, true);
        else multiply_rows(type, *product, vectors, false);
    }
}

void EXPORTED(multiply)(enum product_type type, const struct product *product) {
    if (type == PRODUCT_F32) multiply_as(PRODUCT_F32, product);
    else if (type == PRODUCT_F64) multiply_as(PRODUCT_F64, product);
    else multiply_as(PRODUCT_I16_PAIRS, product);
}

INLINE void add_chain(enum product_type type, vec sums[], const char *values, int64_t step, const char *weights,
                      int64_t weight_stride, int length) {
    vec weight[LONGEST_CHAIN];
    UNROLLED_FOR (int link = 0; link < length; link++)
        weight[link] = broadcast_item(type, weights + link * weight_stride);
    UNROLLED_FOR (int row = 0; row < STENCIL_VECTORS + length - 1; row++, values += step) {
        vec value = in_register(load(values));
        UNROLLED_FOR (int link = 0; link < length; link++)
            if (row >= link && row - link < STENCIL_VECTORS)
                sums[row - link] = multiply_add(type, value, weight[link], sums[row - link]);
    }
}

INLINE void look_ahead(struct lookahead *ahead) {
    for (int64_t line = 0; line < ahead->lines_per_turn && ahead->runs; line++) {
        __builtin_prefetch((const void *)((uintptr_t)ahead->run + ahead->done), 0, 2);
        if ((ahead->done += 64) < ahead->run_bytes + 63) continue;
        ahead->done = 0, ahead->runs--;
        ahead->run = (const char *)((uintptr_t)ahead->run + ahead->stride);
    }
}

/* A wide patch's vectors are adjacent, which spares its loads their address arithmetic. */
INLINE void apply_stencil_as(enum product_type type, struct stencil job, bool is_wide) {
    if (is_wide) job.step = job.target_step = VECTOR_BYTES;
    struct lookahead ahead = *job.lookahead;
    /* Short rows end before a prefetch along them pays, so theirs go to the patches below. */
    int64_t write_ahead = is_wide ? KIB : job.target_step <= KIB ? STENCIL_VECTORS * job.target_step : 256;
    for (int64_t patch = 0; patch < job.count; patch++) {
        look_ahead(&ahead);
        vec sums[STENCIL_VECTORS];
        volatile vec earlier[STENCIL_VECTORS];
        bool has_earlier = false;
        char *target = job.sums + job.targets[patch];
        UNROLLED_FOR (int v = 0; v < STENCIL_VECTORS; v++) sums[v] = broadcast_item(type, job.initial);
        for (const struct chain *chain = job.chains; chain < job.chains + job.chain_count; chain++) {
            const char *values = job.values + job.starts[patch] + chain->value, *weights = job.weights + chain->weight;
            switch (!is_wide && job.step == job.link_stride ? chain->length : 1) {
            case 2: add_chain(type, sums, values, job.step, weights, job.weight_stride, 2); break;
            case 3: add_chain(type, sums, values, job.step, weights, job.weight_stride, 3); break;
            case 4: add_chain(type, sums, values, job.step, weights, job.weight_stride, 4); break;
            case 5: add_chain(type, sums, values, job.step, weights, job.weight_stride, 5); break;
            case 6: add_chain(type, sums, values, job.step, weights, job.weight_stride, 6); break;
            case 7: add_chain(type, sums, values, job.step, weights, job.weight_stride, 7); break;
            default:
                add_chain(type, sums, values, job.step, weights, 0, 1);
                for (int link = 1; __builtin_expect(link < chain->length, 0); link++)
                    add_chain(type, sums, values + link * job.link_stride, job.step, weights + link * job.weight_stride,
                              0, 1);
            }
            if (__builtin_expect(!chain->ends_part, 1)) continue;
            UNROLLED_FOR (int v = 0; v < STENCIL_VECTORS; v++)
                earlier[v] = has_earlier ? add(type, earlier[v], sums[v]) : sums[v], sums[v] = (vec){0};
            has_earlier = true;
        }
        UNROLLED_FOR (int v = 0; v < STENCIL_VECTORS; v++, target += job.target_step) {
            claim_ahead(target, write_ahead);
            store(target, has_earlier ? add(type, earlier[v], sums[v]) : sums[v]);
        }
    }
    *job.lookahead = ahead;
}

void EXPORTED(apply_stencil)(enum tc_type type, const struct stencil *stencil) {
    bool is_wide = stencil->step == VECTOR_BYTES && stencil->target_step == VECTOR_BYTES;
    if (type == TC_F32 && is_wide) apply_stencil_as(PRODUCT_F32, *stencil, true);
    else if (type == TC_F32) apply_stencil_as(PRODUCT_F32, *stencil, false);
    else apply_stencil_as(PRODUCT_F64, *stencil, false);
}

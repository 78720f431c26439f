/* The weighted sums behind convolutions that have too few channels for a matrix product (see `struct stencil`). It
 * keeps one patch of sums in registers while it goes through all the taps. */
#include "product_lanes.h"
#include "window_exports.h"

#include "full_unrolling.h"

/* A patch is wide if its vectors are adjacent, both in the values and in the sums. */
enum patch_shape { ANY_PATCH, WIDE_PATCH };

/* Adds `length` links to a patch whose step is the distance between links. Link k of vector v then reads the same
 * values as link 0 of vector v + k, so each is loaded once. A single link can be added at any step. */
INLINE void add_links(enum product_type type, vec sums[], const char *values, int64_t step, const char *weights,
                      int64_t weight_stride, int length) {
    vec weight[LONGEST_CHAIN];
    UNROLLED_FOR (int link = 0; link < length; link++)
        weight[link] = broadcast_item(type, weights + link * weight_stride);
    UNROLLED_FOR (int row = 0; row < STENCIL_VECTORS + length - 1; row++) {
        vec value = in_register(load(values));
        UNROLLED_FOR (int link = 0; link < length; link++)
            if (row >= link && row - link < STENCIL_VECTORS)
                sums[row - link] = multiply_add(type, value, weight[link], sums[row - link]);
        values += step;
    }
}

/* How far past each store to prefetch. A short row ends before a prefetch along it would pay, so the aim is then the
 * patch below. */
INLINE int64_t write_ahead_bytes(const struct stencil *job, enum patch_shape shape) {
    enum { ALONG_WIDE_PATCHES = KIB, LONGEST_SHORT_ROW = KIB, ALONG_LONG_ROWS = 256 };
    if (shape == WIDE_PATCH) return ALONG_WIDE_PATCHES;
    return job->target_step <= LONGEST_SHORT_ROW ? STENCIL_VECTORS * job->target_step : ALONG_LONG_ROWS;
}

INLINE void apply_stencil_as(enum product_type type, struct stencil job, enum patch_shape shape) {
    /* As constants, the steps cost the loads no address arithmetic. */
    if (shape == WIDE_PATCH) {
        job.step = VECTOR_BYTES;
        job.target_step = VECTOR_BYTES;
    }
    struct lookahead ahead = *job.lookahead;
    int64_t write_ahead = write_ahead_bytes(&job, shape);
    for (int64_t patch = 0; patch < job.count; patch++) {
        look_ahead(&ahead);
        vec sums[STENCIL_VECTORS];
        /* The total of the finished parts. `volatile` keeps it in memory, which leaves the registers to the sums. */
        volatile vec earlier[STENCIL_VECTORS];
        bool has_earlier = false;
        char *target = job.sums + job.targets[patch];
        UNROLLED_FOR (int v = 0; v < STENCIL_VECTORS; v++) sums[v] = broadcast_item(type, job.initial);
        for (const struct chain *chain = job.chains; chain < job.chains + job.chain_count; chain++) {
            const char *values = job.values + job.starts[patch] + chain->value;
            const char *weights = job.weights + chain->weight;
            /* Each length is a case, to make it a constant. Moved into a function, this makes GCC spill the sums. */
            bool shares_loads = shape != WIDE_PATCH && job.step == job.link_stride;
            switch (shares_loads ? chain->length : 1) {
            case 2: add_links(type, sums, values, job.step, weights, job.weight_stride, 2); break;
            case 3: add_links(type, sums, values, job.step, weights, job.weight_stride, 3); break;
            case 4: add_links(type, sums, values, job.step, weights, job.weight_stride, 4); break;
            case 5: add_links(type, sums, values, job.step, weights, job.weight_stride, 5); break;
            case 6: add_links(type, sums, values, job.step, weights, job.weight_stride, 6); break;
            case 7: add_links(type, sums, values, job.step, weights, job.weight_stride, 7); break;
            default:
                add_links(type, sums, values, job.step, weights, 0, 1);
                for (int link = 1; RARELY(link < chain->length); link++)
                    add_links(type, sums, values + link * job.link_stride, job.step, weights + link * job.weight_stride,
                              0, 1);
            }
            if (USUALLY(!chain->ends_part)) continue;
            UNROLLED_FOR (int v = 0; v < STENCIL_VECTORS; v++) {
                earlier[v] = has_earlier ? add(type, earlier[v], sums[v]) : sums[v];
                sums[v] = (vec){0};
            }
            has_earlier = true;
        }
        UNROLLED_FOR (int v = 0; v < STENCIL_VECTORS; v++) {
            claim_ahead(target, write_ahead);
            store(target, has_earlier ? add(type, earlier[v], sums[v]) : sums[v]);
            target += job.target_step;
        }
    }
    *job.lookahead = ahead;
}

void EXPORTED(apply_stencil)(enum tc_type type, const struct stencil *stencil) {
    bool is_wide = stencil->step == VECTOR_BYTES && stencil->target_step == VECTOR_BYTES;
    bool shares_loads = stencil->step == stencil->link_stride;
    if (type == TC_F32 && is_wide && !shares_loads) apply_stencil_as(PRODUCT_F32, *stencil, WIDE_PATCH);
    else if (type == TC_F32) apply_stencil_as(PRODUCT_F32, *stencil, ANY_PATCH);
    else apply_stencil_as(PRODUCT_F64, *stencil, ANY_PATCH);
}

/* The kernels are compiled once for each instruction set. This asks the CPU which sets it runs, and points `kernels` at
 * the table of the one that Python picks. */
#include "kernels/kernels.h"

extern const struct kernels kernels_baseline;
extern const struct kernels kernels_avx2;
extern const struct kernels kernels_avx512;
extern const struct kernels kernels_neon;

const struct kernels *kernels = &kernels_baseline;

struct instruction_set {
    const char *name;
    const struct kernels *kernels;
};

enum { MAX_SETS = 3 };

/* Past the last usable set, both fields are NULL. The compiler's check of the CPU also covers the operating system's
 * support for the wider registers. */
static struct instruction_set usable_set(int index) {
    struct instruction_set sets[MAX_SETS + 1] = {{.name = "baseline", .kernels = &kernels_baseline}};
/* A universal build compiles this file for both architectures, with the sets of both. */
#if defined(HAS_AVX2) && defined(__x86_64__)
    /* Every CPU with AVX2 and FMA has F16C, which older compilers cannot ask about. */
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        sets[1] = (struct instruction_set){.name = "avx2", .kernels = &kernels_avx2};
#ifdef HAS_AVX512
#ifndef EMULATE_AVX512
        if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
            __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
#endif
            sets[2] = (struct instruction_set){.name = "avx512", .kernels = &kernels_avx512};
#endif
    }
#endif
#if defined(HAS_NEON) && defined(__aarch64__)
    sets[1] = (struct instruction_set){.name = "neon", .kernels = &kernels_neon};
#endif
    return sets[clamp(index, 0, MAX_SETS)];
}

const char *tc_instruction_set(int index) { return usable_set(index).name; }
void tc_use_instruction_set(int index) { kernels = usable_set(index).kernels; }

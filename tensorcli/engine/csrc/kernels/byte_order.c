/* The `swap_bytes` kernel, which reverses the bytes of each element, in plain loops that the compiler turns into vector
 * code. */
#include "exports.h"

void EXPORTED(swap_bytes)(void *to, const void *from, int64_t count, int size) {
    if (size == 2)
        INDEPENDENT_FOR (int64_t i = 0; i < count; i++)
            ((any_u16 *)to)[i] = __builtin_bswap16(((const any_u16 *)from)[i]);
    if (size == 4)
        INDEPENDENT_FOR (int64_t i = 0; i < count; i++)
            ((any_u32 *)to)[i] = __builtin_bswap32(((const any_u32 *)from)[i]);
    if (size == 8)
        INDEPENDENT_FOR (int64_t i = 0; i < count; i++)
            ((any_u64 *)to)[i] = __builtin_bswap64(((const any_u64 *)from)[i]);
}

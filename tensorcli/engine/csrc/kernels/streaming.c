/* Writes results that are too large for any cache. Ordinary stores would first read every line that they replace. */
#include "exports.h"

void EXPORTED(stream_out)(char *to, const char *from, int64_t bytes, bool is_last) {
    int64_t done = min_i64(bytes, -(uintptr_t)to % CACHE_LINE_BYTES);
    memcpy(to, from, done);
    int64_t end_of_lines = bytes - (bytes - done) % CACHE_LINE_BYTES;
    for (; done < end_of_lines; done += VECTOR_BYTES) store_streaming(to + done, load(from + done));
    memcpy(to + done, from + done, bytes - done);
    if (is_last) end_streaming();
}

/* Decodes TIFF's LZW (section 13 of TIFF 6.0).
 *
 * A new code stands for the previous code's string and the byte after it, and those already lie in the output. So the
 * table needs only where each string starts and its length, and every code is one copy.
 */
#include "engine.h"

enum {
    CLEAR = 256,
    END = 257,
    FIRST_STRING = 258,
    NARROWEST = 9,
    WIDEST = 12,
    CODES = 1 << WIDEST,
    /* A string up to this long takes one copy of this size. */
    COPY_BYTES = 16,
};

struct string {
    const uint8_t *start;
    int64_t length;
};

/* Codes have their highest bit first. There are zeros past the end of the input. */
INLINE unsigned code_at(const struct tc_stream *stream, uint64_t bit, int width) {
    uint32_t word = 0;
    int64_t left = stream->size - bit / 8;
    if (__builtin_expect(left >= 4, 1)) memcpy(&word, stream->data + bit / 8, 4);
    else if (left > 0) memcpy(&word, stream->data + bit / 8, left);
    return __builtin_bswap32(word) << bit % 8 >> (32 - width);
}

/* Returns whether the codes fill the output. Whatever follows those is ignored. */
static bool decode(const struct tc_stream stream, struct string *table) {
    uint8_t *out = stream.out;
    uint8_t *end = out + stream.out_size;
    /* The oldest writers had the bits in the other order. Their streams do not seem to start with CLEAR. */
    if (code_at(&stream, 0, NARROWEST) != CLEAR) return false;
    uint64_t bit = 0;
    int width = NARROWEST;
    unsigned next = FIRST_STRING;
    while (out < end) {
        unsigned code = code_at(&stream, bit, width);
        bit += width;
        if (__builtin_expect(code == CLEAR, 0)) {
            width = NARROWEST;
            next = FIRST_STRING;
            continue;
        }
        if (code == END || code >= next) return false;
        struct string string = table[code];
        bool is_quick = string.length <= COPY_BYTES && code + 1 < next && end - out >= COPY_BYTES;
        if (__builtin_expect(is_quick, 1)) {
            memmove(out, string.start, COPY_BYTES);
        } else {
            string.length = min_i64(string.length, end - out);
            /* The last byte of the newest string is the first that is written here. */
            memcpy(out, string.start, string.length - 1);
            out[string.length - 1] = string.start[string.length - 1];
        }
        /* The next code's string is complete once the next string has its first byte. */
        if (next < CODES) table[next++] = (struct string){out, string.length + 1};
        out += string.length;
        if (__builtin_expect(next == 1u << width && width < WIDEST, 0)) width++;
    }
    return bit <= 8 * (uint64_t)stream.size;
}

void tc_decode_lzw(struct tc_stream *streams, int64_t count) {
    struct string *table = malloc(CODES * sizeof *table);
    if (!table) return;
    uint8_t bytes[CLEAR + COPY_BYTES] = {0};
    for (int code = 0; code < CLEAR; code++) {
        bytes[code] = code;
        table[code] = (struct string){&bytes[code], 1};
    }
    for (int64_t at = 0; at < count; at++) streams[at].is_decoded = decode(streams[at], table);
    free(table);
}

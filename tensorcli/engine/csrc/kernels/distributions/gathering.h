/* One pass over a long row, which counts its keys beside a narrow range and keeps those within it. */
#pragma once

#include "keys.h"

struct gathering {
    char *to;
    vec below;
    vec nans;
};

/* The range has `span` more keys after `start`. */
INLINE void gather_vector(struct family family, struct gathering *gathering, vec keys, vec start, vec span) {
    int size = family.size;
    gathering->below = count_below(gathering->below, keys, start, size);
    if (family.is_float) gathering->nans = count_below(gathering->nans, all_lanes(UINT64_MAX - 1, size), keys, size);
    gathering->to += size * store_where_at_most(gathering->to, keys, minus(keys, start, size), span, size);
}

INLINE void gather_keys_of(struct family family, char *to, const struct row *row, uint64_t first, uint64_t last,
                           struct census *census) {
    /* So many elements are few enough that the counts of all lanes add up within 16 bits. */
    enum { COUNTED_AT_ONCE = 32768, AHEAD_BYTES = 2 * KIB };
    const int size = family.size;
    const int lanes = VECTOR_BYTES / size;
    struct encoding encoding = encoding_of(family, row->type);
    vec start = all_lanes(first, size);
    vec span = all_lanes(last - first, size);
    const int vector_bytes = lanes * family.stored_size;
    const char *data = row->data;
    int64_t whole = row->length / lanes * lanes;
    int64_t within = 0;

    for (int64_t first_element = 0; first_element < whole; first_element += COUNTED_AT_ONCE) {
        const char *part = data + first_element * family.stored_size;
        int64_t bytes = min_i64(COUNTED_AT_ONCE, whole - first_element) * family.stored_size;
        int64_t stream_bytes = bytes / (STREAMS * vector_bytes) * vector_bytes;
        struct gathering gathering = {.to = to + within * size};
        for (int64_t at = 0; at < stream_bytes; at += vector_bytes) {
            UNROLLED_FOR (int stream = 0; stream < STREAMS; stream++) {
                const char *from = part + stream * stream_bytes + at;
                fetch_ahead(from, AHEAD_BYTES);
                gather_vector(family, &gathering, load_keys(family, encoding, from), start, span);
            }
        }
        for (int64_t at = STREAMS * stream_bytes; at < bytes; at += vector_bytes) {
            gather_vector(family, &gathering, load_keys(family, encoding, part + at), start, span);
        }
        within = (gathering.to - to) / size;
        census->below += merge_lanes(gathering.below, size, MERGE_SUM);
        census->nans += merge_lanes(gathering.nans, size, MERGE_SUM);
    }

    int64_t rest = row->length - whole;
    vec keys = load_some_keys(family, encoding, data + whole * family.stored_size, rest, row->end);
    for (int64_t lane = 0; lane < rest; lane++) {
        uint64_t key = 0;
        memcpy(&key, (const char *)&keys + lane * size, size);
        memcpy(to + within * size, &key, size);
        census->below += key < first;
        census->nans += family.is_float && key == UINT64_MAX >> (64 - 8 * size);
        within += key >= first && key <= last;
    }
    census->within = within;
}

static struct census gather_keys(void *to, const struct row *row, uint64_t first, uint64_t last) {
    struct census census = {0};
    CALL_FOR_FAMILY(row->type, gather_keys_of, to, row, first, last, &census);
    return census;
}

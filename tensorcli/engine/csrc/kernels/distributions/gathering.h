/* One pass over a long row, which counts its keys beside a narrow range and keeps those within it. */
#pragma once

#include "keys.h"

INLINE void gather_keys_of(struct family family, char *to, const struct row *row, uint64_t first, uint64_t last,
                           struct census *census) {
    /* A run is short enough that the counts of all lanes add up within 16 bits. */
    enum { RUN = 32768, AHEAD_BYTES = 4 * KIB };
    const int size = family.size;
    const int lanes = VECTOR_BYTES / size;
    struct encoding encoding = encoding_of(family, row->type);
    vec start = all_lanes(first, size);
    vec span = all_lanes(last - first, size);
    vec highest_number = all_lanes(UINT64_MAX - 1, size);
    const char *data = row->data;
    int64_t whole = row->length / lanes * lanes;
    int64_t within = 0;

    for (int64_t run = 0; run < whole; run += RUN) {
        vec below = {0};
        vec nans = {0};
        int64_t end = min_i64(run + RUN, whole);
        for (int64_t i = run; i < end; i += lanes) {
            fetch_ahead(data, i * family.stored_size + AHEAD_BYTES);
            vec keys = load_keys(family, encoding, data + i * family.stored_size);
            below = count_below(below, keys, start, size);
            if (family.is_float) nans = count_below(nans, highest_number, keys, size);
            within += store_where_at_most(to + within * size, keys, minus(keys, start, size), span, size);
        }
        census->below += merge_lanes(below, size, MERGE_SUM);
        census->nans += merge_lanes(nans, size, MERGE_SUM);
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

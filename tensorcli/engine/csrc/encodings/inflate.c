/* Decodes several DEFLATE streams (RFC 1951) side by side on one thread.
 *
 * In noisy images, literals and short matches follow each other at random, so a usual decoder spends its time on
 * mispredicted branches. A step here treats both alike, with no branch. Each step must wait for the one before it, but
 * the processor overlaps those of different streams. Whatever is rare goes to `careful_step`, which is a plain decoder.
 */
#include "engine.h"

enum {
    LANES = TC_INFLATE_LANES,
    LONGEST_CODE = 15,
    SYMBOLS = 288, /* literals, the end of a block, and lengths of matches */
    END_OF_BLOCK = 256,
    LAST_LENGTH = 285,
    DISTANCE_SYMBOLS = 32,
    LAST_DISTANCE = 29,
    LONGEST_MATCH = 258,
    /* How many bits of input choose an entry of each table. */
    STEP_BITS = 12,
    DISTANCE_BITS = 9,
    /* A quick step copies this many bytes, whatever the length of its match. */
    COPY_BYTES = 16,
    /* The most that any step may read or write from where it starts, unless it ends a block. */
    STEP_INPUT = 16,
    STEP_OUTPUT = 2 + LONGEST_MATCH + COPY_BYTES,
};

/* A step with no match copies from this far back, and later steps overwrite that. Nearer bytes are slow to load, since
 * they have only just been stored. */
enum { IDLE_DISTANCE = 64 };

/* A canonical Huffman code. */
struct code {
    uint16_t counts[LONGEST_CODE + 1]; /* by length */
    uint16_t symbols[SYMBOLS];         /* in the order of their codes */
};

/* What the next STEP_BITS bits stand for: one or two literals, or a match with at most one literal before it. */
struct step {
    uint8_t literals[2];
    uint8_t literal_count;
    uint8_t bits;
    uint16_t length;      /* of the match; 0 for none, and UINT16_MAX if only `careful_step` can tell */
    uint16_t no_distance; /* with no match, the index of the distances that take no bits; otherwise 0 */
};

struct distance {
    uint16_t base; /* 0 if only `careful_step` can tell */
    uint8_t code_bits;
    uint8_t bits; /* with the extra ones, whose value is added to the base */
};

struct lane {
    struct step steps[1 << STEP_BITS];
    struct distance distances[2 << DISTANCE_BITS];
    struct code symbol_code;
    struct code distance_code;
    struct tc_stream *stream;
    int64_t bit; /* the position in the input */
    uint8_t *out;
    bool is_last_block;
    bool has_ended;
};

/* ---- Bits and codes ---- */

/* At least 57 bits. */
INLINE uint64_t bits_at(const uint8_t *data, uint64_t bit) {
    uint64_t bits;
    memcpy(&bits, data + bit / 8, sizeof bits);
    return bits >> bit % 8;
}

/* There are zeros past the end of the input. */
INLINE uint64_t peek(const struct lane *lane) {
    int64_t left = lane->stream->size - lane->bit / 8;
    if (left >= 8) return bits_at(lane->stream->data, lane->bit);
    uint8_t last[8] = {0};
    if (left > 0) memcpy(last, lane->stream->data + lane->bit / 8, left);
    return bits_at(last, lane->bit % 8);
}

INLINE unsigned low_bits(uint64_t bits, unsigned count) { return bits & ((UINT64_C(1) << count) - 1); }

INLINE unsigned take_bits(struct lane *lane, int count) {
    unsigned value = low_bits(peek(lane), count);
    lane->bit += count;
    return value;
}

/* Returns -1 for bits that are no code. */
INLINE int take_symbol(struct lane *lane, const struct code *code) {
    uint64_t bits = peek(lane);
    int rank = 0; /* among the codes of this length */
    int shorter = 0;
    for (int length = 1; length <= LONGEST_CODE; length++) {
        rank = 2 * rank + (bits & 1);
        bits >>= 1;
        if (rank < code->counts[length]) {
            lane->bit += length;
            return code->symbols[shorter + rank];
        }
        rank -= code->counts[length];
        shorter += code->counts[length];
    }
    return -1;
}

/* Returns false if the lengths ask for more codes than there are. */
static bool make_code(struct code *code, const uint8_t *lengths, int count) {
    memset(code->counts, 0, sizeof code->counts);
    for (int symbol = 0; symbol < count; symbol++) code->counts[lengths[symbol]]++;
    int places[LONGEST_CODE + 1];
    int used = 0;
    int unused = 1;
    for (int length = 1; length <= LONGEST_CODE; length++) {
        places[length] = used;
        used += code->counts[length];
        unused = 2 * unused - code->counts[length];
        if (unused < 0) return false;
    }
    for (int symbol = 0; symbol < count; symbol++) {
        if (lengths[symbol]) code->symbols[places[lengths[symbol]]++] = symbol;
    }
    return true;
}

/* The code that follows one of `length` bits. Codes arrive with their highest bit first, so both are reversed. */
INLINE unsigned next_reversed(unsigned reversed, int length) {
    unsigned zeros = low_bits(~reversed, length);
    unsigned highest_zero = zeros ? 1u << (31 - __builtin_clz(zeros)) : 0;
    return (reversed & (highest_zero - 1)) | highest_zero;
}

/* A length or a distance is its symbol's base plus the value of some extra bits. */
struct span {
    int base;
    int extra_bits;
};

INLINE struct span length_span(int symbol) {
    int rank = symbol - END_OF_BLOCK - 1;
    if (symbol == LAST_LENGTH) return (struct span){LONGEST_MATCH, 0};
    if (rank < 4) return (struct span){3 + rank, 0};
    int extra_bits = rank / 4 - 1;
    return (struct span){3 + ((4 + rank % 4) << extra_bits), extra_bits};
}

INLINE struct span distance_span(int symbol) {
    if (symbol < 2) return (struct span){1 + symbol, 0};
    int extra_bits = symbol / 2 - 1;
    return (struct span){1 + ((2 + symbol % 2) << extra_bits), extra_bits};
}

/* ---- Tables ---- */

/* Both tables are built by doubling: the entries for codes of fewer bits hold whatever the next bit is. */

static void fill_distances(struct lane *lane) {
    const struct code *code = &lane->distance_code;
    const uint16_t *symbol = code->symbols;
    struct distance *table = lane->distances;
    unsigned reversed = 0;
    table[0] = (struct distance){0};
    for (int bits = 1; bits <= DISTANCE_BITS; bits++) {
        memcpy(table + (1 << (bits - 1)), table, sizeof *table << (bits - 1));
        for (int rank = 0; rank < code->counts[bits]; rank++, symbol++) {
            struct span span = distance_span(*symbol);
            if (*symbol <= LAST_DISTANCE) table[reversed] = (struct distance){span.base, bits, bits + span.extra_bits};
            reversed = next_reversed(reversed, bits);
        }
    }
}

/* A step of one symbol, with the bits that choose it. */
struct single {
    struct step step;
    unsigned index;
};

/* Lists the steps of one symbol by their number of bits. Those of `bits` bits start at `firsts[bits]`. */
static void list_singles(const struct code *code, struct single *singles, int *firsts) {
    /* A length has a step for each value of its extra bits, and these are listed once all its bits are reached. */
    struct length_code {
        struct span span;
        int code_bits;
        unsigned reversed;
    } lengths[SYMBOLS - END_OF_BLOCK];
    int length_count = 0;
    const uint16_t *symbol = code->symbols;
    int count = 0;
    unsigned reversed = 0;
    for (int bits = 1; bits <= STEP_BITS; bits++) {
        firsts[bits] = count;
        for (int rank = 0; rank < code->counts[bits]; rank++, symbol++) {
            if (*symbol < END_OF_BLOCK) {
                struct step step = {{*symbol}, .literal_count = 1, .bits = bits, .no_distance = 1 << DISTANCE_BITS};
                singles[count++] = (struct single){step, reversed};
            } else if (*symbol > END_OF_BLOCK && *symbol <= LAST_LENGTH) {
                lengths[length_count++] = (struct length_code){length_span(*symbol), bits, reversed};
            }
            reversed = next_reversed(reversed, bits);
        }
        for (int at = 0; at < length_count; at++) {
            if (lengths[at].code_bits + lengths[at].span.extra_bits != bits) continue;
            for (int extra = 0; extra < 1 << lengths[at].span.extra_bits; extra++) {
                struct step step = {.bits = bits, .length = lengths[at].span.base + extra};
                singles[count++] = (struct single){step, lengths[at].reversed | extra << lengths[at].code_bits};
            }
        }
    }
    firsts[STEP_BITS + 1] = count;
}

static void fill_steps(struct lane *lane) {
    struct single singles[END_OF_BLOCK + LONGEST_MATCH];
    int firsts[STEP_BITS + 2];
    list_singles(&lane->symbol_code, singles, firsts);
    struct step *table = lane->steps;
    table[0] = (struct step){.length = UINT16_MAX};
    for (int bits = 1; bits <= STEP_BITS; bits++) {
        memcpy(table + (1 << (bits - 1)), table, sizeof *table << (bits - 1));
        for (int at = firsts[bits]; at < firsts[bits + 1]; at++) table[singles[at].index] = singles[at].step;
        /* Each literal of fewer bits, followed by each symbol that takes up the rest. */
        for (const struct single *first = singles; first < singles + firsts[bits]; first++) {
            if (first->step.length) continue;
            int rest = bits - first->step.bits;
            for (const struct single *second = singles + firsts[rest]; second < singles + firsts[rest + 1]; second++) {
                struct step *both = &table[first->index | second->index << first->step.bits];
                *both = second->step;
                both->literals[0] = first->step.literals[0];
                both->literals[1] = second->step.literals[0];
                both->literal_count = second->step.literal_count + 1;
                both->bits = bits;
            }
        }
    }
}

/* ---- Blocks ---- */

INLINE int64_t room_of(const struct lane *lane) { return lane->stream->out + lane->stream->out_size - lane->out; }

static bool make_fixed_codes(struct lane *lane) {
    uint8_t lengths[SYMBOLS];
    for (int symbol = 0; symbol < SYMBOLS; symbol++) {
        lengths[symbol] = symbol < 144 ? 8 : symbol < 256 ? 9 : symbol < 280 ? 7 : 8;
    }
    make_code(&lane->symbol_code, lengths, SYMBOLS);
    memset(lengths, 5, DISTANCE_SYMBOLS);
    return make_code(&lane->distance_code, lengths, DISTANCE_SYMBOLS);
}

/* The lengths of a block's two codes are themselves coded, with runs. */
static bool take_codes(struct lane *lane) {
    enum { LENGTH_SYMBOLS = 19, REPEAT = 16, FEW_ZEROS = 17 };
    static const uint8_t ORDER[LENGTH_SYMBOLS] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
    int symbol_count = END_OF_BLOCK + 1 + take_bits(lane, 5);
    int distance_count = 1 + take_bits(lane, 5);
    int listed = 4 + take_bits(lane, 4);
    uint8_t lengths[SYMBOLS + DISTANCE_SYMBOLS] = {0};
    for (int at = 0; at < listed; at++) lengths[ORDER[at]] = take_bits(lane, 3);
    struct code code_of_lengths;
    if (!make_code(&code_of_lengths, lengths, LENGTH_SYMBOLS)) return false;

    int total = symbol_count + distance_count;
    for (int done = 0; done < total;) {
        int symbol = take_symbol(lane, &code_of_lengths);
        if (symbol < 0 || (symbol == REPEAT && done == 0)) return false;
        if (symbol < REPEAT) {
            lengths[done++] = symbol;
            continue;
        }
        int run = symbol > FEW_ZEROS ? 11 + take_bits(lane, 7) : 3 + take_bits(lane, symbol == REPEAT ? 2 : 3);
        if (run > total - done) return false;
        memset(lengths + done, symbol == REPEAT ? lengths[done - 1] : 0, run);
        done += run;
    }
    return make_code(&lane->symbol_code, lengths, symbol_count) &&
           make_code(&lane->distance_code, lengths + symbol_count, distance_count);
}

static bool copy_stored_block(struct lane *lane) {
    lane->bit = round_up(lane->bit, 8);
    int64_t size = take_bits(lane, 16);
    int64_t complement = take_bits(lane, 16);
    if (size + complement != UINT16_MAX || size > room_of(lane)) return false;
    if (size > lane->stream->size - lane->bit / 8) return false;
    memcpy(lane->out, lane->stream->data + lane->bit / 8, size);
    lane->out += size;
    lane->bit += 8 * size;
    return true;
}

/* Goes on to the symbols of the next block that has any. Returns false if the stream ends first, well or badly. */
static bool start_block(struct lane *lane) {
    enum { STORED, FIXED, DYNAMIC };
    while (!lane->is_last_block) {
        lane->is_last_block = take_bits(lane, 1);
        int type = take_bits(lane, 2);
        if (type == STORED) {
            if (copy_stored_block(lane)) continue;
            return false;
        }
        bool has_codes = type == FIXED ? make_fixed_codes(lane) : type == DYNAMIC && take_codes(lane);
        if (!has_codes) return false;
        fill_steps(lane);
        fill_distances(lane);
        return true;
    }
    lane->stream->is_decoded = room_of(lane) == 0 && lane->bit <= 8 * lane->stream->size;
    return false;
}

/* ---- Steps ---- */

static bool copy_match(struct lane *lane, int symbol) {
    struct span span = length_span(symbol);
    int64_t length = span.base + take_bits(lane, span.extra_bits);
    symbol = take_symbol(lane, &lane->distance_code);
    if (symbol < 0 || symbol > LAST_DISTANCE) return false;
    span = distance_span(symbol);
    int64_t distance = span.base + take_bits(lane, span.extra_bits);
    if (length > room_of(lane) || distance > lane->out - lane->stream->out) return false;
    for (; length > 0; length--, lane->out++) *lane->out = lane->out[-distance];
    return true;
}

/* For a match that is long or overlaps itself. It may write COPY_BYTES past the end. */
INLINE void copy_repeating(uint8_t *to, uint64_t distance, uint64_t length) {
    const uint8_t *end = to + length;
    /* What has been copied repeats, so twice the distance then serves as well. */
    for (; distance < COPY_BYTES && to < end; distance *= 2) {
        memmove(to, to - distance, COPY_BYTES);
        to += distance;
    }
    for (; to < end; to += COPY_BYTES) memcpy(to, to - distance, COPY_BYTES);
}

/* Takes one symbol, with every check. Returns false if that ends the block or the stream. */
static NOINLINE bool careful_step(struct lane *lane) {
    int symbol = take_symbol(lane, &lane->symbol_code);
    if (symbol == END_OF_BLOCK) {
        lane->has_ended = !start_block(lane);
        return false;
    }
    if (symbol >= 0 && symbol < END_OF_BLOCK && room_of(lane) > 0) *lane->out++ = symbol;
    else lane->has_ended = !(symbol > END_OF_BLOCK && symbol <= LAST_LENGTH && copy_match(lane, symbol));
    return !lane->has_ended;
}

/* How many steps of any kind are sure to stay within the input and the output. */
INLINE int64_t safe_steps(const struct lane *lane) {
    if (lane->out - lane->stream->out < IDLE_DISTANCE) return 0;
    return min_i64((lane->stream->size - lane->bit / 8) / STEP_INPUT, room_of(lane) / STEP_OUTPUT);
}

/* Takes `rounds` steps in each lane, or stops once a block ends. */
INLINE void run_lanes(struct lane *lanes, int count, int64_t rounds) {
    /* Positions in bits from address 0, which saves a register for each lane. */
    uint64_t bit[LANES];
    uint8_t *out[LANES];
    const uint8_t *start[LANES];
    UNROLLED_FOR (int at = 0; at < count; at++) {
        bit[at] = 8 * (uintptr_t)lanes[at].stream->data + lanes[at].bit;
        out[at] = lanes[at].out;
        start[at] = lanes[at].stream->out;
    }
    for (; rounds > 0; rounds--) {
        UNROLLED_FOR (int at = 0; at < count; at++) {
            struct lane *lane = &lanes[at];
            uint64_t bits = bits_at((const uint8_t *)(bit[at] / 8), bit[at] % 8);
            const struct step *step = &lane->steps[low_bits(bits, STEP_BITS)];
            uint64_t step_bits = step->bits;
            bits >>= step_bits;
            const struct distance *entry = &lane->distances[low_bits(bits, DISTANCE_BITS) | step->no_distance];
            uint64_t entry_bits = entry->bits;
            uint64_t distance = entry->base + ((uint64_t)low_bits(bits, entry_bits) >> entry->code_bits);
            uint64_t length = step->length;
            uint8_t *match = out[at] + step->literal_count;
            bool is_within = distance <= (uint64_t)(match - start[at]);
            memcpy(out[at], step->literals, sizeof step->literals);
            if (__builtin_expect(length <= COPY_BYTES && length <= distance && is_within, 1)) {
                memmove(match, match - distance, COPY_BYTES);
            } else if (length <= LONGEST_MATCH && entry->base > 0 && is_within) {
                copy_repeating(match, distance, length);
            } else {
                lane->bit = bit[at] - 8 * (uintptr_t)lane->stream->data;
                lane->out = out[at];
                if (!careful_step(lane)) rounds = 0;
                bit[at] = 8 * (uintptr_t)lane->stream->data + lane->bit;
                out[at] = lane->out;
                continue;
            }
            out[at] = match + length;
            bit[at] += step_bits + entry_bits;
        }
    }
    UNROLLED_FOR (int at = 0; at < count; at++) {
        lanes[at].bit = bit[at] - 8 * (uintptr_t)lanes[at].stream->data;
        lanes[at].out = out[at];
    }
}

static void run_any_lanes(struct lane *lanes, int count, int64_t rounds) {
    if (count == LANES) run_lanes(lanes, LANES, rounds);
    else if (count == 3) run_lanes(lanes, 3, rounds);
    else if (count == 2) run_lanes(lanes, 2, rounds);
    else run_lanes(lanes, 1, rounds);
}

static void start_stream(struct lane *lane, struct tc_stream *stream) {
    lane->stream = stream;
    lane->bit = 0;
    lane->out = stream->out;
    lane->is_last_block = false;
    lane->has_ended = !start_block(lane);
}

void tc_inflate(struct tc_stream *streams, int64_t stream_count) {
    struct lane *lanes = malloc(LANES * sizeof *lanes);
    if (!lanes) return;
    for (int at = 0; at < LANES; at++) {
        lanes[at].has_ended = true;
        for (int index = 1 << DISTANCE_BITS; index < 2 << DISTANCE_BITS; index++) {
            lanes[at].distances[index] = (struct distance){.base = IDLE_DISTANCE};
        }
    }
    int64_t started = 0;
    /* The lanes that are in use come first. Each is brought to where it can take quick steps, or is given up. */
    int count = LANES;
    while (count > 0) {
        int64_t rounds = INT64_MAX;
        for (int at = 0; at < count;) {
            struct lane *lane = &lanes[at];
            if (lane->has_ended && started < stream_count) start_stream(lane, &streams[started++]);
            else if (lane->has_ended) memmove(lane, &lanes[--count], sizeof *lane);
            else if (safe_steps(lane) <= 0) careful_step(lane);
            else rounds = min_i64(rounds, safe_steps(&lanes[at++]));
        }
        if (count > 0) run_any_lanes(lanes, count, rounds);
    }
    free(lanes);
}

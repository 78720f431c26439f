/* Medians of large windows, at a cost that follows a window's face and not its volume (see `struct sliding`).
 *
 * All the elements are sorted once, which gives each a rank of its own. A window is then a set of ranks, held as bits.
 * Sliding it by one step flips the bits of the face that leaves and of the face that enters, and the median is found by
 * counting bits from where it was before. */
#include <limits.h>

#include "distributions/keys.h"
#include "distributions/select.h"
#include "window_exports.h"

enum { WORD_BITS = 64, DIGITS = 1 << CHAR_BIT };

/* ---- Ranking ---- */

struct ranking {
    const char *keys;
    const uint32_t *ranks;  /* of each element */
    const uint32_t *places; /* of the element of each rank */
    int64_t numbers;        /* the NaNs have the ranks from here on */
};

/* A key's bytes lie with the least significant first. */
INLINE uint64_t key_at(const char *keys, int64_t place, int size) {
    uint64_t key = 0;
    memcpy(&key, keys + place * size, size);
    return key;
}

/* Sorts the places by their keys, a byte at a time from the lowest. Returns the list that holds them in the end. */
INLINE uint32_t *sort_places(const char *keys, int size, int64_t count, uint32_t *places, uint32_t *spare) {
    for (int64_t i = 0; i < count; i++) places[i] = i;
    for (int byte = 0; byte < size; byte++) {
        const uint8_t *digits = (const uint8_t *)keys + byte;
        bool is_same_digit = true;
        for (int64_t i = 0; i < count && is_same_digit; i++) is_same_digit = digits[i * size] == digits[0];
        if (is_same_digit) continue;

        uint32_t next[DIGITS] = {0};
        for (int64_t i = 0; i < count; i++) next[digits[i * size]]++;
        uint32_t total = 0;
        for (int digit = 0; digit < DIGITS; digit++) {
            uint32_t with_digit = next[digit];
            next[digit] = total;
            total += with_digit;
        }
        for (int64_t i = 0; i < count; i++) spare[next[digits[(int64_t)places[i] * size]]++] = places[i];
        uint32_t *sorted = spare;
        spare = places;
        places = sorted;
    }
    return places;
}

INLINE struct ranking rank_values(struct family family, struct worker *worker, const struct sliding *job) {
    const int size = family.size;
    struct encoding encoding = encoding_of(family, job->reduction->type);
    char *keys = arena_alloc(worker, job->count * size);
    for (int64_t i = 0; i < job->count; i += VECTOR_BYTES / size)
        store(keys + i * size, load_keys(family, encoding, job->values + i * family.stored_size));

    uint32_t *first = arena_alloc(worker, job->count * sizeof *first);
    uint32_t *second = arena_alloc(worker, job->count * sizeof *second);
    uint32_t *places = sort_places(keys, size, job->count, first, second);
    uint32_t *ranks = places == first ? second : first;
    for (int64_t rank = 0; rank < job->count; rank++) ranks[places[rank]] = rank;

    const uint64_t NAN_KEY = UINT64_MAX >> (WORD_BITS - CHAR_BIT * size);
    int64_t numbers = job->count;
    while (family.is_float && numbers > 0 && key_at(keys, places[numbers - 1], size) == NAN_KEY) numbers--;
    return (struct ranking){.keys = keys, .ranks = ranks, .places = places, .numbers = numbers};
}

/* ---- Sliding ---- */

/* The ranks in one window. */
struct window {
    uint64_t *bits;
    int64_t word;  /* where the latest search ended */
    int64_t below; /* how many bits are set in the words before that */
    int64_t nans;
};

enum change { LEAVES = -1, ENTERS = 1 };

INLINE void flip_face(struct window *window, const struct sliding *job, const struct ranking *ranking, int64_t place,
                      enum change change) {
    const uint32_t *ranks = ranking->ranks + place;
    int64_t below = 0;
    UNROLLED_BY_4_FOR (int64_t i = 0; i < job->face_taps; i++) {
        uint32_t rank = ranks[job->face[i]];
        int64_t word = rank / WORD_BITS;
        window->bits[word] ^= (uint64_t)1 << rank % WORD_BITS;
        below += word < window->word;
    }
    window->below += change * below;
    if (ranking->numbers == job->count) return;
    for (int64_t i = 0; i < job->face_taps; i++) window->nans += ranks[job->face[i]] >= ranking->numbers ? change : 0;
}

/* The rank that has `lower` of the window's ranks below it. */
INLINE int64_t find_rank(struct window *window, int64_t lower) {
    while (window->below > lower) {
        window->word--;
        window->below -= __builtin_popcountll(window->bits[window->word]);
    }
    while (window->below + __builtin_popcountll(window->bits[window->word]) <= lower) {
        window->below += __builtin_popcountll(window->bits[window->word]);
        window->word++;
    }
    uint64_t bits = window->bits[window->word];
    for (int64_t dropped = window->below; dropped < lower; dropped++) bits &= bits - 1;
    return window->word * WORD_BITS + __builtin_ctzll(bits);
}

INLINE void copy_key(char *to, const struct ranking *ranking, int64_t rank, int size) {
    memcpy(to, ranking->keys + (int64_t)ranking->places[rank] * size, size);
}

/* Gives the result at `target` for the window that starts at `place`. */
INLINE void take_median(struct window *window, const struct sliding *job, const struct ranking *ranking,
                        struct order_position position, int64_t place, int64_t target, int size) {
    char *key = job->keys + target * size;
    if (job->fractions) {
        job->fractions[target] = position.fraction;
        copy_key(key, ranking, find_rank(window, position.rank), size);
        if (position.fraction > 0)
            copy_key(job->next + target * size, ranking, find_rank(window, position.rank + 1), size);
    } else if (isnan(position.fraction) || ranking->ranks[place + job->center] >= ranking->numbers) {
        memset(key, UINT8_MAX, size);
    } else {
        copy_key(key, ranking, find_rank(window, position.rank + (position.fraction > 0 ? 1 : 0)), size);
    }
}

INLINE void slide_ranks_of(struct family family, struct worker *worker, const struct sliding job) {
    const struct ranking ranking = rank_values(family, worker, &job);
    int64_t bits_bytes = ceil_div(job.count, WORD_BITS) * sizeof(uint64_t);
    uint64_t *bits = arena_alloc(worker, bits_bytes);
    int64_t taps = job.kernel * job.face_taps;
    double percent = job.reduction->percents[0];
    int64_t nans_of_position = 0;
    struct order_position position = position_of_percentile(job.reduction, percent, taps, 0);
    for (int64_t line = 0; line < job.lines; line++) {
        memset(bits, 0, bits_bytes);
        struct window window = {.bits = bits};
        int64_t start = job.starts[line];
        for (int64_t i = 0; i < job.kernel - 1; i++) flip_face(&window, &job, &ranking, start + i * job.step, ENTERS);
        for (int64_t i = 0; i < job.results; i++) {
            int64_t place = start + i * job.step;
            flip_face(&window, &job, &ranking, place + (job.kernel - 1) * job.step, ENTERS);
            if (window.nans != nans_of_position) {
                nans_of_position = window.nans;
                position = position_of_percentile(job.reduction, percent, taps, window.nans);
            }
            take_median(&window, &job, &ranking, position, place, job.targets[line] + i * job.target_step, family.size);
            flip_face(&window, &job, &ranking, place, LEAVES);
        }
    }
}

void EXPORTED(slide_ranks)(struct worker *worker, const struct sliding *job) {
    CALL_FOR_FAMILY(job->reduction->type, slide_ranks_of, worker, *job);
    if (!job->fractions) decode_keys(job->keys, job->keys, job->lines * job->results, job->reduction->type);
}

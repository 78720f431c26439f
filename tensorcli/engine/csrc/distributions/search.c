/* Selection by sampling, after Floyd and Rivest, in rounds that each read the group once and in any order.
 *
 * The first round takes a sample. Two of the sample's keys, on either side of the percentile, almost surely have the
 * answer between them and few other keys. The second round counts the keys below and at those two, and keeps the keys
 * between, among which the answer is then selected. If the guess missed, or there were too many keys to keep, the
 * counts still narrow the range that holds the answer, and further rounds go on from there.
 *
 * Chance decides only how many rounds it takes. The result comes from exact counts, and so is always the same. Keys
 * equal to the two are counted and not kept, so that no number of equal elements slows the search. */
#include "search.h"

#include "select.h"

/* How many standard deviations of a sample's rank lie between the percentile and each end of a guess. */
static const double MARGIN = 4;
/* The deviation of `sample_size` for a median, and the least to count on. Near an end it understates a guess's width.
 */
static const double LARGEST_DEVIATION = 0.5;
static const double SMALLEST_DEVIATION = 0.2;

enum {
    FEWEST_KEYS = 2048, /* with less room a round would narrow the range too little */
    BATCH = 32768,      /* elements; the keys that it yields stay in the cache until they are kept */
};

/* ---- Planning a round ---- */

/* A sample of s keys leaves about 2 MARGIN deviation / sqrt(s) of a population within its guess, where the deviation is
 * that of whether one key lies below the answer. This is the sample for which those fill most of the capacity, if there
 * is room for one so large. */
static int64_t sample_size(const struct tc_search *search, double population, double deviation) {
    const double FILLED = 0.7;
    double root = 2 * MARGIN * deviation * population / (FILLED * search->capacity);
    return fmax(fmin(root * root, search->capacity / 2), FEWEST_KEYS / 4);
}

/* Has the next round look between two keys, where it should find about `expected` others. */
static void aim(struct tc_search *search, uint64_t first, uint64_t last, double expected) {
    search->step = 1;
    search->first = first;
    search->last = last;
    search->thinning =
        expected <= search->capacity ? 1 : ceil(expected / sample_size(search, expected, LARGEST_DEVIATION));
}

struct tc_search new_search(enum tc_type type, int64_t size, double percent, int64_t max_keys) {
    /* This balances the costs of the sample and of the keys within its guess. */
    double balanced = 2 * MARGIN * cbrt((double)size * size);
    uint64_t top_key = UINT64_MAX >> (64 - 8 * key_size(type));
    struct tc_search search = {
        .size = size,
        .capacity = min_i64(size, max_i64(fmin(balanced, max_keys), FEWEST_KEYS)),
        .percent = percent,
        .rank = -1,
        .high = IS_FLOAT(type) ? top_key - 1 : top_key,
    };
    aim(&search, search.low, search.high, size);
    double deviation = fmax(sqrt(percent * (100 - percent)) / 100, SMALLEST_DEVIATION);
    if (size > search.capacity) search.step = ceil_div(size, sample_size(&search, size, deviation));
    search.thinning = 1;
    return search;
}

/* ---- Tallying ---- */

/* SplitMix64's mixing of a counter, scaled to below `limit`. */
static int64_t random_below(uint64_t *state, int64_t limit) {
    *state += 0x9e3779b97f4a7c15;
    uint64_t bits = (*state ^ (*state >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return ((unsigned __int128)bits * limit) >> 64;
}

INLINE int64_t sample_items_of(char *to, const char *from, int64_t count, int64_t step, uint64_t *state, int size) {
    int64_t taken = 0;
    for (int64_t start = 0; start < count; start += step) {
        int64_t place = start + random_below(state, step);
        if (place >= count) break;
        memcpy(to + taken * size, from + place * size, size);
        taken++;
    }
    return taken;
}

/* Takes one item at random from each `step` items, so that no period in the data can fall in with it. Returns how many.
 * `to` may be `from`. */
static int64_t sample_items(char *to, const char *from, int64_t count, int64_t step, uint64_t *state, int size) {
    switch (size) {
    case 1: return sample_items_of(to, from, count, step, state, 1);
    case 2: return sample_items_of(to, from, count, step, state, 2);
    case 4: return sample_items_of(to, from, count, step, state, 4);
    default: return sample_items_of(to, from, count, step, state, 8);
    }
}

static struct row scratch_row(const char *data, int64_t length, enum tc_type type) {
    return (struct row){.data = data, .end = data + length * SIZE_OF(type) + SLACK, .length = length, .type = type};
}

static int64_t add_to(int64_t *total, int64_t amount) {
    return amount ? __atomic_fetch_add(total, amount, __ATOMIC_RELAXED) : 0;
}

void add_tally(const struct tc_search *search, int key_bytes, struct tally *tally, char *kept,
               const struct tally *other, const char *other_kept) {
    add_to(&tally->below, other->below);
    add_to(&tally->at_first, other->at_first);
    add_to(&tally->between, other->between);
    add_to(&tally->at_last, other->at_last);
    add_to(&tally->nans, other->nans);
    int64_t start = add_to(&tally->kept, other->kept);
    int64_t fitting = min_i64(other->kept, search->capacity - start);
    if (fitting > 0) memcpy(kept + start * key_bytes, other_kept, fitting * key_bytes);
}

/* Leaves the keys to keep in `between`. `within` is working space. */
static struct tally tally_batch(const struct tc_search *search, const struct row *batch, uint64_t *state, char *within,
                                char *between) {
    struct census census = kernels->distributions->gather_keys(within, batch, search->first, search->last);
    struct tally tally = {.below = census.below, .at_first = census.within, .nans = census.nans};
    if (search->first == search->last || census.within == 0) return tally;

    /* The two ends may be neighbours, so the last is gathered apart from the keys between. */
    struct row keys = scratch_row(within, census.within, key_type(batch->type));
    bool has_gap = search->last - search->first > 1;
    struct census inner = kernels->distributions->gather_keys(between, &keys, search->first + 1,
                                                              has_gap ? search->last - 1 : search->last);
    tally.at_first = inner.below;
    tally.between = has_gap ? inner.within : 0;
    tally.at_last = census.within - tally.at_first - tally.between;
    tally.kept = tally.between;
    if (search->thinning > 1) {
        tally.kept = sample_items(within, between, tally.between, search->thinning, state, SIZE_OF(keys.type));
        memcpy(between, within, tally.kept * SIZE_OF(keys.type));
    }
    return tally;
}

void tally_row(struct worker *worker, const struct tc_search *search, const struct row *row, uint64_t seed,
               struct tally *tally, char *kept) {
    int mark = arena_mark(worker);
    int size = SIZE_OF(row->type);
    int key_bytes = key_size(row->type);
    uint64_t state = seed * 0x2545f4914f6cdd1d + search->round;
    struct lanes scratch = alloc_lanes(worker, 2, min_i64(row->length, BATCH), key_bytes);
    char *within = scratch.field[0];
    char *between = scratch.field[1];
    for (int64_t done = 0; done < row->length; done += BATCH * search->step) {
        struct row batch = *row;
        batch.data += done * size;
        batch.length = min_i64(BATCH * search->step, row->length - done);
        struct tally found = {0};
        if (search->step > 1) {
            batch = scratch_row(within, sample_items(within, batch.data, batch.length, search->step, &state, size),
                                row->type);
            found.kept = kernels->distributions->gather_keys(between, &batch, search->low, search->high).within;
        } else {
            found = tally_batch(search, &batch, &state, within, between);
        }
        add_tally(search, key_bytes, tally, kept, &found, between);
    }
    arena_release(worker, mark);
}

/* ---- Ending a round ---- */

/* The keys of a rank and of the next one, if there is that, in a row of keys. */
static void find_neighbours(struct worker *worker, const struct row *keys, int64_t rank, uint64_t found[2]) {
    if (keys->length > LONGEST_ROW_IN_STRIPS) {
        struct tc_search search = new_search(keys->type, keys->length, 100.0 * rank / keys->length, INT64_MAX);
        search.rank = rank;
        search.through = keys->length;
        search.is_found[1] = rank + 1 == keys->length;
        search_row(worker, &(struct tc_reduction){.type = keys->type}, &search, keys);
        memcpy(found, search.keys, sizeof search.keys);
        return;
    }
    int mark = arena_mark(worker);
    int size = SIZE_OF(keys->type);
    struct piece piece = {.slabs = 1, .depth = keys->length, .width = 1};
    piece.x = (struct operand){.data = keys->data, .end = keys->end, .depth_stride = size, .type = keys->type};
    struct strips strips;
    struct lookahead nothing_ahead = {0};
    kernels->distributions->make_strips(worker, &piece, &strips, &nothing_ahead);
    /* A row has a single rank and a single result, and a narrow key fills the first bytes of a wide one. */
    uint16_t ranks = rank;
    found[0] = 0;
    found[1] = 0;
    kernels->distributions->select_keys(worker, &strips, &ranks, &found[0], &found[1], &nothing_ahead);
    arena_release(worker, mark);
}

static uint64_t key_of_rank(struct worker *worker, const struct row *keys, int64_t rank) {
    uint64_t found[2];
    find_neighbours(worker, keys, rank, found);
    return found[0];
}

/* From a sample of the `population` keys in the known range. The answer lies `share` of the way through those. */
static void guess(struct worker *worker, struct tc_search *search, const struct row *sample, double share,
                  int64_t population) {
    int64_t size = sample->length;
    double reach = MARGIN * (sqrt(size * share * (1 - share)) + 1);
    int64_t lower = max_i64(floor(size * share - reach), -1);
    int64_t upper = min_i64(ceil(size * share + reach), size);
    uint64_t first = lower < 0 ? search->low : key_of_rank(worker, sample, lower);
    uint64_t last = upper == size ? search->high : key_of_rank(worker, sample, upper);
    aim(search, first, last, (double)population * (upper - lower) / (size + 1));
}

/* If the rank is from `start` up to `end`, its key is the one given. */
static void settle(struct tc_search *search, int64_t start, int64_t end, uint64_t key) {
    for (int i = 0; i < 2; i++) {
        if (search->rank + i < start || search->rank + i >= end) continue;
        search->keys[i] = key;
        search->is_found[i] = true;
    }
}

static void narrow(struct tc_search *search, uint64_t low, uint64_t high, int64_t before, int64_t through) {
    search->low = low;
    search->high = high;
    search->before = before;
    search->through = through;
    aim(search, low, high, through - before);
}

void end_round(struct worker *worker, const struct tc_reduction *reduction, struct tc_search *search,
               const struct tally *tally, const char *kept) {
    if (is_over(search)) return;
    search->round++;
    struct row keys = {
        .data = kept, .length = min_i64(tally->kept, search->capacity), .type = key_type(reduction->type)};
    keys.end = kept + keys.length * SIZE_OF(keys.type);
    if (search->step > 1) {
        guess(worker, search, &keys, search->percent / 100, search->size);
        return;
    }
    if (search->rank < 0) {
        struct order_position position = position_of_percentile(reduction, search->percent, search->size, tally->nans);
        search->rank = position.rank;
        search->fraction = position.fraction;
        search->through = search->size - tally->nans;
        search->is_found[0] = isnan(position.fraction);
        search->is_found[1] = !(position.fraction > 0);
    }

    int64_t start = tally->below + tally->at_first;
    int64_t end = start + tally->between;
    settle(search, tally->below, start, search->first);
    settle(search, end, end + tally->at_last, search->last);
    if (is_over(search)) return;

    /* An end of the guess is either some element's key or an end of the known range. So two ranks that are both still
     * sought are not on different sides of it. */
    int64_t rank = search->rank + (search->is_found[0] ? 1 : 0);
    if (rank < start) {
        narrow(search, search->low, search->first - 1, search->before, tally->below);
    } else if (rank >= end) {
        narrow(search, search->last + 1, search->high, end + tally->at_last, search->through);
    } else if (keys.length < tally->between) {
        narrow(search, search->first + 1, search->last - 1, start, end);
        guess(worker, search, &keys, (double)(rank - start) / tally->between, tally->between);
    } else {
        uint64_t found[2];
        find_neighbours(worker, &keys, rank - start, found);
        settle(search, rank, rank + 1, found[0]);
        settle(search, rank + 1, min_i64(rank + 2, end), found[1]);
    }
}

void search_row(struct worker *worker, const struct tc_reduction *reduction, struct tc_search *search,
                const struct row *row) {
    int mark = arena_mark(worker);
    char *kept = arena_alloc(worker, search->capacity * key_size(row->type));
    while (!is_over(search)) {
        struct tally tally = {0};
        tally_row(worker, search, row, 0, &tally, kept);
        end_round(worker, reduction, search, &tally, kept);
    }
    arena_release(worker, mark);
}

void write_searches(struct worker *worker, const struct tc_reduction *reduction, int op,
                    const struct tc_search *searches, int64_t stride, int64_t count, void *results) {
    int mark = arena_mark(worker);
    int size = key_size(reduction->type);
    struct lanes fields = alloc_lanes(worker, 3, count, sizeof(double));
    char *keys = fields.field[0];
    char *next = fields.field[1];
    double *fractions = fields.field[2];
    bool has_fractions = false;
    for (int64_t i = 0; i < count; i++) {
        const struct tc_search *search = &searches[i * stride];
        memcpy(keys + i * size, &search->keys[0], size);
        memcpy(next + i * size, &search->keys[1], size);
        fractions[i] = search->fraction;
        has_fractions |= search->fraction != 0;
    }
    write_percentiles(worker, reduction, op, keys, next, has_fractions ? fractions : NULL, count, results);
    arena_release(worker, mark);
}

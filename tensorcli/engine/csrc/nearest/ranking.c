/* Each query's rows are a sorted list, into which others are merged many at a time. Ties between scores are broken by
 * index, so the rows that end up in a list do not depend on the order in which they were offered. */
#include "ranking.h"

#include "arrays/copy.h"

_Static_assert(sizeof(struct entry) == TC_RANKED_ROW_BYTES, "an accumulator is an array of entries");

static double score_of(uint64_t key) {
    if (key <= NAN_KEY) return NAN;
    uint64_t bits = key < KEY_OF_ZERO ? KEY_OF_ZERO - key : key - KEY_OF_ZERO;
    double size;
    memcpy(&size, &bits, sizeof size);
    return key < KEY_OF_ZERO ? -size : size;
}

/* This uses | and & to avoid branches, because the processor cannot predict these comparisons. */
static bool is_better(struct entry a, struct entry b) {
    return (a.key > b.key) | ((a.key == b.key) & (a.index < b.index));
}

/* ---- Sorting. Every step keeps equal keys in their order, which is that of their indices. ---- */

enum {
    FEW_ENTRIES = 16, /* up to this many are sorted by insertion */
    MAX_BUCKET_BITS = 11,
};

static void insertion_sort(struct entry *entries, int64_t count) {
    for (int64_t next = 1; next < count; next++) {
        struct entry moved = entries[next];
        int64_t hole = next;
        for (; hole > 0 && entries[hole - 1].key < moved.key; hole--) entries[hole] = entries[hole - 1];
        entries[hole] = moved;
    }
}

static int bit_length(uint64_t value) { return 64 - __builtin_clzll(value); }

/* Deals the entries into buckets of equal ranges of keys, and any large bucket into smaller ones again. The recursion
 * is shallow, because each level takes at least five bits off the range. */
static void sort_roughly(struct entry *entries, struct entry *spare, int64_t count) {
    uint64_t low = UINT64_MAX;
    uint64_t high = 0;
    for (int64_t i = 0; i < count; i++) {
        low = entries[i].key < low ? entries[i].key : low;
        high = entries[i].key > high ? entries[i].key : high;
    }
    if (low == high) return;
    int bucket_bits = min_i64(bit_length(count) + 1, MAX_BUCKET_BITS);
    int shift = max_i64(bit_length(high - low) - bucket_bits, 0);
    int64_t buckets = ((high - low) >> shift) + 1;

    /* In turn, this holds each bucket's size, its start and its end. */
    int64_t places[buckets];
    memset(places, 0, sizeof places);
    for (int64_t i = 0; i < count; i++) places[(high - entries[i].key) >> shift]++;
    int64_t start = 0;
    for (int64_t bucket = 0; bucket < buckets; bucket++) {
        int64_t size = places[bucket];
        places[bucket] = start;
        start += size;
    }
    for (int64_t i = 0; i < count; i++) spare[places[(high - entries[i].key) >> shift]++] = entries[i];
    memcpy(entries, spare, count * sizeof *entries);

    start = 0;
    for (int64_t bucket = 0; bucket < buckets; bucket++) {
        int64_t size = places[bucket] - start;
        if (size > FEW_ENTRIES) sort_roughly(entries + start, spare, size);
        start += size;
    }
}

void sort_entries(struct entry *entries, struct entry *spare, int64_t count) {
    if (count > FEW_ENTRIES) sort_roughly(entries, spare, count);
    insertion_sort(entries, count);
}

/* ---- Merging ---- */

void offer_entries(const struct ranking *ranking, int64_t query, const struct entry *entries, int64_t count) {
    struct entry *list = ranking->entries + query * ranking->k;
    if (list[0].key == NO_ROW_KEY) {
        memcpy(list, entries, min_i64(count, ranking->k) * sizeof *list);
        return;
    }
    /* Each entry that is taken pushes one off the end of the list. */
    int64_t taken = 0;
    while (taken < min_i64(count, ranking->k) && is_better(entries[taken], list[ranking->k - 1 - taken])) taken++;
    /* Merging from the worst overwrites only what has been moved or dropped. */
    int64_t kept = ranking->k - taken;
    while (taken > 0 && kept > 0) {
        bool is_kept_worse = is_better(entries[taken - 1], list[kept - 1]);
        list[kept + taken - 1] = *(is_kept_worse ? &list[kept - 1] : &entries[taken - 1]);
        kept -= is_kept_worse ? 1 : 0;
        taken -= is_kept_worse ? 0 : 1;
    }
    memcpy(list, entries, taken * sizeof *list);
}

double score_to_reach(const struct ranking *ranking, int64_t query) {
    uint64_t worst = ranking->entries[(query + 1) * ranking->k - 1].key;
    return worst > NAN_KEY ? score_of(worst) : -INFINITY;
}

void combine_rankings(const struct ranking *ranking, const struct entry *other) {
    if (ranking->k == 0) return;
    for (int64_t query = 0; query < ranking->queries; query++) {
        offer_entries(ranking, query, other + query * ranking->k, ranking->k);
    }
}

/* ---- Results ---- */

enum { INDICES, SCORES };
enum { WRITTEN_PER_TASK = 1 << 14 };

struct writing {
    const struct ranking *ranking;
    const struct tc_call *call;
};

static void write_task(const void *job, int64_t task, struct worker *worker) {
    const struct writing *writing = job;
    const struct tc_array *results = results_of(writing->call);
    int64_t first = task * WRITTEN_PER_TASK;
    int64_t count = min_i64(WRITTEN_PER_TASK, writing->ranking->queries * writing->ranking->k - first);
    const struct entry *entries = writing->ranking->entries + first;
    bool is_negated = writing->call->ranking->metric == TC_METRIC_L2;
    double *scores = arena_alloc(worker, count * sizeof *scores);
    for (int64_t i = 0; i < count; i++) {
        memcpy(address(&results[INDICES], (first + i) * sizeof(int64_t)), &entries[i].index, sizeof(int64_t));
        scores[i] = is_negated ? fabs(score_of(entries[i].key)) : score_of(entries[i].key);
    }
    enum tc_type type = results[SCORES].type;
    void *to = address(&results[SCORES], first * SIZE_OF(type));
    bool fits = convert(to, type, scores, TC_F64, count, writing->call->refuse_overflow);
    if (!fits) fail_task(worker, TC_OVERFLOW + SCORES);
}

int write_ranking(const struct ranking *ranking, const struct tc_call *call, int threads) {
    struct writing writing = {.ranking = ranking, .call = call};
    return run_tasks(write_task, &writing, ceil_div(ranking->queries * ranking->k, WRITTEN_PER_TASK), threads);
}

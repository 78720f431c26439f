/* Rounds of the searches for percentiles (see search.c), over the blocks of a tile.
 *
 * A round's accumulator has a tally for each search, and then the keys that they keep. Tasks add to it directly, so
 * the order of those keys depends on the threads. No result does. */
#include "distributions.h"

#include "arrays/copy.h"
#include "reduce/accumulators.h"
#include "reduce/segments.h"
#include "rows.h"
#include "search.h"

/* ---- What Python asks ---- */

int64_t tc_search_bytes(const struct tc_reduction *reduction, int64_t size, int64_t max_keys) {
    /* The states before a round and after it are in memory together. */
    int64_t fixed = 2 * sizeof(struct tc_search) + sizeof(struct tally);
    return fixed + new_search(reduction->type, size, 0, max_keys).capacity * key_size(reduction->type);
}

static int64_t accumulator_bytes(const struct tc_reduction *reduction, const struct tc_search *states, int64_t count) {
    int64_t keys = count ? states[count - 1].offset + states[count - 1].capacity : 0;
    return count * sizeof(struct tally) + keys * key_size(reduction->type);
}

int64_t tc_start_searches(struct tc_search *states, const struct tc_reduction *reduction,
                          const struct tc_labels *labels, int64_t groups, int64_t max_keys) {
    int64_t count = 0;
    int64_t offset = 0;
    for (int64_t label = 0; label < label_count(labels); label++) {
        int64_t size = labels ? labels->sizes[label] : reduction->group_size;
        struct tc_search *of_label = states + count;
        for (int op = 0; op < reduction->op_count && groups > 0; op++) {
            if (!is_percentile(reduction, op)) continue;
            states[count] = new_search(reduction->type, size, reduction->percents[op], max_keys);
            count++;
        }
        repeat_item(of_label, (states + count - of_label) * sizeof *states, groups);
        count = (label + 1) * groups * percentile_count(reduction);
    }
    for (int64_t i = 0; i < count; i++) {
        states[i].offset = offset;
        offset += states[i].capacity;
    }
    return accumulator_bytes(reduction, states, count);
}

bool tc_searches_are_over(const struct tc_searches *searches) {
    for (int64_t i = 0; i < searches->count; i++) {
        if (!is_over(&searches->states[i])) return false;
    }
    return true;
}

/* ---- A round ---- */

struct round {
    const struct tc_call *call;
    struct tc_searches searches;
    int percentiles; /* of each group */
    struct tally *tallies;
    /* While a block is tallied. */
    const struct block *block;
    struct row_tasks tasks;
    /* While the round is ended. */
    struct tc_search *next_states;
    int64_t searches_per_task;
};

static char *kept_keys(const struct round *round, const struct tally *tallies, int64_t number) {
    char *keys = (char *)(tallies + round->searches.count);
    return keys + round->searches.states[number].offset * key_size(round->call->reduction->type);
}

static void tally_segment(struct worker *worker, const struct round *round, const struct piece *piece,
                          int64_t first_group, uint64_t seed) {
    for (int64_t slab = 0; slab < piece->slabs; slab++) {
        struct row row = row_of(piece, slab);
        for (int percentile = 0; percentile < round->percentiles; percentile++) {
            int64_t number = (first_group + slab) * round->percentiles + percentile;
            const struct tc_search *search = &round->searches.states[number];
            if (is_over(search)) continue;
            tally_row(worker, search, &row, seed, &round->tallies[number], kept_keys(round, round->tallies, number));
        }
    }
}

static void tally_task(const void *data, int64_t number, struct worker *worker) {
    const struct round *round = data;
    const struct block *block = round->block;
    struct row_task task;
    locate_row_task(block, &round->tasks, number, &task);
    struct sorter sorter = new_sorter(worker, block);
    int mark = arena_mark(worker);
    for (int64_t cell = task.first_cell; cell < task.end_cell; cell++) {
        struct placed_piece placed;
        make_piece(worker, block, &task.groups, cell, &placed);
        struct segments segments = find_segments(worker, &sorter, &placed, MAY_REPEAT_LABELS);
        for (int64_t i = 0; i < segments.count; i++) {
            struct segment segment = segments.list[i];
            struct piece part = part_of_depth(&segments.piece, segment.start, segment.length);
            uint64_t seed = round->call->first_index + cell * placed.piece.depth + segment.start;
            tally_segment(worker, round, &part, segment.label * block->groups + task.groups.first, seed);
        }
        arena_release(worker, mark);
    }
}

static void ending_task(const void *data, int64_t task, struct worker *worker) {
    const struct round *round = data;
    int64_t first = task * round->searches_per_task;
    for (int64_t i = first; i < min_i64(first + round->searches_per_task, round->searches.count); i++) {
        struct tc_search search = round->searches.states[i];
        end_round(worker, round->call->reduction, &search, &round->tallies[i], kept_keys(round, round->tallies, i));
        round->next_states[i] = search;
    }
}

/* Writes the next states to the call's result. From then on, those are the round's own. */
static int end_searches_round(struct round *round, int threads) {
    enum { WANTED_TASKS = 256 };
    round->next_states = (struct tc_search *)results_of(round->call)->data;
    round->searches_per_task = max_i64(1, round->searches.count / WANTED_TASKS);
    int status = run_tasks(ending_task, round, ceil_div(round->searches.count, round->searches_per_task), threads);
    round->searches.states = round->next_states;
    return status;
}

static void clear_tallies(const struct round *round) {
    memset(round->tallies, 0, round->searches.count * sizeof *round->tallies);
}

static void add_tallies(const struct round *round, const struct tally *others) {
    int key_bytes = key_size(round->call->reduction->type);
    for (int64_t i = 0; i < round->searches.count; i++) {
        char *kept = kept_keys(round, round->tallies, i);
        add_tally(&round->searches.states[i], key_bytes, &round->tallies[i], kept, &others[i],
                  kept_keys(round, others, i));
    }
}

/* A call with results has no accumulator, and the round then gets memory of its own, which the caller frees. */
static bool start_round(struct round *round, const struct tc_call *call, void *accumulator) {
    const struct tc_searches *searches = call->searches;
    *round = (struct round){.call = call, .searches = *searches, .percentiles = percentile_count(call->reduction)};
    round->tallies = accumulator;
    if (!accumulator)
        round->tallies = malloc(accumulator_bytes(call->reduction, searches->states, searches->count) + 1);
    return round->tallies != NULL;
}

/* ---- Actions ---- */

int run_tally(const struct tc_call *call, const void *earlier, void *accumulator, int threads) {
    /* The last block goes on in the memory of those before it, which is not needed afterwards and may be large. */
    void *given = accumulator ? accumulator : (void *)earlier;
    struct round round;
    if (!start_round(&round, call, given)) return TC_OUT_OF_MEMORY;
    struct block block;
    set_up_block(&block, call, NULL);
    round.block = &block;
    if (block.depth > 0 && block.groups > 0) round.tasks = cut_into_rows(&block, MAX_GROUPS, 1);

    /* A tile's only block is at hand for as many rounds as it takes. */
    int status;
    do {
        if (!earlier) clear_tallies(&round);
        status = run_tasks(tally_task, &round, round.tasks.count, threads);
        if (status == TC_OK && !accumulator) status = end_searches_round(&round, threads);
    } while (status == TC_OK && !given && !tc_searches_are_over(&round.searches));
    if (!given) free(round.tallies);
    return status;
}

int run_combine_tallies(const struct tc_call *call, void *accumulator, int threads) {
    struct round round;
    if (!start_round(&round, call, accumulator)) return TC_OUT_OF_MEMORY;
    clear_tallies(&round);
    for (int i = 0; i < call->input_count; i++) add_tallies(&round, (const struct tally *)call->arrays[i].data);
    if (accumulator) return TC_OK;
    int status = end_searches_round(&round, threads);
    free(round.tallies);
    return status;
}

static void writing_task(const void *data, int64_t task, struct worker *worker) {
    const struct tc_call *call = data;
    const struct tc_reduction *reduction = call->reduction;
    int percentiles = percentile_count(reduction);
    int64_t first = task * MAX_GROUPS;
    int64_t count = min_i64(MAX_GROUPS, call->groups - first);
    const struct tc_search *searches = call->searches->states + first * percentiles;
    for (int op = 0; op < reduction->op_count; op++) {
        if (!is_percentile(reduction, op)) continue;
        char *results = results_of(call)[op].data + first * SIZE_OF(reduction->result_types[op]);
        write_searches(worker, reduction, op, searches, percentiles, count, results);
        searches++;
    }
}

int run_end_searches(const struct tc_call *call, int threads) {
    return run_tasks(writing_task, call, ceil_div(call->groups, MAX_GROUPS), threads);
}

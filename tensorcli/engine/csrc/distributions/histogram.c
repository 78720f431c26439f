/* Counts each group's elements into bins. A task counts into small tables of its own, and adds those to the totals at
 * its end. Integer sums do not depend on their order, so neither do the results. */
#include "distributions.h"

#include <float.h>

#include "arrays/copy.h"
#include "kernels/distribution_kernels.h"
#include "distributions_api.h"
#include "rows.h"

enum {
    BATCH = 256,
    /* Equal neighbours would each wait for the increment before, so they go to different copies of a table. */
    COPIES = 4,
    TABLES_BYTES = 256 * KIB,  /* of a task, unless one table is larger */
    ELEMENTS_PER_COUNTER = 16, /* these repay clearing a table and adding it up */
};

struct counting_job {
    const struct block *block;
    struct row_tasks tasks;
    struct binning binning;
    /* Short integers are counted by their bits, which takes no arithmetic. This has the slot of each value; NULL if the
     * tables are by slot. */
    int32_t *slots_of_values;
    int64_t counters; /* in a table */
    int copies;       /* 1 or COPIES */
    int64_t *totals;
};

/* ---- Counting ---- */

#define DEFINE_INCREMENT(name, index_type)                                                                             \
    static void name(uint32_t *restrict tables, int64_t pitch, const void *restrict data, int64_t count) {             \
        typedef index_type unaligned_index __attribute__((aligned(1), may_alias));                                     \
        const unaligned_index *indices = data;                                                                         \
        int64_t i = 0;                                                                                                 \
        for (; i + COPIES <= count; i += COPIES) {                                                                     \
            UNROLLED_FOR (int copy = 0; copy < COPIES; copy++) (tables + copy * pitch)[indices[i + copy]]++;           \
        }                                                                                                              \
        for (; i < count; i++) tables[indices[i]]++;                                                                   \
    }
DEFINE_INCREMENT(increment_by_bytes, uint8_t)
DEFINE_INCREMENT(increment_by_shorts, uint16_t)
DEFINE_INCREMENT(increment_by_slots, uint32_t)

/* For at most BATCH values. `slots` has room for that many. */
static void find_slots(const struct binning *binning, int32_t *slots, const void *values, enum tc_type type,
                       int64_t count) {
    _Alignas(WIDEST_VECTOR) char converted[BATCH * sizeof(double) + WIDEST_VECTOR];
    if (type != binning->type || count < BATCH) {
        convert(converted, binning->type, values, type, count, ALLOW_OVERFLOW);
        memset(converted + count * SIZE_OF(binning->type), 0, WIDEST_VECTOR);
        values = converted;
    }
    kernels->distributions->find_slots(slots, values, count, binning);
}

static void count_row(const struct counting_job *job, const struct row *row, uint32_t *tables) {
    enum { AHEAD_BYTES = 4 * KIB };
    int64_t size = SIZE_OF(row->type);
    int64_t pitch = job->copies > 1 ? job->counters : 0;
    if (job->slots_of_values) {
        if (size == 1) increment_by_bytes(tables, pitch, row->data, row->length);
        else increment_by_shorts(tables, pitch, row->data, row->length);
        return;
    }
    _Alignas(WIDEST_VECTOR) int32_t slots[BATCH];
    for (int64_t done = 0; done < row->length; done += BATCH) {
        int64_t count = min_i64(BATCH, row->length - done);
        const char *batch = row->data + done * size;
        for (int64_t line = 0; line < count * size; line += WIDEST_VECTOR) {
            __builtin_prefetch((const void *)((uintptr_t)batch + AHEAD_BYTES + line));
        }
        find_slots(&job->binning, slots, batch, row->type, count);
        increment_by_slots(tables, pitch, slots, count);
    }
}

static void add_tables(const struct counting_job *job, const uint32_t *tables, int64_t *totals) {
    for (int64_t counter = 0; counter < job->counters; counter++) {
        int64_t count = 0;
        for (int copy = 0; copy < job->copies; copy++) count += tables[copy * job->counters + counter];
        int64_t bin = (job->slots_of_values ? job->slots_of_values[counter] : counter) - 1;
        if (count == 0 || bin < 0 || bin >= job->binning.bins) continue;
        if (job->tasks.splits > 1) __atomic_fetch_add(&totals[bin], count, __ATOMIC_RELAXED);
        else totals[bin] += count;
    }
}

static void counting_task(const void *data, int64_t number, struct worker *worker) {
    const struct counting_job *job = data;
    struct row_task task;
    locate_row_task(job->block, &job->tasks, number, &task);
    int64_t per_group = job->copies * job->counters;
    int64_t bytes = task.groups.count * per_group * sizeof(uint32_t);
    uint32_t *tables = memset(arena_alloc(worker, bytes), 0, bytes);
    int mark = arena_mark(worker);
    for (int64_t cell = task.first_cell; cell < task.end_cell; cell++) {
        struct placed_piece placed;
        make_piece(worker, job->block, &task.groups, cell, &placed);
        for (int64_t group = 0; group < task.groups.count; group++) {
            struct row row = row_of(&placed.piece, group);
            count_row(job, &row, tables + group * per_group);
        }
        arena_release(worker, mark);
    }
    for (int64_t group = 0; group < task.groups.count; group++) {
        add_tables(job, tables + group * per_group, job->totals + (task.groups.first + group) * job->binning.bins);
    }
}

/* ---- Setting up ---- */

/* Rounding the float64 result of one operation on float32 values gives what float32 arithmetic does. */
static double rounded(double value, enum tc_type type) { return type == TC_F32 ? (float)value : value; }

bool tc_space_edges(double *edges, int64_t bins, double low, double high, enum tc_type arithmetic, enum tc_type type) {
    if (isinf(rounded(high - low, arithmetic))) arithmetic = TC_F64;
    double step = rounded(rounded(high - low, arithmetic) / bins, arithmetic);
    bool rises = true;
    for (int64_t i = 0; i <= bins; i++) {
        edges[i] = rounded(i < bins ? low + rounded(i * step, arithmetic) : high, type);
        rises &= i == 0 || edges[i] > edges[i - 1];
    }
    return rises;
}

/* The estimate never falls as a value rises, so it is nowhere further from the truth than at the edges. A NaN among the
 * errors means that the type's range is not enough. */
static double doubt_of(const struct binning *binning) {
    double doubt = 0;
    for (int64_t slot = 1; slot <= binning->bins + 1; slot++) {
        double edge = fmin(binning->starts[slot], DBL_MAX);
        double estimate = binning->type == TC_F32
                              ? ESTIMATED_SLOT((float)edge, (float)binning->low, (float)binning->scale)
                              : ESTIMATED_SLOT(edge, binning->low, binning->scale);
        doubt = isnan(estimate) ? INFINITY : fmax(doubt, fabs(estimate - slot));
    }
    return doubt;
}

/* `starts` has room for three more than the bins. */
static struct binning binning_of(const struct tc_bins *bins, enum tc_type type, double *starts) {
    /* With more doubt than this, float32 would leave too many values to be looked up one by one. */
    const double SMALL_DOUBT = 1.0 / 512;
    int64_t count = bins->count;
    starts[0] = -INFINITY;
    memcpy(starts + 1, bins->edges, count * sizeof *starts);
    starts[count + 1] = nextafter(bins->edges[count], INFINITY);
    starts[count + 2] = NAN;
    struct binning binning = {.bins = count, .starts = starts, .type = TC_F32, .low = bins->edges[0]};
    binning.scale = fmin(count / (bins->edges[count] - bins->edges[0]), DBL_MAX);
    binning.doubt = doubt_of(&binning);
    if (binning.doubt <= SMALL_DOUBT && (IS_SHORT_FLOAT(type) || SIZE_OF(type) <= 2)) return binning;
    binning.type = TC_F64;
    binning.doubt = doubt_of(&binning);
    return binning;
}

/* Returns NULL if there is no memory. */
static int32_t *slots_of_all_values(const struct binning *binning, enum tc_type type, int64_t count) {
    int32_t *slots = malloc(count * sizeof *slots);
    for (int64_t first = 0; slots && first < count; first += UINT8_MAX + 1) {
        uint16_t bits[UINT8_MAX + 1];
        for (int i = 0; i <= UINT8_MAX; i++) {
            if (SIZE_OF(type) == 1) ((uint8_t *)bits)[i] = i;
            else bits[i] = first + i;
        }
        find_slots(binning, slots + first, bits, type, UINT8_MAX + 1);
    }
    return slots;
}

static int count_block(struct counting_job *job, struct block *block, int threads) {
    enum tc_type type = block->type[X];
    int64_t values = SIZE_OF(type) <= 2 ? 1 << (8 * SIZE_OF(type)) : INT32_MAX;
    job->counters = job->binning.bins + 2;
    if (SIZE_OF(type) <= 2 && block->depth >= values * ELEMENTS_PER_COUNTER) {
        job->slots_of_values = slots_of_all_values(&job->binning, type, values);
        if (!job->slots_of_values) return TC_OUT_OF_MEMORY;
        job->counters = values;
    }
    int64_t table_bytes = job->counters * sizeof(uint32_t);
    bool repays_copies = block->depth >= COPIES * job->counters * ELEMENTS_PER_COUNTER;
    job->copies = repays_copies && COPIES * table_bytes <= TABLES_BYTES ? COPIES : 1;
    int64_t max_groups = max_i64(TABLES_BYTES / (job->copies * table_bytes), 1);
    job->tasks = cut_into_rows(block, max_groups, job->copies * job->counters * ELEMENTS_PER_COUNTER);
    int status = run_tasks(counting_task, job, job->tasks.count, threads);
    free(job->slots_of_values);
    return status;
}

/* ---- Actions ---- */

static int64_t *totals_of(const struct tc_call *call, void *accumulator) {
    return accumulator ? accumulator : (int64_t *)results_of(call)->data;
}

int run_count_bins(const struct tc_call *call, const void *earlier, void *accumulator, int threads) {
    struct block block;
    set_up_block(&block, call, NULL);
    struct counting_job job = {.block = &block, .totals = totals_of(call, accumulator)};
    int64_t bytes = block.groups * call->bins->count * sizeof *job.totals;
    if (!earlier) memset(job.totals, 0, bytes);
    else if (earlier != job.totals) memcpy(job.totals, earlier, bytes);
    if (block.depth == 0 || block.groups == 0) return TC_OK;

    double *starts = malloc((call->bins->count + 3) * sizeof *starts);
    if (!starts) return TC_OUT_OF_MEMORY;
    job.binning = binning_of(call->bins, block.type[X], starts);
    int status = count_block(&job, &block, threads);
    free(starts);
    return status;
}

int run_combine_counts(const struct tc_call *call, void *accumulator) {
    int64_t *totals = totals_of(call, accumulator);
    int64_t count = call->groups * call->bins->count;
    memset(totals, 0, count * sizeof *totals);
    for (int input = 0; input < call->input_count; input++) {
        const int64_t *counts = (const int64_t *)call->arrays[input].data;
        for (int64_t i = 0; i < count; i++) totals[i] += counts[i];
    }
    return TC_OK;
}

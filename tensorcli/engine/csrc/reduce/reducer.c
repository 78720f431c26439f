/* Picks the statistics that a reduction's ops need, from their rows in tables/ops.h, and lays out accumulators for
 * them. Measuring, combining and finalizing are then loops that call each statistic's or op's kernel. */
#include "reducer.h"

#include "arrays/copy.h"
#include "kernels/kernels.h"

/* ---- Choosing statistics ---- */

static bool is_64_bits(enum tc_type type) { return SIZE_OF(type) == sizeof(int64_t); }

static bool can_be_missing(const struct tc_reduction *reduction) {
    return IS_FLOAT(reduction->type) || (reduction->has_missing_marker && is_64_bits(reduction->type));
}

/* The cheapest kind of statistic that is exact, or accurate enough, for the reduction's type and size of group. */
static enum statistic_kind choose_kind(const struct tc_reduction *reduction, enum accumulation accumulation) {
    enum tc_type type = reduction->type;
    /* A fold's lanes hold the sum of one piece. If a whole group is no longer than that, they hold its sum too. */
    bool fits_in_lanes = reduction->group_size <= MAX_DEPTH;
    enum statistic_kind integer_sum = fits_in_lanes ? STATISTIC_PLAIN : STATISTIC_WIDE_INTEGER;
    enum statistic_kind float_sum = IS_SHORT_FLOAT(type) ? STATISTIC_PLAIN : STATISTIC_PRECISE;
    switch (accumulation) {
    case AS_FOLDED: return STATISTIC_PLAIN;
    case AS_SUM:
        if (IS_FLOAT(type)) return float_sum;
        return is_64_bits(type) ? STATISTIC_WIDE_INTEGER : integer_sum;
    case AS_SUM_OF_PRODUCTS: return SIZE_OF(type) < (int)sizeof(int32_t) && fits_in_lanes ? STATISTIC_PLAIN : float_sum;
    case AS_COUNT: return integer_sum;
    case AS_PRODUCT: return STATISTIC_PRODUCT;
    case AS_MOMENTS: return STATISTIC_MOMENTS;
    case AS_COMOMENTS: return STATISTIC_COMOMENT;
    case AS_WEIGHTED_SUMS: return STATISTIC_WEIGHTED_SUMS;
    case AS_WEIGHTED_MOMENTS: return STATISTIC_WEIGHTED_MOMENTS;
    case AS_EXPONENTIALS: return STATISTIC_EXPONENTIALS;
    case AS_EXTREME_INDEX: return STATISTIC_EXTREME_INDEX;
    case AS_SELECTION: break;
    }
    abort();
}

/* What a statistic costs: its fields in the accumulator, and its passes over each piece. */
struct cost {
    int fields;
    int passes;
};

static struct cost cost_of(enum statistic_kind kind, enum fold_name fold, enum tc_type type) {
    enum { WIDE_INTEGER_HALVES = 2 };
    switch (kind) {
    case STATISTIC_PLAIN: return (struct cost){.fields = find_fold(type, fold)->lanes->fields, .passes = 1};
    case STATISTIC_WIDE_INTEGER: return (struct cost){.fields = WIDE_INTEGER_HALVES, .passes = 1};
    case STATISTIC_PRECISE:
        return (struct cost){.fields = fold == FOLD_PAIR ? PAIR_FIELDS : PRECISE_FIELDS, .passes = 1};
    case STATISTIC_PRODUCT:
        return (struct cost){.fields = IS_FLOAT(type) ? PRODUCT_EXPONENT + 1 : PRODUCT_WRAPPED + 1, .passes = 1};
    case STATISTIC_MOMENTS: return (struct cost){.fields = MOMENTS_FIELDS, .passes = 1};
    case STATISTIC_COMOMENT: return (struct cost){.fields = COMOMENT_FIELDS, .passes = 1};
    case STATISTIC_OPERAND_MOMENTS: return (struct cost){.fields = MOMENTS_FIELDS, .passes = 0};
    case STATISTIC_WEIGHTED_SUMS: return (struct cost){.fields = WEIGHTED_FIELDS, .passes = 1};
    case STATISTIC_WEIGHTED_MOMENTS: return (struct cost){.fields = MOMENTS_FIELDS, .passes = 2};
    case STATISTIC_EXPONENTIALS: return (struct cost){.fields = EXPONENTIALS_FIELDS, .passes = 2};
    case STATISTIC_EXTREME_INDEX: return (struct cost){.fields = EXTREME_FIELDS, .passes = 2};
    }
    abort();
}

/* Returns the new statistic's place in the reducer. */
static int add_statistic(struct reducer *reducer, enum subject subject, enum fold_name fold, enum statistic_kind kind) {
    enum tc_type type = reducer->reduction->type;
    struct cost cost = cost_of(kind, fold, type);
    int lane_size = kind == STATISTIC_PLAIN ? SIZE_OF(find_fold(type, fold)->lanes->type) : (int)sizeof(double);
    int place = reducer->statistic_count;
    reducer->statistic_count++;
    reducer->statistics[place] = (struct statistic){
        .subject = subject,
        .kind = kind,
        .fold = fold,
        .type = type,
        .fields = cost.fields,
        .lane_size = lane_size,
    };
    reducer->bytes_per_group += cost.fields * lane_size;
    reducer->passes += cost.passes;
    return place;
}

/* Returns the statistic's place in the reducer, and adds it unless another op already has. */
static int require_statistic(struct reducer *reducer, enum subject subject, enum fold_name fold,
                             enum accumulation accumulation) {
    if (fold == FOLD_COUNT && !can_be_missing(reducer->reduction)) return NO_STATISTIC;
    enum statistic_kind kind = choose_kind(reducer->reduction, accumulation);
    for (int place = 0; place < reducer->statistic_count; place++) {
        const struct statistic *known = &reducer->statistics[place];
        if (known->subject == subject && known->kind == kind && known->fold == fold) return place;
    }
    int place = add_statistic(reducer, subject, fold, kind);
    if (kind == STATISTIC_COMOMENT) {
        for (int operand = X_MOMENTS; operand <= Y_MOMENTS; operand++)
            add_statistic(reducer, subject, fold, STATISTIC_OPERAND_MOMENTS);
    }
    return place;
}

void build_reducer(struct reducer *reducer, const struct tc_reduction *reduction) {
    *reducer = (struct reducer){
        .reduction = reduction,
        .skip_nan = reduction->skip_nan && can_be_missing(reduction),
        .count = NO_STATISTIC,
    };
    /* Statistics are measured in the order of their places, and the first one has to wait for memory. Moments have the
     * most arithmetic to do during that wait, so they take the first place. */
    for (int place = 0; place < reduction->op_count; place++) {
        const struct op *op = &kernels->ops[reduction->ops[place]];
        if (op->accumulation == AS_MOMENTS) require_statistic(reducer, op->subject, op->fold, op->accumulation);
    }
    for (int place = 0; place < reduction->op_count; place++) {
        const struct op *op = &kernels->ops[reduction->ops[place]];
        if (is_percentile(reduction, place)) continue;
        if (op->subject != OF_DATA) reducer->compares = true;
        if (op->accumulation == AS_WEIGHTED_SUMS || op->accumulation == AS_WEIGHTED_MOMENTS)
            reducer->has_weights = true;
        if (op->accumulation == AS_EXTREME_INDEX) reducer->needs_indices = true;
        reducer->of_op[place] = require_statistic(reducer, op->subject, op->fold, op->accumulation);
        if (marks_sparse_groups(reducer, op)) {
            reducer->count = require_statistic(reducer, op->subject, FOLD_COUNT, AS_COUNT);
        }
    }
}

int64_t depth_limit(const struct reducer *reducer, int chains) {
    if (!rounds_at_result_precision(reducer->reduction->type)) return MAX_DEPTH;
    return min_i64(ROUNDINGS_PER_CHAIN * chains, MAX_DEPTH);
}

/* ---- Laying out accumulators ---- */

/* The fields lie one after another from `data` on, each with `groups` lanes and then `gap` bytes. The accumulator gets
 * the address of lane `first` in each. */
static void lay_out_accumulator(const struct reducer *reducer, char *data, int64_t groups, int64_t gap, int64_t first,
                                struct accumulator *accumulator) {
    for (int place = 0; place < reducer->statistic_count; place++) {
        const struct statistic *statistic = &reducer->statistics[place];
        for (int field = 0; field < statistic->fields; field++) {
            accumulator->of[place].field[field] = data + first * statistic->lane_size;
            data += groups * statistic->lane_size + gap;
        }
    }
}

void alloc_accumulator(struct worker *worker, const struct reducer *reducer, int64_t groups,
                       struct accumulator *accumulator) {
    /* A multiple of WIDEST_VECTOR lanes keeps every field aligned, whatever the size of its lanes. */
    int64_t padded = round_up(groups, WIDEST_VECTOR);
    int64_t fields = 0;
    for (int place = 0; place < reducer->statistic_count; place++) fields += reducer->statistics[place].fields;
    char *data = arena_alloc(worker, padded * reducer->bytes_per_group + fields * SLACK);
    lay_out_accumulator(reducer, data, padded, SLACK, 0, accumulator);
}

void view_packed_accumulator(const struct reducer *reducer, const void *packed, int64_t groups, int64_t first,
                             struct accumulator *accumulator) {
    lay_out_accumulator(reducer, (char *)packed, groups, 0, first, accumulator);
}

void advance_accumulator(const struct reducer *reducer, const struct accumulator *accumulator, int64_t first,
                         struct accumulator *advanced) {
    for (int place = 0; place < reducer->statistic_count; place++) {
        const struct statistic *statistic = &reducer->statistics[place];
        for (int field = 0; field < statistic->fields; field++) {
            char *lanes = accumulator->of[place].field[field];
            advanced->of[place].field[field] = lanes + first * statistic->lane_size;
        }
    }
}

void copy_accumulator(const struct reducer *reducer, const struct accumulator *to, const struct accumulator *from,
                      int64_t groups) {
    for (int place = 0; place < reducer->statistic_count; place++) {
        const struct statistic *statistic = &reducer->statistics[place];
        for (int field = 0; field < statistic->fields; field++) {
            memcpy(to->of[place].field[field], from->of[place].field[field], groups * statistic->lane_size);
        }
    }
}

/* ---- Measuring, combining and finalizing ---- */

/* One group of float64 values in scratch memory. */
static struct piece piece_of_doubles(const double *values, int64_t count) {
    struct piece piece = {.slabs = 1, .depth = count, .width = 1};
    piece.x = scratch_operand(values, TC_F64, &piece);
    return piece;
}

/* A count comes as a piece of one element, so that an ordinary sum adds up those of all pieces. */
static struct piece piece_of_count(struct worker *worker, int64_t count) {
    double *value = arena_alloc(worker, sizeof *value);
    *value = count;
    return piece_of_doubles(value, 1);
}

/* Compares x with y in the piece of OF_DATA, which must be one dense group, and makes a piece for every other subject.
 * The data's own operands are replaced with the float64 copies that the comparison makes. */
static void compare_operands(struct worker *worker, const struct tc_reduction *reduction,
                             struct piece subjects[SUBJECTS]) {
    enum { BUFFERS = 4 };
    struct piece *data = &subjects[OF_DATA];
    struct lanes buffers = alloc_lanes(worker, BUFFERS, data->depth, sizeof(double));
    struct comparison found = {
        .x = buffers.field[0],
        .y = buffers.field[1],
        .errors = buffers.field[2],
        .severities = buffers.field[3],
    };
    kernels->compare(&found, data, reduction);
    data->x = scratch_operand(found.x, TC_F64, data);
    data->y = scratch_operand(found.y, TC_F64, data);
    subjects[OF_ERRORS] = piece_of_doubles(found.errors, data->depth);
    subjects[OF_SEVERITIES] = piece_of_doubles(found.severities, data->depth);
    subjects[OF_MISMATCHES] = piece_of_count(worker, found.mismatches);
    subjects[OF_X_NANS] = piece_of_count(worker, found.x_nans);
    subjects[OF_Y_NANS] = piece_of_count(worker, found.y_nans);
}

void measure_piece(struct worker *worker, const struct reducer *reducer, const struct piece *piece,
                   const struct indexing *indexing, const struct accumulator *out) {
    int mark = arena_mark(worker);
    struct piece subjects[SUBJECTS];
    subjects[OF_DATA] = *piece;
    if (reducer->compares) compare_operands(worker, reducer->reduction, subjects);
    int mark_after_subjects = arena_mark(worker);
    for (int place = 0; place < reducer->statistic_count; place++) {
        const struct statistic *statistic = &reducer->statistics[place];
        struct indexing own_indexing = indexing ? *indexing : (struct indexing){0};
        if (own_indexing.so_far) own_indexing.so_far += place;
        struct statistic_methods methods = kernels->methods_of(statistic->kind);
        methods.measure(worker, statistic, &subjects[statistic->subject], &own_indexing, &out->of[place]);
        arena_release(worker, mark_after_subjects);
    }
    arena_release(worker, mark);
}

void measure_deep_piece(struct worker *worker, const struct reducer *reducer, const struct piece *piece,
                        const struct accumulator *out) {
    int64_t limit = depth_limit(reducer, piece->width == 1 ? CHAINS_PER_ROW : CHAINS_PER_COLUMN);
    struct piece part = part_of_depth(piece, 0, min_i64(limit, piece->depth));
    measure_piece(worker, reducer, &part, NULL, out);
    if (piece->depth <= limit) return;

    int mark = arena_mark(worker);
    struct accumulator next;
    alloc_accumulator(worker, reducer, group_count(piece), &next);
    for (int64_t done = limit; done < piece->depth; done += limit) {
        part = part_of_depth(piece, done, min_i64(limit, piece->depth - done));
        measure_piece(worker, reducer, &part, NULL, &next);
        combine_accumulators(reducer, out, out, &next, group_count(piece));
    }
    arena_release(worker, mark);
}

void combine_accumulators(const struct reducer *reducer, const struct accumulator *out, const struct accumulator *a,
                          const struct accumulator *b, int64_t groups) {
    for (int place = 0; place < reducer->statistic_count; place++) {
        const struct statistic *statistic = &reducer->statistics[place];
        kernels->methods_of(statistic->kind).combine(statistic, &out->of[place], &a->of[place], &b->of[place], groups);
    }
}

void finalize_accumulator(struct worker *worker, const struct reducer *reducer, const struct accumulator *accumulator,
                          int op, const double *group_sizes, void *results, int64_t groups) {
    enum { CACHED_GROUPS = 1024 }; /* at a time, so that the values are still in the cache when they are converted */
    const struct tc_reduction *reduction = reducer->reduction;
    enum tc_type type = reduction->result_types[op];
    int mark = arena_mark(worker);
    for (int64_t first = 0; first < groups; first += CACHED_GROUPS) {
        int64_t count = min_i64(CACHED_GROUPS, groups - first);
        struct accumulator part;
        advance_accumulator(reducer, accumulator, first, &part);
        struct values values = kernels->finalize((struct finalizing){
            .worker = worker,
            .reducer = reducer,
            .accumulator = &part,
            .op = op,
            .count = count,
            .group_sizes = group_sizes ? group_sizes + first : NULL,
        });
        char *to = (char *)results + first * SIZE_OF(type);
        bool fits = convert(to, type, values.data, values.type, count, reduction->refuse_overflow);
        if (!fits) fail_task(worker, TC_OVERFLOW + op);
        arena_release(worker, mark);
    }
}

#include "reducer.h"

#include "arrays/copy.h"
#include "kernels/kernels.h"

static bool can_be_missing(const struct tc_reduction *reduction) {
    return IS_FLOAT(reduction->type) || (reduction->has_missing_marker && SIZE_OF(reduction->type) == 8);
}

/* The cheapest kind of statistic that is exact, or accurate enough, for the reduction's type and size of group. */
static enum statistic_kind choose_kind(const struct tc_reduction *reduction, enum accumulation accumulation) {
    enum tc_type type = reduction->type;
    bool fits_in_lanes = reduction->group_size <= MAX_DEPTH;
    enum statistic_kind integer_sum = fits_in_lanes ? STATISTIC_PLAIN : STATISTIC_WIDE_INTEGER;
    enum statistic_kind float_sum = IS_SHORT_FLOAT(type) ? STATISTIC_PLAIN : STATISTIC_PRECISE;
    switch (accumulation) {
    case AS_FOLDED: return STATISTIC_PLAIN;
    case AS_SUM:
        if (IS_FLOAT(type)) return float_sum;
        return SIZE_OF(type) == 8 ? STATISTIC_WIDE_INTEGER : integer_sum;
    case AS_SUM_OF_PRODUCTS: return SIZE_OF(type) <= 2 && fits_in_lanes ? STATISTIC_PLAIN : float_sum;
    case AS_COUNT: return integer_sum;
    case AS_PRODUCT: return STATISTIC_PRODUCT;
    case AS_MOMENTS: return STATISTIC_MOMENTS;
    case AS_EXPONENTIALS: return STATISTIC_EXPONENTIALS;
    case AS_EXTREME_INDEX: return STATISTIC_EXTREME_INDEX;
    }
    abort();
}

/* What a statistic costs: its fields in the accumulator, and its passes over each piece. */
struct cost {
    int fields;
    int passes;
};

static struct cost cost_of(enum statistic_kind kind, enum fold_name fold, enum tc_type type) {
    switch (kind) {
    case STATISTIC_PLAIN: return (struct cost){.fields = find_fold(type, fold)->lanes->fields, .passes = 1};
    case STATISTIC_WIDE_INTEGER: return (struct cost){.fields = 2, .passes = 1};
    case STATISTIC_PRECISE:
        return (struct cost){.fields = fold == FOLD_PAIR ? PAIR_FIELDS : PRECISE_FIELDS, .passes = 1};
    case STATISTIC_PRODUCT: return (struct cost){.fields = PRODUCT_WRAPPED + !IS_FLOAT(type), .passes = 1};
    case STATISTIC_MOMENTS: return (struct cost){.fields = MOMENTS_FIELDS, .passes = 1};
    case STATISTIC_EXPONENTIALS: return (struct cost){.fields = EXPONENTIALS_FIELDS, .passes = 2};
    case STATISTIC_EXTREME_INDEX: return (struct cost){.fields = EXTREME_FIELDS, .passes = 2};
    }
    abort();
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
    enum tc_type type = reducer->reduction->type;
    struct cost cost = cost_of(kind, fold, type);
    int lane_size = kind == STATISTIC_PLAIN ? SIZE_OF(find_fold(type, fold)->lanes->type) : 8;
    reducer->statistics[reducer->statistic_count] = (struct statistic){
        .subject = subject,
        .kind = kind,
        .fold = fold,
        .type = type,
        .fields = cost.fields,
        .lane_size = lane_size,
    };
    reducer->bytes_per_group += cost.fields * lane_size;
    reducer->passes += cost.passes;
    return reducer->statistic_count++;
}

void build_reducer(struct reducer *reducer, const struct tc_reduction *reduction) {
    *reducer = (struct reducer){
        .reduction = reduction,
        .skip_nan = reduction->skip_nan && can_be_missing(reduction),
        .count = NO_STATISTIC,
    };
    /* Moments go first: the first pass over a piece waits for memory, and they have the most to do meanwhile. */
    for (int place = 0; place < reduction->op_count; place++) {
        const struct op *op = &kernels->ops[reduction->ops[place]];
        if (op->accumulation == AS_MOMENTS) require_statistic(reducer, op->subject, op->fold, op->accumulation);
    }
    for (int place = 0; place < reduction->op_count; place++) {
        const struct op *op = &kernels->ops[reduction->ops[place]];
        reducer->compares |= op->subject != OF_DATA;
        reducer->needs_indices |= op->accumulation == AS_EXTREME_INDEX;
        reducer->of_op[place] = require_statistic(reducer, op->subject, op->fold, op->accumulation);
        if (reducer->skip_nan && op->is_nan_when_all_skipped)
            reducer->count = require_statistic(reducer, op->subject, FOLD_COUNT, AS_COUNT);
    }
}

int64_t depth_limit(const struct reducer *reducer, int chains) {
    return rounds_at_result_precision(reducer->reduction->type) ? min_i64(ROUNDINGS_PER_CHAIN * chains, MAX_DEPTH)
                                                                : MAX_DEPTH;
}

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
    int64_t padded = round_up(groups, WIDEST_VECTOR), fields = 0;
    for (int place = 0; place < reducer->statistic_count; place++) fields += reducer->statistics[place].fields;
    lay_out_accumulator(reducer, arena_alloc(worker, padded * reducer->bytes_per_group + fields * SLACK), padded, SLACK,
                        0, accumulator);
}

void view_packed_accumulator(const struct reducer *reducer, const void *packed, int64_t groups, int64_t first,
                             struct accumulator *accumulator) {
    lay_out_accumulator(reducer, (char *)packed, groups, 0, first, accumulator);
}

void advance_accumulator(const struct reducer *reducer, const struct accumulator *accumulator, int64_t first,
                         struct accumulator *advanced) {
    for (int place = 0; place < reducer->statistic_count; place++)
        for (int field = 0; field < reducer->statistics[place].fields; field++)
            advanced->of[place].field[field] =
                (char *)accumulator->of[place].field[field] + first * reducer->statistics[place].lane_size;
}

void copy_accumulator(const struct reducer *reducer, const struct accumulator *to, const struct accumulator *from,
                      int64_t groups) {
    for (int place = 0; place < reducer->statistic_count; place++)
        for (int field = 0; field < reducer->statistics[place].fields; field++)
            memcpy(to->of[place].field[field], from->of[place].field[field],
                   groups * reducer->statistics[place].lane_size);
}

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

/* A comparison's piece is one dense group. */
static void compare_operands(struct worker *worker, const struct tc_reduction *reduction,
                             struct piece subjects[SUBJECTS]) {
    struct piece *data = &subjects[OF_DATA];
    struct lanes buffers = alloc_lanes(worker, 4, data->depth, sizeof(double));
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
    int before = arena_mark(worker);
    struct piece subjects[SUBJECTS];
    subjects[OF_DATA] = *piece;
    if (reducer->compares) compare_operands(worker, reducer->reduction, subjects);
    for (int place = 0, with_subjects = arena_mark(worker); place < reducer->statistic_count; place++) {
        const struct statistic *statistic = &reducer->statistics[place];
        struct indexing own = indexing ? *indexing : (struct indexing){0};
        if (own.so_far) own.so_far += place;
        kernels->methods_of(statistic->kind)
            .measure(worker, statistic, &subjects[statistic->subject], &own, &out->of[place]);
        arena_release(worker, with_subjects);
    }
    arena_release(worker, before);
}

void measure_deep_piece(struct worker *worker, const struct reducer *reducer, const struct piece *piece,
                        const struct accumulator *out) {
    int before = arena_mark(worker);
    int64_t limit = depth_limit(reducer, piece->width == 1 ? 16 : 1);
    struct piece part = *piece;
    part.depth = min_i64(limit, piece->depth);
    measure_piece(worker, reducer, &part, NULL, out);
    struct accumulator next;
    if (piece->depth > limit) alloc_accumulator(worker, reducer, group_count(piece), &next);
    for (int64_t top = limit; top < piece->depth; top += limit) {
        part.depth = min_i64(limit, piece->depth - top);
        part.x.data += limit * part.x.depth_stride;
        if (part.y.data) part.y.data += limit * part.y.depth_stride;
        measure_piece(worker, reducer, &part, NULL, &next);
        combine_accumulators(reducer, out, out, &next, group_count(piece));
    }
    arena_release(worker, before);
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
    const struct tc_reduction *reduction = reducer->reduction;
    enum { CACHED_GROUPS = 1024 };
    enum tc_type type = reduction->result_types[op];
    for (int64_t first = 0, before = arena_mark(worker); first < groups;
         first += CACHED_GROUPS, arena_release(worker, before)) {
        int64_t count = min_i64(CACHED_GROUPS, groups - first);
        struct accumulator part;
        advance_accumulator(reducer, accumulator, first, &part);
        struct values values = kernels->finalize(
            (struct finalizing){worker, reducer, &part, op, count, group_sizes ? group_sizes + first : NULL});
        if (!convert((char *)results + first * SIZE_OF(type), type, values.data, values.type, count,
                     reduction->refuse_overflow))
            fail_task(worker, TC_OVERFLOW + op);
    }
}

#include "reducer.h"

#include "copy.h"
#include "kernels.h"

static const enum fold_name FOLD_OF_OP[TC_OPS] = {
    [TC_SUM] = FOLD_SUM,
    [TC_MEAN] = FOLD_SUM,
    [TC_LOG_SUM] = FOLD_SUM,
    [TC_L1] = FOLD_ABSOLUTE_SUM,
    [TC_SUM_SQUARE] = FOLD_SQUARES,
    [TC_L2] = FOLD_SQUARES,
    [TC_COSINE] = FOLD_PAIR,
    [TC_VAR] = FOLD_DEVIATIONS,
    [TC_STD] = FOLD_DEVIATIONS,
    [TC_LOG_SUM_EXP] = FOLD_EXPONENTIALS,
    [TC_PROD] = FOLD_PRODUCT,
    [TC_MAX] = FOLD_MAX,
    [TC_MIN] = FOLD_MIN,
    [TC_ARGMAX] = FOLD_MAX,
    [TC_ARGMIN] = FOLD_MIN,
    [TC_ALL] = FOLD_ALL,
    [TC_ANY] = FOLD_ANY,
    [TC_NAN_COUNT] = FOLD_NUMBERS,
    [TC_INF_COUNT] = FOLD_INFINITIES,
    [TC_MISMATCHES] = FOLD_SUM,
    [TC_MAX_ERROR] = FOLD_MAX,
    [TC_WORST_INDEX] = FOLD_MAX,
    [TC_RMSE] = FOLD_SQUARES,
    [TC_X_NANS] = FOLD_SUM,
    [TC_Y_NANS] = FOLD_SUM,
};

/* Ops that are not listed are taken of the data. */
static const enum subject SUBJECT_OF_OP[TC_OPS] = {
    [TC_MISMATCHES] = OF_MISMATCHES, [TC_MAX_ERROR] = OF_ERRORS, [TC_WORST_INDEX] = OF_SEVERITIES,
    [TC_RMSE] = OF_ERRORS,           [TC_X_NANS] = OF_X_NANS,    [TC_Y_NANS] = OF_Y_NANS,
};

/* The cheapest state that is exact, or accurate enough, for groups of the spec's size. */
static enum statistic_kind kind_for(const struct tc_reduction *spec, enum fold_name fold) {
    enum statistic_kind integer_sum = spec->group_size > MAX_DEPTH ? STATISTIC_WIDE_INTEGER : STATISTIC_PLAIN;
    enum statistic_kind float_sum = IS_SHORT_FLOAT(spec->type) ? STATISTIC_PLAIN : STATISTIC_PRECISE;
    switch (fold) {
    case FOLD_SUM:
    case FOLD_ABSOLUTE_SUM:
        return IS_FLOAT(spec->type) ? float_sum : SIZE_OF(spec->type) == 8 ? STATISTIC_WIDE_INTEGER : integer_sum;
    case FOLD_NUMBERS:
    case FOLD_INFINITIES: return integer_sum;
    case FOLD_SQUARES:
    case FOLD_PAIR: return SIZE_OF(spec->type) <= 2 && spec->group_size <= MAX_DEPTH ? STATISTIC_PLAIN : float_sum;
    case FOLD_PRODUCT: return STATISTIC_PRODUCT;
    case FOLD_DEVIATIONS: return STATISTIC_MOMENTS;
    case FOLD_EXPONENTIALS: return STATISTIC_EXPONENTIALS;
    default: return STATISTIC_PLAIN;
    }
}

static int require(struct reducer *reducer, enum subject subject, enum statistic_kind kind, enum fold_name fold) {
    for (int place = 0; place < reducer->statistic_count; place++) {
        const struct statistic *known = &reducer->statistics[place];
        if (known->subject == subject && known->kind == kind && known->fold == fold) return place;
    }
    const struct fold *kernel = kernels->typed[reducer->spec->type]->folds[fold];
    const int fields[STATISTIC_KINDS] = {
        [STATISTIC_PLAIN] = kernel->lanes->fields,
        [STATISTIC_WIDE_INTEGER] = 2,
        [STATISTIC_PRECISE] = fold == FOLD_PAIR ? PAIR_FIELDS : PRECISE_FIELDS,
        [STATISTIC_PRODUCT] = PRODUCT_WRAPPED + !IS_FLOAT(reducer->spec->type),
        [STATISTIC_MOMENTS] = MOMENTS_FIELDS,
        [STATISTIC_EXPONENTIALS] = EXPONENTIALS_FIELDS,
        [STATISTIC_EXTREME_INDEX] = EXTREME_FIELDS,
    };
    int lane_size = kind == STATISTIC_PLAIN ? SIZE_OF(kernel->lanes->type) : 8;
    reducer->statistics[reducer->statistic_count] =
        (struct statistic){subject, kind, fold, reducer->spec->type, fields[kind], lane_size};
    reducer->bytes_per_group += fields[kind] * lane_size;
    reducer->passes += kind > STATISTIC_MOMENTS ? 2 : 1;
    return reducer->statistic_count++;
}

void build_reducer(struct reducer *reducer, const struct tc_reduction *spec) {
    bool can_skip = IS_FLOAT(spec->type) || spec->has_missing_marker;
    *reducer = (struct reducer){.spec = spec, .skip_nan = spec->skip_nan && can_skip, .numbers = -1};
    /* The first pass over a tile waits for memory, and this one has the most arithmetic to do meanwhile. */
    for (int place = 0; place < spec->op_count; place++)
        if (FOLD_OF_OP[spec->ops[place]] == FOLD_DEVIATIONS)
            require(reducer, OF_DATA, STATISTIC_MOMENTS, FOLD_DEVIATIONS);
    for (int place = 0; place < spec->op_count; place++) {
        enum tc_op op = spec->ops[place];
        enum fold_name fold = FOLD_OF_OP[op];
        bool gives_index = op == TC_ARGMAX || op == TC_ARGMIN || op == TC_WORST_INDEX;
        enum subject subject = SUBJECT_OF_OP[op];
        reducer->compares |= subject != OF_DATA;
        reducer->needs_indices |= gives_index;
        reducer->of_op[place] =
            require(reducer, subject, gives_index ? STATISTIC_EXTREME_INDEX : kind_for(spec, fold), fold);
        if (reducer->skip_nan && kernels->ops[op].is_nan_when_all_skipped)
            reducer->numbers = require(reducer, subject, kind_for(spec, FOLD_NUMBERS), FOLD_NUMBERS);
    }
}

int64_t depth_limit(const struct reducer *reducer, int chains) {
    return rounds_at_result_precision(reducer->spec->type) ? least(ROUNDINGS_PER_CHAIN * chains, MAX_DEPTH) : MAX_DEPTH;
}

static void lay_out_state(const struct reducer *reducer, char *data, int64_t groups, int64_t gap, int64_t first,
                          struct state *state) {
    for (int place = 0; place < reducer->statistic_count; place++) {
        const struct statistic *statistic = &reducer->statistics[place];
        for (int field = 0; field < statistic->fields; field++) {
            state->of[place].field[field] = data + first * statistic->lane_size;
            data += groups * statistic->lane_size + gap;
        }
    }
}

void take_state(struct worker *worker, const struct reducer *reducer, int64_t groups, struct state *state) {
    int64_t padded = round_up(groups, WIDEST_VECTOR), fields = 0;
    for (int place = 0; place < reducer->statistic_count; place++) fields += reducer->statistics[place].fields;
    lay_out_state(reducer, take(worker, padded * reducer->bytes_per_group + fields * SLACK), padded, SLACK, 0, state);
}

void view_packed_state(const struct reducer *reducer, const void *packed, int64_t groups, int64_t first,
                       struct state *state) {
    lay_out_state(reducer, (char *)packed, groups, 0, first, state);
}

void advance_state(const struct reducer *reducer, const struct state *state, int64_t first, struct state *advanced) {
    for (int place = 0; place < reducer->statistic_count; place++)
        for (int field = 0; field < reducer->statistics[place].fields; field++)
            advanced->of[place].field[field] =
                (char *)state->of[place].field[field] + first * reducer->statistics[place].lane_size;
}

void copy_state(const struct reducer *reducer, const struct state *to, const struct state *from, int64_t groups) {
    for (int place = 0; place < reducer->statistic_count; place++)
        for (int field = 0; field < reducer->statistics[place].fields; field++)
            memcpy(to->of[place].field[field], from->of[place].field[field],
                   groups * reducer->statistics[place].lane_size);
}

/* One group of float64 values in scratch memory. */
static struct tile tile_of_doubles(const double *values, int64_t count) {
    struct tile tile = {.slabs = 1, .depth = count, .width = 1};
    tile.x = scratch_operand(values, TC_F64, &tile);
    return tile;
}

/* A count comes as a tile of one element, so that an ordinary sum adds up those of all tiles. */
static struct tile tile_of_count(struct worker *worker, int64_t count) {
    double *value = take(worker, sizeof *value);
    *value = count;
    return tile_of_doubles(value, 1);
}

/* A comparison's tile is one dense group. */
static void compare_operands(struct worker *worker, const struct tc_reduction *spec, struct tile subjects[SUBJECTS]) {
    struct tile *data = &subjects[OF_DATA];
    struct lanes buffers = take_lanes(worker, 4, data->depth, sizeof(double));
    struct comparison found = {
        .x = buffers.field[0],
        .y = buffers.field[1],
        .errors = buffers.field[2],
        .severities = buffers.field[3],
    };
    kernels->compare(&found, data, spec);
    data->x = scratch_operand(found.x, TC_F64, data);
    data->y = scratch_operand(found.y, TC_F64, data);
    subjects[OF_ERRORS] = tile_of_doubles(found.errors, data->depth);
    subjects[OF_SEVERITIES] = tile_of_doubles(found.severities, data->depth);
    subjects[OF_MISMATCHES] = tile_of_count(worker, found.mismatches);
    subjects[OF_X_NANS] = tile_of_count(worker, found.x_nans);
    subjects[OF_Y_NANS] = tile_of_count(worker, found.y_nans);
}

void measure_tile(struct worker *worker, const struct reducer *reducer, const struct tile *tile,
                  const struct numbering *numbering, const struct state *out) {
    int before = mark(worker);
    struct tile subjects[SUBJECTS];
    subjects[OF_DATA] = *tile;
    if (reducer->compares) compare_operands(worker, reducer->spec, subjects);
    for (int place = 0, with_subjects = mark(worker); place < reducer->statistic_count; place++) {
        const struct statistic *statistic = &reducer->statistics[place];
        struct numbering own = numbering ? *numbering : (struct numbering){0};
        if (own.so_far) own.so_far += place;
        kernels->statistics[statistic->kind].measure(worker, statistic, &subjects[statistic->subject], &own,
                                                     &out->of[place]);
        release(worker, with_subjects);
    }
    release(worker, before);
}

void measure_deep_tile(struct worker *worker, const struct reducer *reducer, const struct tile *tile,
                       const struct state *out) {
    int before = mark(worker);
    int64_t limit = depth_limit(reducer, tile->width == 1 ? 16 : 1);
    struct tile part = *tile;
    part.depth = least(limit, tile->depth);
    measure_tile(worker, reducer, &part, NULL, out);
    struct state next;
    if (tile->depth > limit) take_state(worker, reducer, group_count(tile), &next);
    for (int64_t top = limit; top < tile->depth; top += limit) {
        part.depth = least(limit, tile->depth - top);
        part.x.data += limit * part.x.depth_stride;
        if (part.y.data) part.y.data += limit * part.y.depth_stride;
        measure_tile(worker, reducer, &part, NULL, &next);
        merge_states(reducer, out, out, &next, group_count(tile));
    }
    release(worker, before);
}

void merge_states(const struct reducer *reducer, const struct state *out, const struct state *a, const struct state *b,
                  int64_t groups) {
    for (int place = 0; place < reducer->statistic_count; place++) {
        const struct statistic *statistic = &reducer->statistics[place];
        kernels->statistics[statistic->kind].merge(statistic, &out->of[place], &a->of[place], &b->of[place], groups);
    }
}

void finish_state(struct worker *worker, const struct reducer *reducer, const struct state *state, int op,
                  const double *group_sizes, void *results, int64_t groups) {
    const struct tc_reduction *spec = reducer->spec;
    enum { CACHED_GROUPS = 1024 };
    enum tc_type type = spec->result_types[op];
    for (int64_t first = 0, before = mark(worker); first < groups; first += CACHED_GROUPS, release(worker, before)) {
        int64_t count = least(CACHED_GROUPS, groups - first);
        struct state part;
        advance_state(reducer, state, first, &part);
        struct values values = kernels->finish(
            (struct finishing){worker, reducer, &part, op, count, group_sizes ? group_sizes + first : NULL});
        if (!convert((char *)results + first * SIZE_OF(type), type, values.data, values.type, count,
                     spec->refuse_overflow))
            fail(worker, TC_MISFIT + op);
    }
}

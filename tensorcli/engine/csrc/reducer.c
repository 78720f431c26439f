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
    case FOLD_DEVIATIONS: return STATISTIC_MOMENTS;
    case FOLD_EXPONENTIALS: return STATISTIC_EXPONENTIALS;
    default: return STATISTIC_PLAIN;
    }
}

static int require(struct reducer *reducer, enum statistic_kind kind, enum fold_name fold) {
    for (int place = 0; place < reducer->statistic_count; place++)
        if (reducer->statistics[place].kind == kind && reducer->statistics[place].fold == fold) return place;
    const struct fold *kernel = kernels->typed[reducer->spec->type]->folds[fold];
    const int fields[STATISTIC_KINDS] = {
        [STATISTIC_PLAIN] = kernel->lanes->fields,
        [STATISTIC_WIDE_INTEGER] = 2,
        [STATISTIC_PRECISE] = fold == FOLD_PAIR ? PAIR_FIELDS : PRECISE_FIELDS,
        [STATISTIC_MOMENTS] = MOMENTS_FIELDS,
        [STATISTIC_EXPONENTIALS] = EXPONENTIALS_FIELDS,
        [STATISTIC_EXTREME_INDEX] = EXTREME_FIELDS,
    };
    int lane_size = kind == STATISTIC_PLAIN ? SIZE_OF(kernel->lanes->type) : 8;
    reducer->statistics[reducer->statistic_count] = (struct statistic){kind, fold, reducer->spec->type, fields[kind], lane_size};
    reducer->bytes_per_group += fields[kind] * lane_size;
    reducer->passes += kind >= STATISTIC_MOMENTS ? 2 : 1;
    return reducer->statistic_count++;
}

void build_reducer(struct reducer *reducer, const struct tc_reduction *spec) {
    *reducer = (struct reducer){
        .spec = spec, .skip_nan = spec->skip_nan && IS_FLOAT(spec->type), .numbers = -1, .wrapped_product = -1};
    for (int place = 0; place < spec->op_count; place++) {
        enum tc_op op = spec->ops[place];
        enum fold_name fold = FOLD_OF_OP[op];
        bool gives_index = op == TC_ARGMAX || op == TC_ARGMIN;
        reducer->needs_indices |= gives_index;
        reducer->of_op[place] = require(reducer, gives_index ? STATISTIC_EXTREME_INDEX : kind_for(spec, fold), fold);
        if (op == TC_PROD && !IS_FLOAT(spec->type))
            reducer->wrapped_product = require(reducer, STATISTIC_PLAIN, FOLD_WRAPPED_PRODUCT);
        if (reducer->skip_nan && kernels->ops[op].is_nan_when_all_skipped)
            reducer->numbers = require(reducer, kind_for(spec, FOLD_NUMBERS), FOLD_NUMBERS);
    }
}

int64_t depth_limit(const struct reducer *reducer, int chains) {
    enum { ROUNDINGS_PER_CHAIN = 256 };
    enum tc_type type = reducer->spec->type;
    bool rounds_at_result_precision = SIZE_OF(type) > 2 && type != TC_F32;
    return rounds_at_result_precision ? least(ROUNDINGS_PER_CHAIN * chains, MAX_DEPTH) : MAX_DEPTH;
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

void copy_state(const struct reducer *reducer, const struct state *to, const struct state *from, int64_t groups) {
    for (int place = 0; place < reducer->statistic_count; place++)
        for (int field = 0; field < reducer->statistics[place].fields; field++)
            memcpy(to->of[place].field[field], from->of[place].field[field], groups * reducer->statistics[place].lane_size);
}

void measure_tile(struct worker *worker, const struct reducer *reducer, const struct tile *tile,
                  const struct numbering *numbering, const struct state *out) {
    int before = mark(worker);
    for (int place = 0; place < reducer->statistic_count; place++) {
        const struct statistic *statistic = &reducer->statistics[place];
        kernels->statistics[statistic->kind].measure(worker, statistic, tile, numbering, &out->of[place]);
        release(worker, before);
    }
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
    int before = mark(worker);
    struct values values = kernels->finish((struct finishing){worker, reducer, state, op, groups, group_sizes});
    if (!convert(results, spec->result_types[op], values.data, values.type, groups, spec->refuse_overflow))
        fail(worker, TC_MISFIT + op);
    release(worker, before);
}

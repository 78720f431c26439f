/* From a piece to its percentiles: which ranks they lie between, the keys of those, and the value between the keys. */
#include "select.h"

#include "arrays/copy.h"
#include "search.h"

struct order_position position_of_percentile(const struct tc_reduction *reduction, double percent, int64_t size,
                                             int64_t nans) {
    int64_t numbers = size - nans;
    bool is_nan = nans > 0 && (!reduction->skip_nan || HAS_TOO_FEW(reduction, numbers, size));
    if (is_nan || numbers == 0) return (struct order_position){.rank = 0, .fraction = NAN};
    /* Dividing last keeps a position whole where it should be, as that of 99.9 percent among 1001 elements. */
    double position = fmin((numbers - 1) * percent / 100, numbers - 1);
    int64_t rank = position;
    return (struct order_position){.rank = rank, .fraction = position - rank};
}

static double *keys_as_doubles(struct worker *worker, const void *keys, int64_t count, enum tc_type type) {
    double *doubles = arena_alloc(worker, count * sizeof *doubles);
    void *values = arena_alloc(worker, count * SIZE_OF(type));
    kernels->distributions->decode_keys(values, keys, count, type);
    convert(doubles, TC_F64, values, type, count, ALLOW_OVERFLOW);
    return doubles;
}

void write_percentiles(struct worker *worker, const struct tc_reduction *reduction, int op, const void *keys,
                       const void *next, const double *fractions, int64_t count, void *results) {
    int mark = arena_mark(worker);
    enum tc_type type = reduction->type;
    void *values;
    if (fractions || reduction->coeff != 1) {
        double *doubles = keys_as_doubles(worker, keys, count, type);
        if (fractions) {
            kernels->distributions->interpolate(doubles, keys_as_doubles(worker, next, count, type), fractions, count);
        }
        for (int64_t i = 0; reduction->coeff != 1 && i < count; i++) doubles[i] *= reduction->coeff;
        values = doubles;
        type = TC_F64;
    } else {
        values = arena_alloc(worker, count * SIZE_OF(type));
        kernels->distributions->decode_keys(values, keys, count, type);
    }
    bool fits = convert(results, reduction->result_types[op], values, type, count, reduction->refuse_overflow);
    if (!fits) fail_task(worker, TC_OVERFLOW + op);
    arena_release(worker, mark);
}

/* ---- Strips ---- */

/* Where one percentile lies in each group. */
struct positions {
    uint16_t *ranks;
    double *fractions; /* NULL if all are 0 */
};

static struct positions find_positions(struct worker *worker, const struct tc_reduction *reduction,
                                       const struct strips *strips, double percent) {
    int64_t groups = strips->groups;
    struct order_position usual = position_of_percentile(reduction, percent, strips->depth, 0);
    struct positions positions = {.ranks = arena_alloc(worker, groups * sizeof *positions.ranks)};
    for (int64_t i = 0; i < groups; i++) positions.ranks[i] = usual.rank;
    memset(positions.ranks + groups, 0, WIDEST_VECTOR);
    if (usual.fraction == 0 && !strips->nans) return positions;

    positions.fractions = arena_alloc(worker, groups * sizeof *positions.fractions);
    for (int64_t i = 0; i < groups; i++) positions.fractions[i] = usual.fraction;
    for (int64_t i = 0; strips->nans && i < groups; i++) {
        if (strips->nans[i] == 0) continue;
        struct order_position own = position_of_percentile(reduction, percent, strips->depth, strips->nans[i]);
        positions.ranks[i] = own.rank;
        positions.fractions[i] = own.fraction;
    }
    return positions;
}

static void select_in_strips(struct worker *worker, const struct tc_reduction *reduction, const struct piece *piece,
                             void *const results[], struct lookahead *lookahead) {
    struct strips strips;
    kernels->distributions->make_strips(worker, piece, &strips, lookahead);
    struct lanes found = alloc_lanes(worker, 2, strips.groups, key_size(strips.type));
    int mark = arena_mark(worker);
    for (int op = 0; op < reduction->op_count; op++) {
        if (!is_percentile(reduction, op)) continue;
        struct positions positions = find_positions(worker, reduction, &strips, reduction->percents[op]);
        void *next = positions.fractions ? found.field[1] : NULL;
        kernels->distributions->select_keys(worker, &strips, positions.ranks, found.field[0], next, lookahead);
        write_percentiles(worker, reduction, op, found.field[0], next, positions.fractions, strips.groups, results[op]);
        arena_release(worker, mark);
    }
}

void select_elements(struct worker *worker, const struct tc_reduction *reduction, const struct piece *piece,
                     double percent, void *values, struct lookahead *lookahead) {
    int mark = arena_mark(worker);
    struct strips strips;
    kernels->distributions->make_strips(worker, piece, &strips, lookahead);
    int size = key_size(strips.type);
    struct positions positions = find_positions(worker, reduction, &strips, percent);
    for (int64_t i = 0; positions.fractions && i < strips.groups; i++) positions.ranks[i] += positions.fractions[i] > 0;
    char *keys = arena_alloc(worker, strips.groups * size);
    kernels->distributions->select_keys(worker, &strips, positions.ranks, keys, NULL, lookahead);
    for (int64_t i = 0; strips.nans && i < strips.groups; i++) {
        if (isnan(positions.fractions[i])) memset(keys + i * size, UINT8_MAX, size);
    }
    kernels->distributions->decode_keys(values, keys, strips.groups, strips.type);
    arena_release(worker, mark);
}

/* ---- Long rows ---- */

static void select_in_long_rows(struct worker *worker, const struct tc_reduction *reduction, const struct piece *piece,
                                void *const results[]) {
    for (int64_t slab = 0; slab < piece->slabs; slab++) {
        struct row row = row_of(piece, slab);
        for (int op = 0; op < reduction->op_count; op++) {
            if (!is_percentile(reduction, op)) continue;
            struct tc_search search = new_search(row.type, row.length, reduction->percents[op], INT64_MAX);
            search_row(worker, reduction, &search, &row);
            char *result = (char *)results[op] + slab * SIZE_OF(reduction->result_types[op]);
            write_searches(worker, reduction, op, &search, 1, 1, result);
        }
    }
}

/* ---- Choosing ---- */

int64_t selection_turns(const struct piece *piece) {
    enum { TURNS_PER_SEARCH = 10 }; /* a search takes one for each bit that it finds, and seldom fewer than this */
    if (piece->width == 1) return piece->slabs * TURNS_PER_SEARCH;
    int64_t strips = ceil_div(piece->width * sizeof(uint16_t), kernels->vector_bytes);
    return piece->depth <= MAX_SORTED_DEPTH ? strips : strips * TURNS_PER_SEARCH;
}

void select_percentiles(struct worker *worker, const struct tc_reduction *reduction, const struct piece *piece,
                        void *const results[], struct lookahead *lookahead) {
    int mark = arena_mark(worker);
    if (has_rows(piece) && piece->depth > LONGEST_ROW_IN_STRIPS) select_in_long_rows(worker, reduction, piece, results);
    else select_in_strips(worker, reduction, piece, results, lookahead);
    arena_release(worker, mark);
}

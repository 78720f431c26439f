/* Medians of any windows. A cache-sized part of the region at a time, it copies each window's taps together, which
 * makes them the groups of a piece, and selects from those as `reduce` does. */
#include "distributions/select.h"
#include "routes.h"

/* Copies the windows of `results` into a piece: as its columns, or as its rows if those would be too deep. */
static struct piece gather_windows(struct worker *worker, const struct medians *job, const struct region *region,
                                   const char *values, const struct axes *results) {
    const struct windowing *windowing = &job->windowing;
    enum tc_type type = windowing->x->type;
    int64_t groups = element_count(results);
    struct piece piece = {.slabs = 1, .depth = taps_per_window(region), .width = groups, .skip_nan = job->skip_nan};
    bool has_rows = piece.depth > MAX_STRIP_DEPTH;
    if (has_rows) {
        piece.slabs = groups;
        piece.width = 1;
    }
    struct axes box;
    box.rank = 2 * results->rank;
    int64_t tap_stride = piece.width * SIZE_OF(type);
    int64_t result_stride = (has_rows ? piece.depth : 1) * SIZE_OF(type);
    for (int i = results->rank - 1; i >= 0; i--) {
        int64_t tap_step = windowing->window[i].dilation * region->results.axis[i].stride[INPUT];
        box.axis[i] = (struct axis){.length = region->taps[i], .stride = {[TO] = tap_stride, [FROM] = tap_step}};
        box.axis[results->rank + i] = results->axis[i];
        box.axis[results->rank + i].stride[TO] = result_stride;
        tap_stride *= region->taps[i];
        result_stride *= results->axis[i].length;
    }
    char *gathered = arena_alloc(worker, piece.depth * groups * SIZE_OF(type));
    copy_box(gathered, values, &box, SIZE_OF(type));
    if (region->swapped) kernels->swap_bytes(gathered, gathered, piece.depth * groups, SIZE_OF(type));
    piece.x = scratch_operand(gathered, type, &piece);
    return piece;
}

/* Makes a NaN of each median whose window has a NaN in its own cell. Any float with every bit set is one. */
static void keep_missing_cells(struct worker *worker, const struct region *region, const struct piece *piece,
                               char *medians) {
    int64_t center = 0;
    for (int i = 0; i < region->results.rank; i++) center = center * region->taps[i] + center_tap(region->taps[i]);
    int size = SIZE_OF(piece->x.type);
    double *cells = arena_alloc(worker, piece->width * sizeof *cells);
    convert(cells, TC_F64, piece->x.data + center * piece->x.depth_stride, piece->x.type, piece->width, ALLOW_OVERFLOW);
    for (int64_t i = 0; i < piece->width; i++) {
        if (isnan(cells[i])) memset(medians + i * size, UINT8_MAX, size);
    }
}

static void take_part(struct worker *worker, const struct medians *job, const struct region *region,
                      const int64_t offsets[CURSORS], const struct axes *results) {
    const struct tc_reduction *reduction = job->reduction;
    int64_t offset = region->offset + offsets[RESULT];
    int64_t count = element_count(results);
    struct lookahead nothing_ahead = {0};
    enum tc_type type;
    void *medians;
    if (taps_per_window(region) == 0) {
        type = TC_F64;
        medians = memset(arena_alloc(worker, count * sizeof(double)), UINT8_MAX, count * sizeof(double));
    } else if (job->is_filter) {
        struct piece piece = gather_windows(worker, job, region, region->values + offsets[INPUT], results);
        type = piece.x.type;
        medians = arena_alloc(worker, count * SIZE_OF(type));
        select_elements(worker, reduction, &piece, reduction->percents[0], medians, &nothing_ahead);
        if (job->skip_nan) keep_missing_cells(worker, region, &piece, medians);
    } else {
        struct piece piece = gather_windows(worker, job, region, region->values + offsets[INPUT], results);
        type = job->to->type;
        medians = place_for_dense(worker, job->to, offset, results, RESULT, type);
        select_percentiles(worker, reduction, &piece, &medians, &nothing_ahead);
    }
    write_dense(worker, job->to, offset, results, RESULT, medians, type, reduction->refuse_overflow);
}

void medians_by_selection(struct worker *worker, const struct medians *job, const struct region *region) {
    enum { PIECE_BYTES = 32 * KIB, FEWEST_COLUMNS = 256, MOST_BYTES = 2 * MIB };
    struct grid parts;
    parts.axes = region->results;
    for (int i = 0; i < parts.axes.rank; i++) parts.axes.axis[i].stride[INPUT] *= job->windowing.window[i].stride;
    int64_t window_bytes = max_i64(taps_per_window(region), 1) * SIZE_OF(job->windowing.x->type);
    fill_cells(&parts, min_i64(max_i64(PIECE_BYTES / window_bytes, FEWEST_COLUMNS), MOST_BYTES / window_bytes));

    int mark = arena_mark(worker);
    for (int64_t part = 0; part < cell_count(&parts); part++) {
        int64_t offsets[CURSORS] = {0};
        struct axes results;
        locate_cell(&parts, part, offsets, &results);
        take_part(worker, job, region, offsets, &results);
        arena_release(worker, mark);
    }
}

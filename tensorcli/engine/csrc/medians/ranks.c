/* Fills in the request to slide a window of ranks (`struct sliding` in kernels/window_kernels.h). */
#include "distributions/select.h"
#include "routes.h"

/* The axis along which the windows slide, which is their longest. */
static int sliding_axis(const struct windowing *windowing) {
    int longest = 0;
    for (int i = 1; i < windowing->grid.axes.rank; i++) {
        if (windowing->window[i].kernel > windowing->window[longest].kernel) longest = i;
    }
    return longest;
}

bool suits_ranks(const struct medians *job) {
    enum { CYCLES_PER_RESULT = 56, CYCLES_PER_FACE_TAP = 8, CYCLES_PER_SELECTED_VECTOR = 20 };
    int64_t taps = job->reduction->group_size;
    if (taps == 1) return false;
    int64_t face = taps / job->windowing.window[sliding_axis(&job->windowing)].kernel;
    int64_t selecting = CYCLES_PER_SELECTED_VECTOR * taps * key_size(job->windowing.x->type) / kernels->vector_bytes;
    return taps > MAX_STRIP_DEPTH || CYCLES_PER_RESULT + CYCLES_PER_FACE_TAP * face < selecting;
}

/* With more, the bits of a window lie further apart. With fewer, more of the sorting is spent on the halo. */
int64_t positions_for_ranks(const struct medians *job) {
    enum { WINDOWS = 24, FEWEST_WINDOWS = 3, FEWEST_POSITIONS = 4096, MOST_POSITIONS = 1 << 19 };
    int64_t taps = job->reduction->group_size;
    return max_i64(clamp(WINDOWS * taps, FEWEST_POSITIONS, MOST_POSITIONS), FEWEST_WINDOWS * taps);
}

/* Sets the lines and the face, from the pitches of the region's copy. */
static void list_lines(struct worker *worker, const struct region *region, int axis, const int64_t pitches[],
                       struct sliding *sliding) {
    const struct axes *results = &region->results;
    sliding->results = results->axis[axis].length;
    sliding->kernel = region->taps[axis];
    sliding->step = pitches[axis];
    int64_t *starts = arena_alloc(worker, element_count(results) / sliding->results * sizeof *starts);
    int64_t *targets = arena_alloc(worker, element_count(results) / sliding->results * sizeof *targets);
    int64_t *face = arena_alloc(worker, taps_per_window(region) / sliding->kernel * sizeof *face);
    starts[0] = 0;
    targets[0] = 0;
    face[0] = 0;
    sliding->lines = 1;
    sliding->face_taps = 1;
    int64_t target_pitch = element_count(results);
    for (int i = 0; i < results->rank; i++) {
        target_pitch /= results->axis[i].length;
        sliding->center += center_tap(region->taps[i]) * pitches[i];
        if (i == axis) {
            sliding->target_step = target_pitch;
            continue;
        }
        spread_offsets(targets, sliding->lines, results->axis[i].length, target_pitch);
        sliding->lines = spread_offsets(starts, sliding->lines, results->axis[i].length, pitches[i]);
        sliding->face_taps = spread_offsets(face, sliding->face_taps, region->taps[i], pitches[i]);
    }
    sliding->starts = starts;
    sliding->targets = targets;
    sliding->face = face;
}

void medians_by_ranks(struct worker *worker, const struct medians *job, const struct region *region) {
    enum { ONLY_OP = 0 };
    const struct tc_reduction *reduction = job->reduction;
    struct sliding sliding = {.reduction = reduction};
    int64_t pitches[TC_MAX_RANK];
    sliding.values = copy_region(worker, job, region, reduction->type, pitches, &sliding.count);
    list_lines(worker, region, sliding_axis(&job->windowing), pitches, &sliding);
    int64_t count = element_count(&region->results);
    sliding.keys = arena_alloc(worker, count * key_size(reduction->type));
    if (!job->is_filter) {
        sliding.next = arena_alloc(worker, count * key_size(reduction->type));
        sliding.fractions = arena_alloc(worker, count * sizeof *sliding.fractions);
    }
    kernels->windows->slide_ranks(worker, &sliding);

    enum tc_type type = reduction->type;
    void *medians = sliding.keys;
    if (!job->is_filter) {
        type = job->to->type;
        medians = place_for_dense(worker, job->to, region->offset, &region->results, RESULT, type);
        write_percentiles(worker, reduction, ONLY_OP, sliding.keys, sliding.next, sliding.fractions, count, medians);
    }
    write_dense(worker, job->to, region->offset, &region->results, RESULT, medians, type, reduction->refuse_overflow);
}

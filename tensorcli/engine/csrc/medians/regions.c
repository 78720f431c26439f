/* What the routes share. */
#include "routes.h"

int64_t taps_per_window(const struct region *region) {
    int64_t taps = 1;
    for (int i = 0; i < region->results.rank; i++) taps *= region->taps[i];
    return taps;
}

char *copy_region(struct worker *worker, const struct medians *job, const struct region *region, enum tc_type type,
                  int64_t pitches[], int64_t *count) {
    struct axes covered;
    covered.rank = region->results.rank;
    *count = 1;
    for (int i = covered.rank - 1; i >= 0; i--) {
        covered.axis[i] = region->results.axis[i];
        covered.axis[i].length += region->taps[i] - 1;
        pitches[i] = *count;
        *count *= covered.axis[i].length;
    }
    int64_t bytes = *count * SIZE_OF(type);
    char *copy = arena_alloc(worker, bytes);
    int mark = arena_mark(worker);
    struct tc_array stored = {
        .data = (char *)region->values, .type = job->windowing.x->type, .swapped = region->swapped};
    convert(copy, type, densify(worker, &stored, 0, &covered, INPUT, stored.type), stored.type, *count, ALLOW_OVERFLOW);
    arena_release(worker, mark);
    memset(copy + bytes, 0, WIDEST_VECTOR);
    return copy;
}

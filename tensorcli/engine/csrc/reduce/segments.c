/* Finds runs of equal labels, or makes them by a counting sort. */
#include "segments.h"

#include "arrays/copy.h"

struct sorter new_sorter(struct worker *worker, const struct block *block) {
    struct sorter sorter = {.labels = block->labels};
    if (!block->labels) return sorter;
    int64_t bytes = (block->labels->count + 1) * sizeof *sorter.counts;
    sorter.counts = memset(arena_alloc(worker, bytes), 0, bytes);
    return sorter;
}

/* The label's number among those that the call takes, or their count if it is left out. */
INLINE int32_t slot_of(int32_t label, uint32_t first, uint32_t count) {
    uint32_t slot = (uint32_t)label - first;
    return slot < count ? slot : count;
}

/* ---- Runs ---- */

struct run_survey {
    int32_t runs;
    int32_t falls; /* how many have a lower label than the run before */
};

static struct run_survey survey_runs(const int32_t *labels, int64_t depth) {
    struct run_survey survey = {.runs = 1};
    for (int64_t i = 1; i < depth; i++) {
        survey.runs += labels[i] != labels[i - 1];
        survey.falls += labels[i] < labels[i - 1];
    }
    return survey;
}

static void add_run(const struct sorter *sorter, int32_t label, int64_t start, int64_t end, struct segment *list,
                    int64_t *count) {
    int32_t slot = slot_of(label, sorter->labels->first, sorter->labels->count);
    if (slot == sorter->labels->count) return;
    list[*count] = (struct segment){.label = slot, .start = start, .length = end - start};
    ++*count;
}

static int64_t list_runs(const struct sorter *sorter, const int32_t *labels, int64_t depth, struct segment *list) {
    int64_t count = 0;
    int64_t start = 0;
    for (int64_t end = 1; end <= depth; end++) {
        if (end < depth && labels[end] == labels[start]) continue;
        add_run(sorter, labels[start], start, end, list, &count);
        start = end;
    }
    return count;
}

/* ---- Sorting ---- */

/* Lists a segment for each label that occurs, and gives each position its place. The positions that are left out get
 * places too, in a segment that is not listed. Returns the number of segments. */
static int64_t sort_labels(const struct sorter *sorter, const int32_t *restrict labels, int64_t depth,
                           struct segment *restrict list, int32_t *restrict places) {
    int32_t *restrict counts = sorter->counts;
    uint32_t first = sorter->labels->first;
    uint32_t left_out = sorter->labels->count;
    for (int64_t i = 0; i < depth; i++) places[i] = slot_of(labels[i], first, left_out);

    /* Starting above zero keeps those that are left out off the list. */
    counts[left_out] = 1;
    int64_t count = 0;
    for (int64_t i = 0; i < depth; i++) {
        list[count].label = places[i];
        count += counts[places[i]] == 0;
        counts[places[i]]++;
    }

    /* From here on, `counts` has each label's next free place. */
    int32_t start = 0;
    for (int64_t i = 0; i < count; i++) {
        list[i].start = start;
        list[i].length = counts[list[i].label];
        counts[list[i].label] = start;
        start += list[i].length;
    }
    counts[left_out] = start;
    for (int64_t i = 0; i < depth; i++) places[i] = counts[places[i]]++;
    for (int64_t i = 0; i < count; i++) counts[list[i].label] = 0;
    counts[left_out] = 0;
    return count;
}

INLINE void scatter_rows(char *to, const char *from, int64_t stride, const int32_t *places, int64_t depth,
                         int64_t row_bytes) {
    for (int64_t i = 0; i < depth; i++) memcpy(to + places[i] * row_bytes, from + i * stride, row_bytes);
}

static struct operand sorted_operand(struct worker *worker, const struct piece *piece, const struct operand *operand,
                                     const int32_t *places) {
    int64_t depth = piece->depth;
    int64_t stride = operand->depth_stride;
    int64_t row_bytes = piece->width * SIZE_OF(operand->type);
    char *sorted = arena_alloc(worker, piece->slabs * depth * row_bytes);
    for (int64_t slab = 0; slab < piece->slabs; slab++) {
        char *to = sorted + slab * depth * row_bytes;
        const char *from = operand->data + slab * operand->slab_stride;
        /* With a constant size, each copy is a few moves and not a call. */
        switch (row_bytes) {
        case 1: scatter_rows(to, from, stride, places, depth, 1); break;
        case 2: scatter_rows(to, from, stride, places, depth, 2); break;
        case 4: scatter_rows(to, from, stride, places, depth, 4); break;
        case 8: scatter_rows(to, from, stride, places, depth, 8); break;
        case 32: scatter_rows(to, from, stride, places, depth, 32); break;
        case 64: scatter_rows(to, from, stride, places, depth, 64); break;
        default: scatter_rows(to, from, stride, places, depth, row_bytes);
        }
    }
    return scratch_operand(sorted, operand->type, piece);
}

/* ---- Choosing ---- */

static bool has_one_label(const struct axes *reduced) {
    for (int i = 0; i < reduced->rank; i++) {
        if (reduced->axis[i].length > 1 && reduced->axis[i].stride[LABEL] != 0) return false;
    }
    return true;
}

struct segments find_segments(struct worker *worker, const struct sorter *sorter, const struct placed_piece *placed,
                              enum label_order order) {
    enum { LARGE_SEGMENT = 1024 }; /* elements; they repay a segment's fixed cost */
    const struct piece *piece = &placed->piece;
    struct segments segments = {.piece = *piece};
    if (!sorter->labels || has_one_label(&placed->reduced)) {
        struct segment *only = arena_alloc(worker, sizeof *only);
        segments.list = only;
        if (sorter->labels) {
            const int32_t *label = (const int32_t *)address(sorter->labels->array, placed->offset[LABEL]);
            add_run(sorter, *label, 0, piece->depth, only, &segments.count);
        } else {
            *only = (struct segment){.length = piece->depth};
            segments.count = 1;
        }
        return segments;
    }

    struct segment *list = arena_alloc(worker, (piece->depth + 1) * sizeof *list);
    segments.list = list;
    const int32_t *labels =
        densify(worker, sorter->labels->array, placed->offset[LABEL], &placed->reduced, LABEL, TC_I32);
    struct run_survey survey = survey_runs(labels, piece->depth);
    bool has_large_runs = (int64_t)survey.runs * LARGE_SEGMENT <= piece->depth * group_count(piece);
    if (survey.falls == 0 || (has_large_runs && order == MAY_REPEAT_LABELS)) {
        segments.count = list_runs(sorter, labels, piece->depth, list);
        return segments;
    }

    int32_t *places = arena_alloc(worker, piece->depth * sizeof *places);
    segments.count = sort_labels(sorter, labels, piece->depth, list, places);
    segments.places = places;
    segments.piece.x = sorted_operand(worker, piece, &piece->x, places);
    if (piece->y.data) segments.piece.y = sorted_operand(worker, piece, &piece->y, places);
    return segments;
}

const int32_t *unsorted_positions(struct worker *worker, const struct segments *segments) {
    int32_t *positions = arena_alloc(worker, segments->piece.depth * sizeof *positions);
    for (int32_t i = 0; i < segments->piece.depth; i++) positions[segments->places ? segments->places[i] : i] = i;
    return positions;
}

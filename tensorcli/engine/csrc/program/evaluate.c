/* A register machine. It takes a box one run at a time, where a run is a stretch along which every operand is dense,
 * and each run in batches so short that all the registers stay in the first-level cache. */
#include "evaluate.h"

#include "arrays/copy.h"
#include "kernels/kernels.h"

enum {
    BATCH = 512,                             /* elements */
    REGISTER_BYTES = BATCH * sizeof(double), /* no type is wider */
    SHORTEST_RUN = 256,                      /* operands with shorter runs are quicker to copy into one long run */
    MAX_ARRAYS = TC_MAX_OPERANDS + TC_MAX_OUTPUTS,
};

/* ---- The numbering ---- */

static int64_t distinct_bytes(const struct tc_array *array) {
    int64_t bytes = SIZE_OF(array->type);
    for (int i = 0; i < array->rank; i++) {
        if (array->strides[i] != 0) bytes *= array->shape[i];
    }
    return bytes;
}

static bool all_run_on(const struct tc_call *call, int outer, int inner) {
    for (int i = 0; i < call->input_count; i++) {
        const struct tc_array *operand = &call->arrays[i];
        if (operand->strides[outer] != operand->strides[inner] * operand->shape[inner]) return false;
    }
    return true;
}

void set_up_evaluator(struct evaluator *evaluator, const struct tc_call *call) {
    evaluator->program = call->program;
    evaluator->operands = call->arrays;
    evaluator->leader = call->arrays;
    for (int i = 1; i < call->input_count; i++) {
        if (distinct_bytes(&call->arrays[i]) > distinct_bytes(evaluator->leader)) evaluator->leader = &call->arrays[i];
    }

    /* An axis of length 1 gets a stride of 0. The others' strides are then all different, and so identify them. */
    struct tc_array *numbering = &evaluator->numbering;
    *numbering = *evaluator->leader;
    numbering->data = NULL;
    int inner = -1;
    for (int i = numbering->rank - 1; i >= 0; i--) {
        numbering->strides[i] = 0;
        if (numbering->shape[i] == 1) continue;
        if (inner < 0) {
            numbering->strides[i] = 1;
        } else {
            int gap = all_run_on(call, i, inner) ? 0 : 1;
            numbering->strides[i] = numbering->strides[inner] * (numbering->shape[inner] + gap);
        }
        inner = i;
    }
}

static int axis_with_stride(const struct tc_array *numbering, int64_t stride) {
    int axis = 0;
    while (numbering->strides[axis] != stride) axis++;
    return axis;
}

bool repeats_much_along(const struct evaluator *evaluator, int64_t stride) {
    enum { CACHED_BYTES = 128 * KIB };
    int axis = axis_with_stride(&evaluator->numbering, stride);
    for (int i = 0; i < evaluator->program->operand_count; i++) {
        const struct tc_array *operand = &evaluator->operands[i];
        if (operand->strides[axis] == 0 && distinct_bytes(operand) > CACHED_BYTES) return true;
    }
    return false;
}

/* ---- A walk over the operands and then the outputs ---- */

struct walk {
    int rank; /* at least 1; the last axis is the run */
    int arrays;
    int64_t length[TC_MAX_RANK];
    int64_t stride[TC_MAX_RANK][MAX_ARRAYS];
    char *start[MAX_ARRAYS];
    int size[MAX_ARRAYS];       /* of an element */
    bool is_stored[MAX_ARRAYS]; /* an operand that is read where it lies, and so may have to come from memory */
    int64_t prefetch_distance[MAX_ARRAYS]; /* in bytes */
};

static void find_starts(struct walk *walk, const struct evaluator *evaluator, int64_t number) {
    const struct tc_array *numbering = &evaluator->numbering;
    int operands = evaluator->program->operand_count;
    for (int i = 0; i < operands; i++) walk->start[i] = evaluator->operands[i].data;
    for (int axis = 0; axis < numbering->rank; axis++) {
        if (numbering->strides[axis] == 0) continue;
        int64_t position = number / numbering->strides[axis];
        number %= numbering->strides[axis];
        for (int i = 0; i < operands; i++) walk->start[i] += position * evaluator->operands[i].strides[axis];
    }
}

/* Sets the lengths, and the strides of the operands and of an output that is not dense. */
static void find_strides(struct walk *walk, const struct evaluator *evaluator, const struct axes *box, int cursor,
                         int output_cursor) {
    int operands = evaluator->program->operand_count;
    walk->rank = 0;
    for (int place = 0; place < box->rank; place++) {
        const struct axis *along = &box->axis[place];
        if (along->length == 1) continue;
        int axis = axis_with_stride(&evaluator->numbering, llabs(along->stride[cursor]));
        int direction = along->stride[cursor] < 0 ? -1 : 1;
        int64_t *strides = walk->stride[walk->rank];
        for (int i = 0; i < operands; i++) strides[i] = direction * evaluator->operands[i].strides[axis];
        if (output_cursor != DENSE) strides[operands] = along->stride[output_cursor];
        walk->length[walk->rank] = along->length;
        walk->rank++;
    }
    if (walk->rank > 0) return;
    walk->rank = 1;
    walk->length[0] = 1;
    for (int i = 0; i < walk->arrays; i++) walk->stride[0][i] = walk->size[i];
}

static void set_dense_strides(struct walk *walk, int array) {
    int64_t stride = walk->size[array];
    for (int axis = walk->rank - 1; axis >= 0; axis--) {
        walk->stride[axis][array] = stride;
        stride *= walk->length[axis];
    }
}

/* Replaces the operand with a dense copy, unless kernels can read its runs where they lie. */
static void stage_operand(struct worker *worker, struct walk *walk, int array, const struct tc_array *operand) {
    int run = walk->rank - 1;
    bool has_dense_runs = walk->stride[run][array] == walk->size[array] && walk->length[run] >= SHORTEST_RUN;
    walk->is_stored[array] = true;
    if (has_dense_runs && !operand->swapped) return;

    struct axes box;
    box.rank = 0;
    for (int axis = 0; axis < walk->rank; axis++) {
        push_axis(&box, (struct axis){.length = walk->length[axis], .stride = {[FROM] = walk->stride[axis][array]}});
    }
    char *stored = walk->start[array];
    walk->start[array] = (char *)densify(worker, operand, stored - operand->data, &box, FROM, operand->type);
    walk->is_stored[array] = walk->start[array] == stored;
    set_dense_strides(walk, array);
}

/* Joins to the run each slower axis along which every array goes on without a gap. */
static void lengthen_run(struct walk *walk) {
    while (walk->rank > 1) {
        int run = walk->rank - 1;
        for (int i = 0; i < walk->arrays; i++) {
            if (walk->stride[run - 1][i] != walk->length[run] * walk->size[i]) return;
        }
        for (int i = 0; i < walk->arrays; i++) walk->stride[run - 1][i] = walk->size[i];
        walk->length[run - 1] *= walk->length[run];
        walk->rank--;
    }
}

bool can_write_in_place(const struct axes *box, int cursor, int size) {
    if (is_dense(box, cursor, size)) return true;
    struct axis run = from_the_end(box, 0);
    return run.stride[cursor] == size && run.length >= SHORTEST_RUN;
}

/* ---- The machine ---- */

/* The bits of a narrow constant come first, as the machine is little-endian. */
static void fill_register(char *to, const struct tc_constant *constant, int64_t count) {
    int64_t size = SIZE_OF(constant->type);
    memcpy(to, &constant->bits, size);
    repeat_item(to, size, count);
}

/* Returns the address of each slot. Those of the operands and outputs, which come first, are left to each batch. */
static char **alloc_slots(struct worker *worker, const struct tc_program *program, int64_t longest_batch) {
    /* Registers that were a multiple of the page size apart would contend for the same few lines of the cache. */
    enum { PITCH = REGISTER_BYTES + 5 * WIDEST_VECTOR };
    int arrays = program->operand_count + program->output_count;
    char **slots = arena_alloc(worker, (arrays + program->register_count) * sizeof *slots);
    char *registers = arena_alloc(worker, program->register_count * PITCH);
    for (int i = 0; i < program->register_count; i++) slots[arrays + i] = registers + i * PITCH;
    for (int i = 0; i < program->constant_count; i++) {
        fill_register(slots[arrays + i], &program->constants[i], longest_batch);
    }
    return slots;
}

static bool any_true(const int32_t *truths, int64_t count) {
    int32_t any = 0;
    for (int64_t i = 0; i < count; i++) any |= truths[i];
    return any != 0;
}

static void run_step(struct worker *worker, const struct tc_step *step, char *const *slots, int64_t count) {
    const void *a = slots[step->arguments[0]];
    if (step->operation == OPERATION_CHECK) {
        if (any_true(a, count)) fail_task(worker, TC_FAULT + step->result);
        return;
    }
    void *to = slots[step->result];
    if (step->operation == OPERATION_CAST) {
        convert(to, step->result_type, a, step->type, count, ALLOW_OVERFLOW);
    } else if (step->operation == OPERATION_REINTERPRET) {
        memcpy(to, a, count * SIZE_OF(step->type));
    } else {
        operation_kernel *compute = kernels->operations[step->type][step->operation];
        compute(to, a, slots[step->arguments[1]], slots[step->arguments[2]], count);
    }
}

/* How far ahead of a batch to prefetch each operand, or 0 not to. That is in a later run if runs are short, and
 * otherwise further along the same one. */
static void find_prefetch_distances(struct walk *walk, int operands) {
    enum { AHEAD_BYTES = 8 * KIB };
    int run = walk->rank - 1;
    for (int i = 0; i < operands; i++) {
        int64_t run_bytes = walk->length[run] * walk->size[i];
        bool is_short = run > 0 && run_bytes <= 2 * AHEAD_BYTES;
        int64_t distance = is_short ? walk->stride[run - 1][i] * ceil_div(AHEAD_BYTES, run_bytes) : AHEAD_BYTES;
        walk->prefetch_distance[i] = walk->is_stored[i] ? distance : 0;
    }
}

/* Asks for a later batch's elements from `first` up to `end`. Each step is preceded by its share of those, so that
 * memory works while the steps compute. */
static void prefetch(const struct walk *walk, char *const *slots, int operands, int64_t first, int64_t end) {
    for (int i = 0; i < operands; i++) {
        if (walk->prefetch_distance[i] == 0) continue;
        uintptr_t ahead = (uintptr_t)slots[i] + walk->prefetch_distance[i];
        for (int64_t line = first * walk->size[i]; line < end * walk->size[i]; line += WIDEST_VECTOR) {
            __builtin_prefetch((const void *)(ahead + line));
        }
    }
}

/* With a `spare` register, the one output is computed there and then streamed out. */
static void evaluate_run(struct worker *worker, const struct tc_program *program, const struct walk *walk,
                         const int64_t offsets[], char **slots, char *spare) {
    int output = program->operand_count;
    int64_t length = walk->length[walk->rank - 1];
    int64_t share = round_up(ceil_div(BATCH, program->step_count), WIDEST_VECTOR / sizeof(int16_t));
    int64_t count = 0;
    for (int64_t done = 0; done < length; done += count) {
        count = min_i64(BATCH, length - done);
        for (int i = 0; i < walk->arrays; i++) slots[i] = walk->start[i] + offsets[i] + done * walk->size[i];
        char *to = slots[output];
        if (spare) {
            slots[output] = spare;
            /* A batch that ends with a cache line lets the later ones stream whole lines only. */
            if (done + count < length) count -= (uintptr_t)to % WIDEST_VECTOR / walk->size[output];
        }
        for (int i = 0; i < program->step_count; i++) {
            prefetch(walk, slots, program->operand_count, i * share, min_i64((i + 1) * share, count));
            run_step(worker, &program->steps[i], slots, count);
        }
        if (spare) kernels->stream_out(to, spare, count * walk->size[output], false);
    }
}

/* Moves on to the next run, as an odometer does. Returns false after the last. */
static bool next_run(const struct walk *walk, int64_t positions[], int64_t offsets[]) {
    for (int axis = walk->rank - 2; axis >= 0; axis--) {
        bool wraps = positions[axis] + 1 == walk->length[axis];
        int64_t steps = wraps ? -positions[axis] : 1;
        positions[axis] += steps;
        for (int i = 0; i < walk->arrays; i++) offsets[i] += steps * walk->stride[axis][i];
        if (!wraps) return true;
    }
    return false;
}

void evaluate_box(struct worker *worker, const struct evaluator *evaluator, int64_t number, const struct axes *box,
                  int cursor, const struct outputs *outputs) {
    const struct tc_program *program = evaluator->program;
    int operands = program->operand_count;
    int mark = arena_mark(worker);

    struct walk walk;
    walk.arrays = operands + program->output_count;
    for (int i = 0; i < operands; i++) walk.size[i] = SIZE_OF(evaluator->operands[i].type);
    for (int i = 0; i < program->output_count; i++) {
        walk.size[operands + i] = SIZE_OF(program->output_types[i]);
        walk.start[operands + i] = outputs->data[i];
    }
    find_starts(&walk, evaluator, number);
    find_strides(&walk, evaluator, box, cursor, outputs->cursor);
    for (int i = 0; i < operands; i++) stage_operand(worker, &walk, i, &evaluator->operands[i]);
    for (int i = operands; i < walk.arrays && outputs->cursor == DENSE; i++) set_dense_strides(&walk, i);
    lengthen_run(&walk);
    find_prefetch_distances(&walk, operands);

    char **slots = alloc_slots(worker, program, min_i64(BATCH, walk.length[walk.rank - 1]));
    char *spare = outputs->is_streamed ? arena_alloc(worker, REGISTER_BYTES) : NULL;
    int64_t positions[TC_MAX_RANK];
    int64_t offsets[MAX_ARRAYS];
    memset(positions, 0, walk.rank * sizeof *positions);
    memset(offsets, 0, walk.arrays * sizeof *offsets);
    do {
        evaluate_run(worker, program, &walk, offsets, slots, spare);
    } while (next_run(&walk, positions, offsets));
    if (spare) kernels->stream_out(spare, spare + WIDEST_VECTOR, 0, true);
    arena_release(worker, mark);
}

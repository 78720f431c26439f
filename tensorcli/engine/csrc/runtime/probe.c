/* Loops that only read memory or only multiply and add. Timing them gives the machine's limits, against which the speed
 * of a job can be judged. */
#include "kernels/kernels.h"

enum { READ_TASK_BYTES = MIB };

struct buffer {
    const char *data;
    int64_t size;
};

static void read_task(const void *job, int64_t task, struct worker *worker) {
    const struct buffer *buffer = job;
    int64_t start = task * READ_TASK_BYTES;
    /* Storing a value that depends on the data keeps the compiler from dropping the reads. */
    uint64_t *checksum = arena_alloc(worker, sizeof *checksum);
    *checksum = kernels->read_memory(buffer->data + start, min_i64(READ_TASK_BYTES, buffer->size - start));
}

int tc_read_memory(const void *data, int64_t size, int threads) {
    struct buffer buffer = {.data = data, .size = size};
    return run_tasks(read_task, &buffer, ceil_div(size, READ_TASK_BYTES), threads);
}

static void multiply_add_task(const void *rounds, int64_t task, struct worker *worker) {
    (void)task;
    (void)worker;
    kernels->multiply_add(*(const int64_t *)rounds);
}

double tc_multiply_add(int64_t rounds, int threads) {
    run_tasks(multiply_add_task, &rounds, threads, threads);
    double operations_per_round = kernels->multiply_add(1);
    return operations_per_round * rounds * threads;
}

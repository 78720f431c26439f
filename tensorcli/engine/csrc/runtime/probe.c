/* The plainest loops there are, as yardsticks for everything else. */
#include "kernels/kernels.h"

enum { READ_TASK_BYTES = MIB };

struct buffer {
    const char *data;
    int64_t size;
};

static void read_task(const void *job, int64_t task, struct worker *worker) {
    const struct buffer *buffer = job;
    int64_t start = task * READ_TASK_BYTES;
    *(uint64_t *)arena_alloc(worker, 8) =
        kernels->read_memory(buffer->data + start, min_i64(READ_TASK_BYTES, buffer->size - start));
}

int tc_read_memory(const void *data, int64_t size, int threads) {
    return run_tasks(read_task, &(struct buffer){data, size}, ceil_div(size, READ_TASK_BYTES), threads);
}

static void multiply_add_task(const void *rounds, int64_t task, struct worker *worker) {
    (void)task, (void)worker;
    kernels->multiply_add(*(const int64_t *)rounds);
}

double tc_multiply_add(int64_t rounds, int threads) {
    run_tasks(multiply_add_task, &rounds, threads, threads);
    return kernels->multiply_add(1) * rounds * threads;
}

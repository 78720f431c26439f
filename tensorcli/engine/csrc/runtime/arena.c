/* The arena is a stack of separately allocated buffers. Releasing one keeps its memory for the next request at the same
 * height. The tasks of a job make much the same requests, so after the first few they no longer call the allocator. */
#include "arena.h"

#include <pthread.h>
#include <setjmp.h>

enum {
    MAX_BUFFERS = 48 + TC_MAX_OPERANDS,
    KEPT_BUFFER_BYTES = 2 * MIB, /* larger buffers are freed when the tasks have run */
};

struct buffer {
    void *data;
    int64_t bytes; /* with the slack */
};

struct worker {
    struct buffer buffers[MAX_BUFFERS];
    int used;     /* how many buffers are live */
    int status;   /* why the task failed */
    jmp_buf exit; /* in `run_until_failure` */
};

static pthread_key_t worker_key;

void fail_task(struct worker *worker, int status) {
    worker->status = status;
    _longjmp(worker->exit, 1);
}

static void drop_buffer(struct worker *worker, int index) {
    free(worker->buffers[index].data);
    worker->buffers[index].data = NULL;
    worker->buffers[index].bytes = 0;
}

void *arena_alloc(struct worker *worker, int64_t bytes) {
    int index = worker->used;
    if (index >= MAX_BUFFERS) fail_task(worker, TC_OUT_OF_MEMORY);
    worker->used++;
    bytes = round_up(bytes, WIDEST_VECTOR) + SLACK;
    if (worker->buffers[index].bytes < bytes) {
        drop_buffer(worker, index);
        void *data;
        int error = posix_memalign(&data, WIDEST_VECTOR, bytes);
        if (error) fail_task(worker, TC_OUT_OF_MEMORY);
        /* Kernels read slack that nothing has written, so it must not be left uninitialized. */
        memset(data, 0, bytes);
        worker->buffers[index] = (struct buffer){.data = data, .bytes = bytes};
    }
    return worker->buffers[index].data;
}

int arena_mark(const struct worker *worker) { return worker->used; }
void arena_release(struct worker *worker, int mark) { worker->used = mark; }

static void drop_buffers_over(struct worker *worker, int64_t bytes) {
    for (int index = 0; index < MAX_BUFFERS; index++) {
        if (worker->buffers[index].bytes > bytes) drop_buffer(worker, index);
    }
}

static void destroy_worker(void *worker) {
    drop_buffers_over(worker, 0);
    free(worker);
}

static void create_worker_key(void) { pthread_key_create(&worker_key, destroy_worker); }

struct worker *this_threads_worker(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_worker_key);
    struct worker *worker = pthread_getspecific(worker_key);
    if (worker) return worker;
    worker = calloc(1, sizeof *worker);
    pthread_setspecific(worker_key, worker);
    return worker;
}

int run_until_failure(struct worker *worker, void (*function)(void *context, struct worker *), void *context) {
    worker->status = TC_OK;
    /* This gives 0 now, and 1 when `fail_task` jumps back. C does not allow its value to be assigned. */
    if (_setjmp(worker->exit) == 0) function(context, worker);
    drop_buffers_over(worker, KEPT_BUFFER_BYTES);
    return worker->status;
}

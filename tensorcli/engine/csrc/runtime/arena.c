#include "arena.h"

#include <pthread.h>
#include <setjmp.h>

enum {
    MAX_BUFFERS = 48,
    KEPT_BUFFER_BYTES = 2 * MIB, /* larger buffers are freed when the tasks have run */
};

struct worker {
    struct {
        void *data;
        int64_t bytes;
    } buffers[MAX_BUFFERS];
    int used, status;
    jmp_buf exit;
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
    int index = worker->used++;
    if (index >= MAX_BUFFERS) fail_task(worker, TC_OUT_OF_MEMORY);
    bytes = round_up(bytes, WIDEST_VECTOR) + SLACK;
    if (worker->buffers[index].bytes < bytes) {
        drop_buffer(worker, index);
        void *data;
        if (posix_memalign(&data, WIDEST_VECTOR, bytes)) fail_task(worker, TC_OUT_OF_MEMORY);
        worker->buffers[index].data = memset(data, 0, bytes);
        worker->buffers[index].bytes = bytes;
    }
    return worker->buffers[index].data;
}

int arena_mark(const struct worker *worker) { return worker->used; }
void arena_release(struct worker *worker, int arena_mark) { worker->used = arena_mark; }

static void drop_buffers_over(struct worker *worker, int64_t bytes) {
    for (int index = 0; index < MAX_BUFFERS; index++)
        if (worker->buffers[index].bytes > bytes) drop_buffer(worker, index);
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
    if (!_setjmp(worker->exit)) function(context, worker);
    drop_buffers_over(worker, KEPT_BUFFER_BYTES);
    return worker->status;
}

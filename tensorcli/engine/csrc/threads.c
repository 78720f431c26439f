#define _GNU_SOURCE
#include "threads.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum {
    MAX_THREADS = 256,
    MAX_BUFFERS = 48,
    KEPT_BUFFER_BYTES = 2 * MIB, /* larger scratch buffers do not outlive their batch */
    SPIN_NANOSECONDS = 200000,   /* long enough to bridge the Python between two blocks */
};

struct worker {
    struct {
        void *data;
        int64_t bytes;
    } buffers[MAX_BUFFERS];
    int taken, status;
    jmp_buf exit;
};

/* Each seat starts on its own stretch of the tasks, so that threads stream through separate memory, and then helps
 * with the others' stretches. */
struct batch {
    task_function *function;
    const void *job;
    int seats, seated;
    atomic_int helping, status;
    struct {
        _Alignas(64) atomic_int_fast64_t next;
        int64_t end;
    } stretches[MAX_THREADS];
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t posted, drained;
    struct batch *open;
    atomic_uint generation;
    int helpers, placed;
    pthread_t helper[MAX_THREADS];
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .posted = PTHREAD_COND_INITIALIZER, .drained = PTHREAD_COND_INITIALIZER};

static pthread_key_t worker_key;

void fail(struct worker *worker, int status) {
    worker->status = status;
    _longjmp(worker->exit, 1);
}

static void drop_buffer(struct worker *worker, int index) {
    free(worker->buffers[index].data);
    worker->buffers[index].data = NULL;
    worker->buffers[index].bytes = 0;
}

void *take(struct worker *worker, int64_t bytes) {
    int index = worker->taken++;
    if (index >= MAX_BUFFERS) fail(worker, TC_OUT_OF_MEMORY);
    bytes = round_up(bytes, WIDEST_VECTOR) + SLACK;
    if (worker->buffers[index].bytes < bytes) {
        drop_buffer(worker, index);
        void *data;
        if (posix_memalign(&data, WIDEST_VECTOR, bytes)) fail(worker, TC_OUT_OF_MEMORY);
        worker->buffers[index].data = memset(data, 0, bytes);
        worker->buffers[index].bytes = bytes;
    }
    return worker->buffers[index].data;
}

int mark(const struct worker *worker) { return worker->taken; }
void release(struct worker *worker, int mark) { worker->taken = mark; }

static void drop_buffers_over(struct worker *worker, int64_t bytes) {
    for (int index = 0; index < MAX_BUFFERS; index++)
        if (worker->buffers[index].bytes > bytes) drop_buffer(worker, index);
}

static void destroy_worker(void *worker) {
    drop_buffers_over(worker, 0);
    free(worker);
}

static void claim_tasks(struct batch *batch, int seat, struct worker *worker) {
    for (int turn = 0; turn < batch->seats; turn++) {
        int owner = (seat + turn) % batch->seats;
        for (int64_t task; !batch->status && (task = batch->stretches[owner].next++) < batch->stretches[owner].end;) {
            worker->taken = 0;
            batch->function(batch->job, task, worker);
        }
    }
}

static __attribute__((noinline)) void claim_until_failure(struct batch *batch, int seat, struct worker *worker) {
    if (_setjmp(worker->exit)) batch->status = worker->status;
    else claim_tasks(batch, seat, worker);
}

static void work(struct batch *batch, int seat) {
    struct worker *worker = pthread_getspecific(worker_key);
    if (!worker && (worker = calloc(1, sizeof *worker))) pthread_setspecific(worker_key, worker);
    if (!worker) {
        batch->status = TC_OUT_OF_MEMORY;
        return;
    }
    /* Another library may have left this thread flushing denormals to zero. */
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    claim_until_failure(batch, seat, worker);
    fesetenv(&callers);
    drop_buffers_over(worker, KEPT_BUFFER_BYTES);
}

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * (int64_t)1000000000 + time.tv_nsec;
}

static bool spin(int64_t since) {
    sched_yield();
    return now() - since < SPIN_NANOSECONDS;
}

static void *help(void *unused) {
    for (unsigned seen = 0;;) {
        for (int64_t since = now(); pool.generation == seen && spin(since);) {}
        pthread_mutex_lock(&pool.lock);
        while (pool.generation == seen) pthread_cond_wait(&pool.posted, &pool.lock);
        seen = pool.generation;
        struct batch *batch = pool.open;
        int seat = batch && batch->seated < batch->seats ? batch->seated++ : 0;
        if (seat) batch->helping++;
        pthread_mutex_unlock(&pool.lock);
        if (!seat) continue;
        work(batch, seat);
        pthread_mutex_lock(&pool.lock);
        batch->helping--; /* the last touch: the batch lives on its caller's stack */
        pthread_cond_broadcast(&pool.drained);
        pthread_mutex_unlock(&pool.lock);
    }
    return unused;
}

/* Helpers leave every signal to the program's own threads, but for the faults they cause themselves. */
static void start_helpers(int wanted) {
    if (pool.helpers >= wanted) return;
    sigset_t blocked, previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    while (pool.helpers < wanted && !pthread_create(&pool.helper[pool.helpers], NULL, help, NULL))
        pthread_detach(pool.helper[pool.helpers++]);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

/* Linux often wakes a thread on its waker's CPU and takes many milliseconds to move it, longer than most jobs last.
 * So helpers may use every CPU that the caller may, but for the one that it is on. */
static void keep_helpers_off_this_cpu(void) {
#ifdef __linux__
    static cpu_set_t applied;
    cpu_set_t others;
    int cpu = sched_getcpu();
    if (cpu < 0 || sched_getaffinity(0, sizeof others, &others)) return;
    if (CPU_COUNT(&others) > 1) CPU_CLR(cpu, &others);
    if (!CPU_EQUAL(&others, &applied)) pool.placed = 0;
    applied = others;
    while (pool.placed < pool.helpers) pthread_setaffinity_np(pool.helper[pool.placed++], sizeof others, &others);
#endif
}

/* One batch has the helpers at a time; a caller that finds them busy works alone. */
static bool post(struct batch *batch) {
    pthread_mutex_lock(&pool.lock);
    bool is_free = !pool.open;
    if (is_free) {
        start_helpers(batch->seats - 1);
        keep_helpers_off_this_cpu();
        pool.open = batch;
        pool.generation++;
    }
    pthread_mutex_unlock(&pool.lock);
    if (is_free) pthread_cond_broadcast(&pool.posted);
    return is_free;
}

static void withdraw(struct batch *batch) {
    pthread_mutex_lock(&pool.lock);
    pool.open = NULL;
    pthread_mutex_unlock(&pool.lock);
    for (int64_t since = now(); batch->helping && spin(since);) {}
    if (!batch->helping) return;
    pthread_mutex_lock(&pool.lock);
    while (batch->helping) pthread_cond_wait(&pool.drained, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
}

/* A forked child has none of the helpers, and may have copied the lock while one of them held it. */
static void forget_helpers(void) {
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.posted, NULL);
    pthread_cond_init(&pool.drained, NULL);
    pool.open = NULL;
    pool.helpers = pool.placed = 0;
}

static void set_up(void) {
    pthread_key_create(&worker_key, destroy_worker);
    pthread_atfork(NULL, NULL, forget_helpers);
}

int run_tasks(task_function *function, const void *job, int64_t count, int threads) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    struct batch batch;
    batch.function = function;
    batch.job = job;
    batch.seats = clamp(least(threads, count), 1, MAX_THREADS);
    batch.seated = 1;
    atomic_init(&batch.helping, 0);
    atomic_init(&batch.status, TC_OK);
    for (int seat = 0; seat < batch.seats; seat++) {
        atomic_init(&batch.stretches[seat].next, count * seat / batch.seats);
        batch.stretches[seat].end = count * (seat + 1) / batch.seats;
    }
    bool posted = batch.seats > 1 && post(&batch);
    work(&batch, 0);
    if (posted) withdraw(&batch);
    return batch.status;
}

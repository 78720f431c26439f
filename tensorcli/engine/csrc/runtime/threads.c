#define _GNU_SOURCE
#include "threads.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum {
    MAX_THREADS = 256,
    SPIN_NANOSECONDS = 200000, /* long enough to bridge the Python between two blocks */
};

/* Each thread starts on its own range of the tasks, so that threads stream through separate memory, and then helps
 * with the others' ranges. */
struct batch {
    task_function *function;
    const void *job;
    int thread_count, joined_threads;
    atomic_int helping, status;
    struct {
        _Alignas(64) atomic_int_fast64_t next;
        int64_t end;
    } ranges[MAX_THREADS];
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t posted, drained;
    struct batch *open;
    atomic_uint generation;
    int helpers, placed;
    pthread_t helper[MAX_THREADS];
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .posted = PTHREAD_COND_INITIALIZER, .drained = PTHREAD_COND_INITIALIZER};

/* One thread's part in a batch. */
struct participant {
    struct batch *batch;
    int thread;
};

static void claim_tasks(void *context, struct worker *worker) {
    const struct participant *participant = context;
    struct batch *batch = participant->batch;
    for (int turn = 0; turn < batch->thread_count; turn++) {
        int owner = (participant->thread + turn) % batch->thread_count;
        while (batch->status == TC_OK) {
            int64_t task = batch->ranges[owner].next++;
            if (task >= batch->ranges[owner].end) break;
            arena_release(worker, 0);
            batch->function(batch->job, task, worker);
        }
    }
}

static void work(struct batch *batch, int thread) {
    struct worker *worker = this_threads_worker();
    if (!worker) {
        batch->status = TC_OUT_OF_MEMORY;
        return;
    }
    /* Another library may have left this thread flushing denormals to zero. */
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    int status = run_until_failure(worker, claim_tasks, &(struct participant){.batch = batch, .thread = thread});
    if (status != TC_OK) batch->status = status;
    fesetenv(&callers);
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
        int thread = batch && batch->joined_threads < batch->thread_count ? batch->joined_threads++ : 0;
        if (thread) batch->helping++;
        pthread_mutex_unlock(&pool.lock);
        if (!thread) continue;
        work(batch, thread);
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
        start_helpers(batch->thread_count - 1);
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

static void set_up(void) { pthread_atfork(NULL, NULL, forget_helpers); }

int run_tasks(task_function *function, const void *job, int64_t count, int threads) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    struct batch batch;
    batch.function = function;
    batch.job = job;
    batch.thread_count = clamp(min_i64(threads, count), 1, MAX_THREADS);
    batch.joined_threads = 1;
    atomic_init(&batch.helping, 0);
    atomic_init(&batch.status, TC_OK);
    for (int thread = 0; thread < batch.thread_count; thread++) {
        atomic_init(&batch.ranges[thread].next, count * thread / batch.thread_count);
        batch.ranges[thread].end = count * (thread + 1) / batch.thread_count;
    }
    bool posted = batch.thread_count > 1 && post(&batch);
    work(&batch, 0);
    if (posted) withdraw(&batch);
    return batch.status;
}

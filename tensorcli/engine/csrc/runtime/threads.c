/* A pool of helper threads, which start on first use and last as long as the process. A caller of `run_tasks` posts its
 * tasks as a batch, works on them along with any helpers that join, and then withdraws the batch and waits for those
 * helpers to leave it. Threads spin briefly before they sleep, because waking one takes longer than many tasks do. */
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

/* Consecutive tasks. Each range has its own cache line, so that threads claiming from different ones do not contend. */
struct task_range {
    _Alignas(WIDEST_VECTOR) atomic_int_fast64_t next; /* the first that no thread has claimed */
    int64_t end;
};

/* The tasks of one `run_tasks`. Each thread starts on its own range of them, so that threads stream through separate
 * memory, and then helps with the other ranges. */
struct batch {
    task_function *function;
    const void *job;
    int thread_count;   /* how many threads may take part, with the caller */
    int joined_threads; /* how many have; the pool's lock guards this */
    atomic_int helping; /* how many helpers are still using the batch */
    atomic_int status;  /* a tc_status */
    struct task_range ranges[MAX_THREADS];
};

static struct {
    pthread_mutex_t lock;   /* held to change any field below */
    pthread_cond_t posted;  /* signalled when `generation` rises */
    pthread_cond_t drained; /* signalled when a helper leaves a batch */
    struct batch *open;     /* the batch that helpers may join, or NULL */
    atomic_uint generation; /* how many batches have been posted */
    int helpers;            /* how many have been started */
    int placed;             /* how many of those have the present CPU affinity */
    pthread_t helper[MAX_THREADS];
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER, .posted = PTHREAD_COND_INITIALIZER, .drained = PTHREAD_COND_INITIALIZER};

/* One thread's part in a batch. */
struct participant {
    struct batch *batch;
    int thread; /* 0 for the caller, and then in the order of joining */
};

/* Runs tasks until none is left or one has failed. */
static void claim_tasks(void *context, struct worker *worker) {
    const struct participant *participant = context;
    struct batch *batch = participant->batch;
    for (int turn = 0; turn < batch->thread_count; turn++) {
        int owner = (participant->thread + turn) % batch->thread_count;
        while (batch->status == TC_OK) {
            int64_t task = atomic_fetch_add(&batch->ranges[owner].next, 1);
            if (task >= batch->ranges[owner].end) break;
            arena_release(worker, EMPTY_ARENA);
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
    struct participant participant = {.batch = batch, .thread = thread};
    int status = run_until_failure(worker, claim_tasks, &participant);
    if (status != TC_OK) batch->status = status;
    fesetenv(&callers);
}

static int64_t now_in_nanoseconds(void) {
    const int64_t NANOSECONDS_PER_SECOND = 1000000000;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * NANOSECONDS_PER_SECOND + time.tv_nsec;
}

/* Returns when a batch after generation `seen` has been posted, or when it is time to sleep instead. */
static void spin_until_posted(unsigned seen) {
    int64_t deadline = now_in_nanoseconds() + SPIN_NANOSECONDS;
    while (pool.generation == seen && now_in_nanoseconds() < deadline) sched_yield();
}

/* Waits for a batch after generation `seen`, updates that, and joins the batch. The participant has no batch if it was
 * already withdrawn or had all the threads that it wanted. */
static struct participant join_next_batch(unsigned *seen) {
    spin_until_posted(*seen);
    pthread_mutex_lock(&pool.lock);
    while (pool.generation == *seen) pthread_cond_wait(&pool.posted, &pool.lock);
    *seen = pool.generation;
    struct participant participant = {.batch = NULL};
    struct batch *batch = pool.open;
    if (batch && batch->joined_threads < batch->thread_count) {
        participant = (struct participant){.batch = batch, .thread = batch->joined_threads};
        batch->joined_threads++;
        batch->helping++;
    }
    pthread_mutex_unlock(&pool.lock);
    return participant;
}

static void leave_batch(struct batch *batch) {
    pthread_mutex_lock(&pool.lock);
    /* The batch is on its caller's stack, and may be gone as soon as this count is 0. */
    batch->helping--;
    pthread_cond_broadcast(&pool.drained);
    pthread_mutex_unlock(&pool.lock);
}

/* A helper's whole life. */
static void *help(void *unused) {
    unsigned seen = 0;
    while (true) {
        struct participant participant = join_next_batch(&seen);
        if (!participant.batch) continue;
        work(participant.batch, participant.thread);
        leave_batch(participant.batch);
    }
    return unused;
}

/* Helpers inherit a mask that leaves every signal to the program's own threads, except the faults that they cause
 * themselves. If the system refuses more threads, the pool makes do with those that it has. */
static void start_helpers(int wanted) {
    if (pool.helpers >= wanted) return;
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    while (pool.helpers < wanted) {
        int error = pthread_create(&pool.helper[pool.helpers], NULL, help, NULL);
        if (error) break;
        pthread_detach(pool.helper[pool.helpers]);
        pool.helpers++;
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

/* Linux often wakes a thread on its waker's CPU and takes many milliseconds to move it, longer than most jobs last.
 * So helpers may use every CPU that the caller may, except the one that it is on. */
static void keep_helpers_off_this_cpu(void) {
#ifdef __linux__
    static cpu_set_t applied;
    cpu_set_t others;
    int cpu = sched_getcpu();
    if (cpu < 0) return;
    int error = sched_getaffinity(0, sizeof others, &others);
    if (error) return;
    if (CPU_COUNT(&others) > 1) CPU_CLR(cpu, &others);
    if (!CPU_EQUAL(&others, &applied)) pool.placed = 0;
    applied = others;
    while (pool.placed < pool.helpers) {
        pthread_setaffinity_np(pool.helper[pool.placed], sizeof others, &others);
        pool.placed++;
    }
#endif
}

/* Opens the batch to the helpers. Only one can be open at a time, so this returns false if another is, and the caller
 * then works alone. */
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

/* Lets no more helpers join the batch, and waits for those that have to leave it. */
static void withdraw(struct batch *batch) {
    pthread_mutex_lock(&pool.lock);
    pool.open = NULL;
    pthread_mutex_unlock(&pool.lock);
    int64_t deadline = now_in_nanoseconds() + SPIN_NANOSECONDS;
    while (batch->helping > 0 && now_in_nanoseconds() < deadline) sched_yield();
    if (batch->helping == 0) return;
    pthread_mutex_lock(&pool.lock);
    while (batch->helping > 0) pthread_cond_wait(&pool.drained, &pool.lock);
    pthread_mutex_unlock(&pool.lock);
}

/* A forked child has none of the helpers, and may have copied the lock while one of them held it. */
static void forget_helpers(void) {
    pthread_mutex_init(&pool.lock, NULL);
    pthread_cond_init(&pool.posted, NULL);
    pthread_cond_init(&pool.drained, NULL);
    pool.open = NULL;
    pool.helpers = 0;
    pool.placed = 0;
}

static void set_up(void) { pthread_atfork(NULL, NULL, forget_helpers); }

int run_tasks(task_function *function, const void *job, int64_t count, int threads) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
    struct batch batch; /* an initializer would zero all 16 KiB of its ranges */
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
    bool posted = false;
    if (batch.thread_count > 1) posted = post(&batch);
    work(&batch, 0);
    if (posted) withdraw(&batch);
    return batch.status;
}

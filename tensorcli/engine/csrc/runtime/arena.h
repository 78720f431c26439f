/* A thread's scratch memory, and the way out of a task that cannot go on.
 *
 * `fail_task` leaves the running task by longjmp, and so does `arena_alloc` when there is no memory. So may any
 * function that takes a `struct worker`. Nothing is unwound: across such a call, a task must hold no lock and no memory
 * but the arena's, and may leave its results half written. A worker is for use inside a task, on its own thread. */
#pragma once

#include "engine.h"

struct worker;

/* Every buffer is aligned to the widest vector and followed by SLACK bytes, so that loops may round their counts up. */
enum { SLACK = 8 * WIDEST_VECTOR };

/* Never returns NULL: it jumps out of the task with TC_OUT_OF_MEMORY instead. The buffer holds whatever it last did,
 * and lasts until the task ends or an earlier mark is released. */
void *arena_alloc(struct worker *, int64_t bytes);
/* The arena is a stack. Releasing a mark gives back every buffer that was allocated after the mark was made. */
int arena_mark(const struct worker *);
void arena_release(struct worker *, int mark);

/* Jumps out of the task. No more tasks start, and `run_tasks` returns `status`. */
_Noreturn void fail_task(struct worker *, int status);

/* ---- For the thread pool ---- */

/* This thread's worker, which is made on first use and freed when the thread ends; NULL if there is no memory. */
struct worker *this_threads_worker(void);
/* Calls `function`, and is where a failing task jumps to. Returns the status of the failure, or TC_OK. */
int run_until_failure(struct worker *, void (*function)(void *context, struct worker *), void *context);

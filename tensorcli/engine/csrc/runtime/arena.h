/* A thread's scratch memory (its arena), and the way out of a task that cannot go on.
 *
 * `fail_task` leaves the running task by longjmp, and so does `arena_alloc` when there is no memory. So may any
 * function that takes a `struct worker`. Nothing is unwound: across such a call, a task must hold no lock and no memory
 * but the arena's, and may leave its results half written. */
#pragma once

#include "engine.h"

/* One thread's arena, and the place that its failing task jumps to. Use it only inside a task, on its own thread. */
struct worker;

/* Every buffer is aligned to the widest vector and followed by this many spare bytes, its slack. A loop may therefore
 * round its count up to whole vectors, and needs no code for the remainder. */
enum { SLACK = 8 * WIDEST_VECTOR };

/* Never returns NULL: it jumps out of the task with TC_OUT_OF_MEMORY instead. The buffer is not cleared, and lasts
 * until the task ends or an earlier mark is released. Only a few dozen can be live at once, so a loop that allocates
 * must also release. */
void *arena_alloc(struct worker *, int64_t bytes);
/* The arena is a stack. Releasing a mark gives back every buffer that was allocated after the mark was made. Neither
 * function jumps. */
int arena_mark(const struct worker *);
void arena_release(struct worker *, int mark);
enum { EMPTY_ARENA = 0 }; /* the mark that every task starts with */

/* Jumps out of the task. No more tasks start, and `run_tasks` returns `status`. */
_Noreturn void fail_task(struct worker *, int status);

/* ---- For the thread pool ---- */

/* This thread's worker, which is made on first use and freed when the thread ends; NULL if there is no memory. */
struct worker *this_threads_worker(void);
/* Calls `function`, and is where a failing task jumps to. Returns the status of the failure, or TC_OK. */
int run_until_failure(struct worker *, void (*function)(void *context, struct worker *), void *context);

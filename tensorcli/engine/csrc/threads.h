/* The engine's thread pool, and each thread's scratch memory. */
#pragma once

#include "engine.h"

struct worker;
typedef void task_function(const void *job, int64_t task, struct worker *);

/* Runs tasks 0 to count - 1 on up to `threads` threads, the caller among them, and returns a tc_status.
 * Which thread runs a task is unspecified, so a task's result must depend on its number alone. */
int run_tasks(task_function *, const void *job, int64_t count, int threads);

/* Leaves the task at once and makes run_tasks return `status`. */
_Noreturn void fail(struct worker *, int status);

/* Scratch memory is a stack: what a task takes is given back by `release`, or when the task ends. Every buffer is
 * aligned to the widest vector and followed by SLACK bytes, so that loops may round their counts up. */
enum { SLACK = 8 * WIDEST_VECTOR };
void *take(struct worker *, int64_t bytes);
int mark(const struct worker *);
void release(struct worker *, int mark);

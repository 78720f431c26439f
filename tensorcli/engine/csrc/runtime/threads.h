/* The engine's thread pool. */
#pragma once

#include "arena.h"

typedef void task_function(const void *job, int64_t task, struct worker *);

/* Runs tasks 0 to count - 1 on up to `threads` threads, the caller among them, and returns a tc_status.
 * Which thread runs a task is unspecified, so a task's result must depend on its number alone. */
int run_tasks(task_function *, const void *job, int64_t count, int threads);

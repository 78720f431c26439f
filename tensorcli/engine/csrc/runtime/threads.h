/* The engine's thread pool. An action cuts its block into numbered tasks, and each task runs whole on one thread. */
#pragma once

#include "arena.h"

/* Does task number `task`. All tasks share `job`, and each starts with an empty arena. */
typedef void task_function(const void *job, int64_t task, struct worker *);

/* Runs tasks 0 to count - 1 on up to `threads` threads, the caller among them, and waits for them. A failing task's
 * jump ends here and becomes the tc_status that is returned. Which thread runs a task is unspecified, so a task's
 * result must depend on its number alone. A task must not call this, since it would share its arena with the new ones.
 */
int run_tasks(task_function *, const void *job, int64_t count, int threads);

/* Signal handlers that share the process with those of the program that loaded the engine. */
#pragma once

#include <signal.h>

#include "engine.h"

/* Runs inside a signal handler. Returns whether it dealt with the signal. */
typedef bool signal_filter(int number, const siginfo_t *);

/* Puts `filter` in front of the signal's present handler, which still gets whatever the filter declines. A signal can
 * have one filter only. Call this each time before relying on it, since the host may have installed a handler since. */
void filter_signal(int number, signal_filter *filter);

/* Whether the signal came from `kill`, `raise` or the like, and not from an instruction that faulted. */
INLINE bool was_sent(const siginfo_t *info) { return info->si_code == SI_USER || info->si_code < 0; }

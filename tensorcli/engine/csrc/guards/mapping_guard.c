/* Reading a mapped page that its file no longer has raises SIGBUS, on whichever thread reads it. The handler here
 * puts zeros in place of a guarded mapping and notes it, so that the job can end with an error instead. */
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "signals.h"

enum { SLOTS = 4096 };

static struct {
    atomic_bool taken;
    atomic_bool tripped; /* a page of the mapping was lost */
    atomic_uintptr_t start;
    /* It is set after `start`, and is 0 in a free slot. The handler cannot lock, so it reads this before and after
     * `start` to see that the two belong together. */
    atomic_uintptr_t end;
} guards[SLOTS];

static atomic_uintptr_t page_size;

/* Declines any signal but a fault inside a guarded mapping. */
static bool replace_lost_pages(int number, const siginfo_t *info) {
    (void)number;
    if (was_sent(info)) return false;
    uintptr_t address = (uintptr_t)info->si_addr;
    for (int slot = 0; slot < SLOTS; slot++) {
        uintptr_t end = guards[slot].end;
        uintptr_t start = guards[slot].start;
        bool slot_was_reused = end != guards[slot].end;
        if (address < start || address >= end || slot_was_reused) continue;
        start -= start % page_size;
        guards[slot].tripped = true;
        void *zeros = mmap((void *)start, end - start, PROT_READ, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0);
        if (zeros != MAP_FAILED) return true;
    }
    return false;
}

int tc_guard_mapping(const void *start, size_t size) {
    page_size = sysconf(_SC_PAGESIZE);
    filter_signal(SIGBUS, replace_lost_pages);
    for (int slot = 0; slot < SLOTS; slot++) {
        bool was_taken = atomic_exchange(&guards[slot].taken, true);
        if (was_taken) continue;
        guards[slot].tripped = false;
        guards[slot].start = (uintptr_t)start;
        guards[slot].end = (uintptr_t)start + size;
        return slot;
    }
    return -1;
}

bool tc_guard_tripped(int slot) { return guards[slot].tripped; }

void tc_guard_release(int slot) {
    guards[slot].end = 0;
    guards[slot].taken = false;
}

/* Reading a mapped page that its file no longer has raises SIGBUS, on whichever thread reads it. The handler here
 * puts zeros in place of a guarded mapping and notes it, so that the job can end with an error instead. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine.h"

enum { SLOTS = 4096 };

static struct {
    atomic_bool taken, tripped;
    atomic_uintptr_t start, end; /* `end` is 0 whenever `start` is not to be trusted */
} guards[SLOTS];

static struct sigaction previous;
static uintptr_t page_size;

static void on_bus_error(int number, siginfo_t *info, void *context) {
    (void)context;
    uintptr_t address = (uintptr_t)info->si_addr;
    for (int slot = 0; slot < SLOTS; slot++) {
        uintptr_t end = guards[slot].end, start = guards[slot].start;
        if (address < start || address >= end || end != guards[slot].end) continue;
        start -= start % page_size;
        guards[slot].tripped = true;
        if (mmap((void *)start, end - start, PROT_READ, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0) != MAP_FAILED)
            return;
    }
    sigaction(number, &previous, NULL);
    raise(number);
}

static void install_handler(void) {
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    sigemptyset(&action.sa_mask);
    page_size = sysconf(_SC_PAGESIZE);
    sigaction(SIGBUS, &action, &previous);
}

int tc_guard_mapping(const void *start, size_t size) {
    static pthread_once_t installed = PTHREAD_ONCE_INIT;
    pthread_once(&installed, install_handler);
    for (int slot = 0; slot < SLOTS; slot++)
        if (!atomic_exchange(&guards[slot].taken, true)) {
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

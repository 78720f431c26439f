/* Ends the process with a prepared message when a library crashes or runs out of processor time. The process may be in
 * any state by then, so the handler reads only static memory and calls only `write` and `_exit`. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "signals.h"

enum { ALTERNATE_STACK_BYTES = 256 * KIB };

struct message {
    size_t size;
    char text[TC_MAX_CRASH_MESSAGE];
};

static struct {
    atomic_bool is_armed; /* false while the other fields change */
    struct message on_crash;
    struct message on_alarm;
    int descriptor; /* to write the message to */
    int status;     /* to exit with */
} guard;

static void write_message(const struct message *message) {
    size_t done = 0;
    while (done < message->size) {
        ssize_t written = write(guard.descriptor, message->text + done, message->size - done);
        if (written < 0 && errno == EINTR) continue;
        if (written <= 0) return;
        done += written;
    }
}

static bool exit_if_armed(int number, const siginfo_t *info) {
    (void)info;
    if (!guard.is_armed) return false;
    write_message(number == SIGVTALRM ? &guard.on_alarm : &guard.on_crash);
    _exit(guard.status);
}

static pthread_key_t stack_key;

static void free_alternate_stack(void *memory) {
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE, .ss_size = ALTERNATE_STACK_BYTES}, NULL);
    free(memory);
}

static void create_stack_key(void) { pthread_key_create(&stack_key, free_alternate_stack); }

/* Endless recursion leaves no room for a handler on the thread's own stack. An alternate stack that the host has set
 * serves as well as ours. */
static int provide_alternate_stack(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_stack_key);
    stack_t present;
    sigaltstack(NULL, &present);
    if (!(present.ss_flags & SS_DISABLE)) return TC_OK;
    void *memory = pthread_getspecific(stack_key);
    if (!memory) memory = malloc(ALTERNATE_STACK_BYTES);
    if (!memory) return TC_OUT_OF_MEMORY;
    pthread_setspecific(stack_key, memory);
    sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = ALTERNATE_STACK_BYTES}, NULL);
    return TC_OK;
}

static void set_message(struct message *message, const char *text) {
    message->size = strnlen(text, sizeof message->text);
    memcpy(message->text, text, message->size);
}

int tc_arm_crash_guard(const char *on_crash, const char *on_alarm, int descriptor, int status) {
    guard.is_armed = false;
    int stack_status = provide_alternate_stack();
    if (stack_status != TC_OK) return stack_status;
    set_message(&guard.on_crash, on_crash);
    set_message(&guard.on_alarm, on_alarm);
    guard.descriptor = descriptor;
    guard.status = status;
    filter_signal(SIGSEGV, exit_if_armed);
    filter_signal(SIGABRT, exit_if_armed);
    filter_signal(SIGFPE, exit_if_armed);
    filter_signal(SIGVTALRM, exit_if_armed);
    guard.is_armed = true;
    return TC_OK;
}

void tc_disarm_crash_guard(void) { guard.is_armed = false; }

/* Installs handlers that run a filter first, and pass what it declines to the handler that was there before, their
 * successor.
 *
 * A host that installs a handler over ours may keep ours, to chain to it or to put it back; Python's faulthandler does
 * both. If the same function of ours then went in front of that handler, the two would chain to each other forever.
 * So each handler that we go in front of gets a layer of its own: a separate function, whose successor never changes.
 */
#include "signals.h"

#include <errno.h>
#include <pthread.h>

enum { LAYERS = 8 };

struct filtered_signal {
    signal_filter *filter;
    int layer_count;                     /* in use */
    struct sigaction successors[LAYERS]; /* one for each layer */
};

static struct filtered_signal signals[NSIG];

static void restore_default(int number) {
    struct sigaction action = {.sa_handler = SIG_DFL};
    sigemptyset(&action.sa_mask);
    sigaction(number, &action, NULL);
}

/* Does what the system would have done if `action` were installed. */
static void pass_on(const struct sigaction *action, int number, siginfo_t *info, void *context) {
    bool is_fault = !was_sent(info) && (number == SIGBUS || number == SIGSEGV || number == SIGFPE);
    if (action->sa_handler == SIG_IGN && !is_fault) return;
    if (action->sa_handler == SIG_IGN || action->sa_handler == SIG_DFL) {
        restore_default(number);
        raise(number);
        return;
    }
    if (action->sa_flags & SA_RESETHAND) restore_default(number);
    if (action->sa_flags & SA_SIGINFO) action->sa_sigaction(number, info, context);
    else action->sa_handler(number);
}

static void handle(int layer, int number, siginfo_t *info, void *context) {
    int interrupted_errno = errno;
    bool is_handled = signals[number].filter(number, info);
    errno = interrupted_errno;
    if (!is_handled) pass_on(&signals[number].successors[layer], number, info, context);
}

#define DEFINE_LAYER(layer)                                                                                            \
    static void layer_##layer(int number, siginfo_t *info, void *context) { handle(layer, number, info, context); }
DEFINE_LAYER(0)
DEFINE_LAYER(1)
DEFINE_LAYER(2)
DEFINE_LAYER(3)
DEFINE_LAYER(4)
DEFINE_LAYER(5)
DEFINE_LAYER(6)
DEFINE_LAYER(7)

static void (*const LAYER_HANDLERS[LAYERS])(int, siginfo_t *, void *) = {
    layer_0, layer_1, layer_2, layer_3, layer_4, layer_5, layer_6, layer_7,
};

/* Whether the action is one of our layers. */
static bool is_ours(const struct sigaction *action) {
    for (int layer = 0; layer < LAYERS; layer++) {
        if (action->sa_sigaction == LAYER_HANDLERS[layer]) return true;
    }
    return false;
}

static struct sigaction present_action(int number) {
    struct sigaction present;
    sigaction(number, NULL, &present);
    return present;
}

/* The layer that leads to `successor`, which is a new one if need be; -1 if all of them lead to other handlers. */
static int layer_for(struct filtered_signal *filtered, const struct sigaction *successor) {
    for (int layer = 0; layer < filtered->layer_count; layer++) {
        const struct sigaction *known = &filtered->successors[layer];
        if (known->sa_handler == successor->sa_handler && known->sa_flags == successor->sa_flags) return layer;
    }
    if (filtered->layer_count == LAYERS) return -1;
    int layer = filtered->layer_count;
    filtered->successors[layer] = *successor;
    filtered->layer_count++;
    return layer;
}

static void install_layer(int number, signal_filter *filter) {
    struct sigaction present = present_action(number);
    if (is_ours(&present)) return;
    int layer = layer_for(&signals[number], &present);
    if (layer < 0) return;
    signals[number].filter = filter;
    /* The successor is called from our handler, so ours blocks the signals that the successor asked to have blocked. */
    struct sigaction action = {
        .sa_sigaction = LAYER_HANDLERS[layer],
        .sa_mask = present.sa_mask,
        .sa_flags = SA_SIGINFO | SA_ONSTACK | (present.sa_flags & (SA_NODEFER | SA_RESTART)),
    };
    sigaction(number, &action, NULL);
}

void filter_signal(int number, signal_filter *filter) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    /* The usual case takes no lock, since a forked child could inherit it in the hands of another thread. */
    struct sigaction present = present_action(number);
    if (is_ours(&present)) return;
    pthread_mutex_lock(&lock);
    install_layer(number, filter);
    pthread_mutex_unlock(&lock);
}

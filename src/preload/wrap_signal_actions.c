/* The functions that set what a signal does. The program's actions for our two signals are only
 * noted. Those for the others are installed with two changes, which the program never sees: a
 * handler that blocks everything leaves our signals unblocked, and one that asks for a signal stack
 * is entered through a function that finds the right stack for it. */
#include "preload/library.h"

WRAPPED(sigaction)
WRAPPED(signal)
WRAPPED(__sysv_signal)

/* What has been changed in each signal's action. */
static struct change {
    signal_handler *_Atomic handler; /* that `enter_handler` stands for */
    int added_flags;
    uint64_t unblocked;
} changes[_NSIG];

int set_real_action(int signal, const struct sigaction *action, struct sigaction *old)
{
    return real_sigaction()(signal, action, old);
}

static void enter_handler(int signal, siginfo_t *info, void *context)
{
    run_programs_handler(&THIS_SIGNAL_FRAME(info, context), signal, changes[signal].handler, true);
}

static bool has_handler(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void change_action(int signal, struct sigaction *action)
{
    struct change *change = &changes[signal];
    uint64_t *mask = bits_of(&action->sa_mask);
    uint64_t unblocked = is_blanket(*mask) ? *mask & signals_kept_unblocked() : 0;
    bool is_diverted = action->sa_flags & SA_ONSTACK && action->sa_sigaction != enter_handler;

    if ((!is_diverted && !unblocked && !change->unblocked) || !is_in_own_process())
        return;
    change->unblocked = unblocked;
    *mask &= ~unblocked;
    if (is_diverted) {
        change->handler = action->sa_sigaction;
        change->added_flags = SA_SIGINFO & ~action->sa_flags;
        action->sa_sigaction = enter_handler;
        action->sa_flags |= SA_SIGINFO;
    }
}

static int set_other_action(int signal, const struct sigaction *action, struct sigaction *old)
{
    if (signal <= 0 || signal >= _NSIG)
        return set_real_action(signal, action, old);
    struct change before = changes[signal];
    struct sigaction changed = action ? *action : (struct sigaction){0};

    if (has_handler(&changed))
        change_action(signal, &changed);
    int result = set_real_action(signal, action ? &changed : NULL, old);
    if (result != 0 || !old || !has_handler(old))
        return result;
    if (is_blanket(*bits_of(&old->sa_mask)))
        *bits_of(&old->sa_mask) |= before.unblocked;
    if (old->sa_sigaction == enter_handler) {
        old->sa_sigaction = before.handler;
        old->sa_flags &= ~before.added_flags;
    }
    return result;
}

EXPORTED int sigaction(int signal, const struct sigaction *action, struct sigaction *old)
{
    return is_our_signal(signal) ? set_programs_action(signal, action, old)
                                 : set_other_action(signal, action, old);
}

static sighandler_t set_handler(__typeof__(signal) *real, int signal, sighandler_t handler,
                                int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    struct sigaction old = {0};

    if (is_our_signal(signal))
        return set_programs_action(signal, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
    old.sa_handler = real(signal, handler);
    if (old.sa_sigaction == enter_handler)
        old.sa_sigaction = changes[signal].handler;
    return old.sa_handler;
}

EXPORTED sighandler_t signal(int number, sighandler_t handler)
{
    return set_handler(real_signal(), number, handler, SA_RESTART);
}

/* What `signal` means in a program built for strict ISO C. */
EXPORTED sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    return set_handler(real___sysv_signal(), number, handler, (int)(SA_RESETHAND | SA_NODEFER));
}

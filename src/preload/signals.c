/* Keeps our signals out of the program's way, and the program's out of ours.
 *
 * Samples come by SIGURG, which is ignored by default: no exec and no reset of handlers can make it
 * kill the program. Two pending SIGURGs merge, though, so if the program takes an interest in it,
 * as Go's runtime does, the timers move to a real-time signal. The program can set actions for both
 * signals and block them, and sees what it set; signals that are not ours are passed on to it. */
#include "preload/library.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIRST_CHOICE SIGURG
#define SECOND_CHOICE 61 /* SIGRTMAX - 3 */
#define BIT(signal) ((uint64_t)1 << ((signal)-1))
#define OUR_SIGNALS (BIT(FIRST_CHOICE) | BIT(SECOND_CHOICE))

WRAPPED(sigaction)
WRAPPED(signal)
WRAPPED(__sysv_signal)
WRAPPED(pthread_sigmask)
WRAPPED(sigtimedwait)

static atomic_bool are_claimed;
static atomic_bool first_choice_is_shared;
static struct sigaction programs_actions[2];
/* For each other signal, which of ours the program asked to have blocked in its handler. */
static _Atomic uint64_t hidden_in_handler[_NSIG];

static uint64_t *bits_of(sigset_t *set)
{
    return (uint64_t *)set;
}

static uint64_t bits_in(const sigset_t *set)
{
    return *(const uint64_t *)set;
}

static bool is_ours(int signal)
{
    return are_claimed && (signal == FIRST_CHOICE || signal == SECOND_CHOICE);
}

static struct sigaction *programs_action(int signal)
{
    return &programs_actions[signal == SECOND_CHOICE];
}

static bool has_handler(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

int timer_signal(void)
{
    return first_choice_is_shared ? SECOND_CHOICE : FIRST_CHOICE;
}

/* Never the real-time signal: a queue of those that overflows turns into a fatal SIGIO. */
int counter_signal(void)
{
    return FIRST_CHOICE;
}

static uint64_t signals_kept_unblocked(void)
{
    return first_choice_is_shared ? BIT(SECOND_CHOICE) : OUR_SIGNALS;
}

static void change_real_mask(int how, uint64_t signals, uint64_t *old)
{
    syscall(SYS_rt_sigprocmask, how, &signals, old, sizeof signals);
}

/* The program has blocked the signal, so block it after all and send it again. */
static void defer(int signal, siginfo_t *info, ucontext_t *context)
{
    self.hidden_blocked &= ~BIT(signal);
    *bits_of(&context->uc_sigmask) |= BIT(signal);
    if (info->si_code == SI_TKILL)
        syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), signal, info);
    else if (syscall(SYS_rt_sigqueueinfo, getpid(), signal, info) != 0)
        kill(getpid(), signal);
}

static void pass_on(int signal, siginfo_t *info, ucontext_t *context)
{
    struct sigaction action = *programs_action(signal);

    if (self.hidden_blocked & BIT(signal) & signals_kept_unblocked()) {
        defer(signal, info, context);
    } else if (has_handler(&action)) {
        uint64_t itself = action.sa_flags & SA_NODEFER ? 0 : BIT(signal);
        if (action.sa_flags & SA_RESETHAND)
            programs_action(signal)->sa_handler = SIG_DFL;
        change_real_mask(SIG_SETMASK,
                         bits_in(&context->uc_sigmask) | bits_in(&action.sa_mask) | itself, NULL);
        if (action.sa_flags & SA_SIGINFO)
            action.sa_sigaction(signal, info, context);
        else
            action.sa_handler(signal);
    } else if (action.sa_handler == SIG_DFL && signal == SECOND_CHOICE) {
        real_sigaction()(signal, &action, NULL);
        syscall(SYS_tgkill, getpid(), gettid(), signal);
    }
}

/* A handler may redirect the thread, as Go's does to preempt it. A sample that is due at the same
 * moment belongs to where the thread was before that. True if what was pending is the program's
 * own signal instead. */
static bool take_pending_sample(ucontext_t *context, siginfo_t *info)
{
    uint64_t wanted = BIT(SECOND_CHOICE) & ~bits_in(&context->uc_sigmask);

    if (self.timer_signal != SECOND_CHOICE ||
        syscall(SYS_rt_sigtimedwait, &wanted, info, &(struct timespec){0}, sizeof wanted) < 0)
        return false;
    if (!is_sampling_signal(info))
        return true;
    take_samples(info, context);
    return false;
}

static void handle(int signal, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    siginfo_t taken;
    bool has_taken = false;
    bool is_sample = is_sampling_signal(info);

    if (begin_system_calls()) {
        if (is_sample)
            take_samples(info, context);
        else if (signal == FIRST_CHOICE)
            has_taken = take_pending_sample(context, &taken);
        end_system_calls();
    }
    if (has_taken)
        pass_on(SECOND_CHOICE, &taken, context);
    if (!is_sample)
        pass_on(signal, info, context);
    errno = saved_errno;
}

static void install_handler(int signal, struct sigaction *previous)
{
    const struct sigaction *programs = programs_action(signal);
    struct sigaction ours = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK};

    ours.sa_flags |= has_handler(programs) ? programs->sa_flags & SA_RESTART : SA_RESTART;
    /* Every signal, glibc's for cancelling a thread included. */
    *bits_of(&ours.sa_mask) = UINT64_MAX;
    real_sigaction()(signal, &ours, previous);
}

static void claim(int signal)
{
    struct sigaction previous = {0};

    install_handler(signal, &previous);
    if (previous.sa_sigaction != handle && !are_claimed)
        *programs_action(signal) = previous;
}

void claim_signals(void)
{
    claim(FIRST_CHOICE);
    claim(SECOND_CHOICE);
    first_choice_is_shared |= has_handler(programs_action(FIRST_CHOICE));
    are_claimed = true;
}

void hide_blocked_signals(uint64_t inherited)
{
    uint64_t blocked = 0;

    change_real_mask(SIG_BLOCK, 0, &blocked);
    self.hidden_blocked = inherited | (blocked & signals_kept_unblocked());
    if (blocked & signals_kept_unblocked())
        change_real_mask(SIG_UNBLOCK, signals_kept_unblocked(), NULL);
}

void reveal_signals(void)
{
    const int signals[] = {FIRST_CHOICE, SECOND_CHOICE};

    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        if (programs_action(signals[i])->sa_handler == SIG_IGN)
            real_sigaction()(signals[i], programs_action(signals[i]), NULL);
    }
    change_real_mask(SIG_BLOCK, self.hidden_blocked, NULL);
}

void release_signals(void)
{
    const int signals[] = {FIRST_CHOICE, SECOND_CHOICE};

    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        /* Ignoring a signal discards those that are pending. */
        real_sigaction()(signals[i], &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
        real_sigaction()(signals[i], programs_action(signals[i]), NULL);
    }
    are_claimed = false;
    change_real_mask(SIG_BLOCK, self.hidden_blocked, NULL);
}

static int set_other_action(int signal, const struct sigaction *action, struct sigaction *old)
{
    struct sigaction allowed = action ? *action : (struct sigaction){0};
    uint64_t hidden = are_claimed && has_handler(&allowed)
                          ? bits_in(&allowed.sa_mask) & signals_kept_unblocked()
                          : 0;

    /* Time in a handler that blocks everything would otherwise show up after it. */
    *bits_of(&allowed.sa_mask) &= ~hidden;
    int result = real_sigaction()(signal, action ? &allowed : NULL, old);
    if (result == 0 && old && has_handler(old))
        *bits_of(&old->sa_mask) |= hidden_in_handler[signal];
    if (result == 0 && action && hidden != hidden_in_handler[signal] && is_in_own_process())
        hidden_in_handler[signal] = hidden;
    return result;
}

EXPORTED int sigaction(int signal, const struct sigaction *action, struct sigaction *old)
{
    if (!is_ours(signal))
        return set_other_action(signal, action, old);
    struct sigaction previous = *programs_action(signal);
    int result = 0;

    if (action && !is_in_own_process()) {
        result = real_sigaction()(signal, action, NULL);
    } else if (action) {
        *programs_action(signal) = *action;
        install_handler(signal, NULL);
        if (signal == FIRST_CHOICE && has_handler(action)) {
            first_choice_is_shared = true;
            change_real_mask(SIG_BLOCK, self.hidden_blocked & BIT(signal), NULL);
            self.hidden_blocked &= ~BIT(signal);
        }
    }
    if (old)
        *old = previous;
    return result;
}

static sighandler_t set_handler(int signal, sighandler_t handler, int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    struct sigaction old;

    return sigaction(signal, &action, &old) == 0 ? old.sa_handler : SIG_ERR;
}

EXPORTED sighandler_t signal(int number, sighandler_t handler)
{
    return is_ours(number) ? set_handler(number, handler, SA_RESTART)
                           : real_signal()(number, handler);
}

/* What `signal` means in a program built for strict ISO C. */
EXPORTED sighandler_t __sysv_signal(int number, sighandler_t handler)
{
    if (is_ours(number))
        return set_handler(number, handler, (int)(SA_RESETHAND | SA_NODEFER));
    return real___sysv_signal()(number, handler);
}

EXPORTED int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    uint64_t was_hidden = self.hidden_blocked;
    uint64_t named = set ? bits_in(set) & OUR_SIGNALS : 0;

    if (!self.tid || (!was_hidden && !named) || !is_in_own_process())
        return real_pthread_sigmask()(how, set, old);
    sigset_t allowed = set ? *set : (sigset_t){0};
    uint64_t to_hide = named & signals_kept_unblocked();

    if (set && how == SIG_UNBLOCK) {
        self.hidden_blocked &= ~named;
    } else if (set && (how == SIG_BLOCK || how == SIG_SETMASK)) {
        self.hidden_blocked = to_hide | (how == SIG_BLOCK ? was_hidden : 0);
        *bits_of(&allowed) &= ~to_hide;
    }
    int result = real_pthread_sigmask()(how, set ? &allowed : NULL, old);
    if (result == 0 && old)
        *bits_of(old) |= was_hidden;
    return result;
}

EXPORTED int sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
    int failure = pthread_sigmask(how, set, old);

    if (failure)
        errno = failure;
    return failure ? -1 : 0;
}

/* One of ours can be pending only as the wait begins, so starting again costs it no time. */
EXPORTED int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
    siginfo_t taken;
    int signal;

    do
        signal = real_sigtimedwait()(set, &taken, timeout);
    while (is_ours(signal) && is_sampling_signal(&taken));
    if (signal > 0 && info)
        *info = taken;
    return signal;
}

EXPORTED int sigwaitinfo(const sigset_t *set, siginfo_t *info)
{
    return sigtimedwait(set, info, NULL);
}

EXPORTED int sigwait(const sigset_t *set, int *signal)
{
    int taken = (int)TEMP_FAILURE_RETRY(sigtimedwait(set, NULL, NULL));

    if (taken < 0)
        return errno;
    *signal = taken;
    return 0;
}

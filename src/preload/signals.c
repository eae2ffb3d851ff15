/* Keeps our signals out of the program's way, and the program's out of ours.
 *
 * Samples come by SIGURG, which is ignored by default: no exec and no reset of handlers can make it
 * kill the program. Two pending SIGURGs merge, though, so if the program takes an interest in it,
 * as Go's runtime and PostgreSQL do, the timers move to a real-time signal. The program can set
 * actions for both signals and block them, and sees what it set; signals that are not ours are
 * passed on to it. */
#include "preload/library.h"

#define FIRST_CHOICE SIGURG
#define SECOND_CHOICE 61 /* SIGRTMAX - 3 */

static const int our_signals[] = {FIRST_CHOICE, SECOND_CHOICE};
static atomic_bool are_claimed;
static atomic_bool first_choice_is_shared;
static struct sigaction programs_actions[COUNT_OF(our_signals)];

bool is_our_signal(int signal)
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

uint64_t claimed_signals(void)
{
    return are_claimed ? SIGNAL_BIT(FIRST_CHOICE) | SIGNAL_BIT(SECOND_CHOICE) : 0;
}

uint64_t signals_kept_unblocked(void)
{
    return claimed_signals() & ~(first_choice_is_shared ? SIGNAL_BIT(FIRST_CHOICE) : 0);
}

/* Other threads move their timers at their next samples. */
void share_first_signal(void)
{
    first_choice_is_shared = true;
    if (self.timer_signal == FIRST_CHOICE && is_in_own_process())
        move_timer();
}

/* The program believes that it has blocked the signal, so block it after all and send it again. */
static void defer(int signal, siginfo_t *info, ucontext_t *context)
{
    *bits_of(&context->uc_sigmask) |= SIGNAL_BIT(signal);
    self.wait_was_cut_by_us = true;
    if (signal == FIRST_CHOICE)
        share_first_signal();
    if (info->si_code == SI_TKILL)
        system_call(SYS_rt_tgsigqueueinfo, own_pid(), own_tid(), signal, info);
    else if (system_call(SYS_rt_sigqueueinfo, own_pid(), signal, info) != 0)
        system_call(SYS_kill, own_pid(), signal);
}

/* A signal that arrives though the interrupted code has it blocked was let in by the mask of a wait
 * such as ppoll. */
static bool was_let_in_by_wait(int signal, const ucontext_t *context)
{
    return *bits_of(&context->uc_sigmask) & SIGNAL_BIT(signal);
}

static void pass_on(int signal, const struct signal_frame *frame)
{
    struct sigaction action = *programs_action(signal);
    uint64_t mask = *bits_of(&frame->context->uc_sigmask);

    if (apparent_mask(mask) & ~mask & SIGNAL_BIT(signal)) {
        defer(signal, frame->info, frame->context);
    } else if (has_handler(&action)) {
        uint64_t itself = action.sa_flags & SA_NODEFER ? 0 : SIGNAL_BIT(signal);
        if (action.sa_flags & SA_RESETHAND)
            programs_action(signal)->sa_handler = SIG_DFL;
        change_real_mask(SIG_SETMASK, mask | *bits_of(&action.sa_mask) | itself);
        run_programs_handler(frame, signal, action.sa_sigaction, action.sa_flags & SA_ONSTACK);
    } else if (action.sa_handler == SIG_DFL && signal == SECOND_CHOICE) {
        set_real_action(signal, &action, NULL);
        system_call(SYS_tgkill, own_pid(), own_tid(), signal);
    } else {
        self.wait_was_cut_by_us = was_let_in_by_wait(signal, frame->context);
    }
}

/* A handler may redirect the thread, as Go's does to preempt it. A sample that is due at the same
 * moment belongs to where the thread was before that. True if what was pending is the program's
 * own signal instead. */
static bool take_pending_sample(ucontext_t *context, siginfo_t *info)
{
    uint64_t wanted = SIGNAL_BIT(SECOND_CHOICE) & ~*bits_of(&context->uc_sigmask);

    if (self.timer_signal != SECOND_CHOICE ||
        system_call(SYS_rt_sigtimedwait, &wanted, info, &(struct timespec){0}, sizeof wanted) < 0)
        return false;
    if (!is_sampling_signal(info))
        return true;
    take_samples(info, context);
    return false;
}

static void handle_our_own(int signal, const siginfo_t *info, ucontext_t *context)
{
    uint64_t *mask = bits_of(&context->uc_sigmask);

    if (was_let_in_by_wait(signal, context)) {
        self.wait_was_cut_by_us = true;
        /* A blanket that was set behind our back, as by setcontext, gets its hole now. */
        if (is_blanket(*mask))
            *mask &= ~(SIGNAL_BIT(signal) & signals_kept_unblocked());
    }
    if (!begin_system_calls())
        return;
    if (info->si_code == SI_QUEUE)
        adopt_interrupted_thread(context);
    else
        take_samples(info, context);
    end_system_calls();
}

static void handle(int signal, siginfo_t *info, void *context)
{
    struct signal_frame frame = THIS_SIGNAL_FRAME(info, context);
    siginfo_t taken = {0};
    bool has_taken = false;

    if (is_sampling_signal(info)) {
        handle_our_own(signal, info, context);
        return;
    }
    if (signal == FIRST_CHOICE && begin_system_calls()) {
        has_taken = take_pending_sample(context, &taken);
        end_system_calls();
    }
    if (has_taken)
        pass_on(SECOND_CHOICE, &(struct signal_frame){.info = &taken, .context = context});
    pass_on(signal, &frame);
}

static void install_handler(int signal, struct sigaction *previous)
{
    const struct sigaction *programs = programs_action(signal);
    struct sigaction ours = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK};

    ours.sa_flags |= has_handler(programs) ? programs->sa_flags & SA_RESTART : SA_RESTART;
    /* Every signal, glibc's for cancelling a thread included. */
    *bits_of(&ours.sa_mask) = UINT64_MAX;
    set_real_action(signal, &ours, previous);
}

void claim_signals(void)
{
    if (!process.takes_cpu_samples)
        return;
    for (size_t i = 0; i < COUNT_OF(our_signals); i++) {
        struct sigaction previous = {0};
        install_handler(our_signals[i], &previous);
        if (!are_claimed)
            programs_actions[i] = previous;
    }
    first_choice_is_shared |= has_handler(programs_action(FIRST_CHOICE));
    are_claimed = true;
}

void reveal_actions(void)
{
    for (size_t i = 0; i < COUNT_OF(our_signals) && are_claimed; i++) {
        if (programs_actions[i].sa_handler == SIG_IGN)
            set_real_action(our_signals[i], &programs_actions[i], NULL);
    }
}

void release_signals(void)
{
    if (!are_claimed)
        return;
    reveal_mask();
    for (size_t i = 0; i < COUNT_OF(our_signals); i++) {
        /* Ignoring a signal discards those that are pending. */
        set_real_action(our_signals[i], &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
        set_real_action(our_signals[i], &programs_actions[i], NULL);
    }
    are_claimed = false;
}

int set_programs_action(int signal, const struct sigaction *action, struct sigaction *old)
{
    struct sigaction previous = *programs_action(signal);
    int result = 0;

    if (action && !is_in_own_process()) {
        result = set_real_action(signal, action, NULL);
    } else if (action) {
        *programs_action(signal) = *action;
        install_handler(signal, NULL);
        if (signal == FIRST_CHOICE && has_handler(action)) {
            share_first_signal();
            hide_mask();
        }
    }
    if (old)
        *old = previous;
    return result;
}

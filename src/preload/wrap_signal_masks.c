/* The functions that block signals and wait for them.
 *
 * Many threads block every signal, and are still to be sampled. Such a mask is called a blanket,
 * and is known by SIGSTKFLT, which Linux never raises and no program blocks for its own sake. Our
 * signals are left out of a blanket, and put back in what the program is shown. Since the mark is
 * in the kernel's mask, it goes wherever that goes: through siglongjmp, setcontext and the return
 * from a handler. In any other mask, our signals are blocked just as the program asks. */
#include "preload/library.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <unistd.h>

#define BLANKET_MARK SIGNAL_BIT(SIGSTKFLT)

/* What ppoll becomes under _FORTIFY_SOURCE. */
int __ppoll_chk(struct pollfd *files, nfds_t count, const struct timespec *timeout,
                const sigset_t *mask, size_t room);

WRAPPED(pthread_sigmask)
WRAPPED(sigtimedwait)
WRAPPED(sigsuspend)
WRAPPED(ppoll)
WRAPPED(__ppoll_chk)
WRAPPED(pselect)
WRAPPED(epoll_pwait)

static int epoll_pwait2_by_number(int waiter, struct epoll_event *events, int room,
                                  const struct timespec *timeout, const sigset_t *mask)
{
    return (int)syscall(SYS_epoll_pwait2, waiter, events, room, timeout, mask, sizeof(uint64_t));
}

WRAPPED_SINCE(35, epoll_pwait2, epoll_pwait2_by_number)

bool is_blanket(uint64_t mask)
{
    return mask & BLANKET_MARK;
}

uint64_t apparent_mask(uint64_t real)
{
    return is_blanket(real) ? real | (claimed_signals() & ~self.left_out_of_blanket) : real;
}

static uint64_t real_mask_for(uint64_t wanted)
{
    uint64_t real = wanted;

    if (is_blanket(wanted)) {
        self.left_out_of_blanket = claimed_signals() & ~wanted;
        real &= ~signals_kept_unblocked();
    }
    if (real & SIGNAL_BIT(SIGURG))
        share_first_signal();
    return real;
}

uint64_t change_real_mask(int how, uint64_t signals)
{
    uint64_t old = 0;

    system_call(SYS_rt_sigprocmask, how, &signals, &old, sizeof signals);
    return old;
}

static void convert_mask(bool hides)
{
    if (!claimed_signals())
        return;
    uint64_t mask = change_real_mask(SIG_BLOCK, 0);
    uint64_t converted = hides ? real_mask_for(apparent_mask(mask)) : apparent_mask(mask);
    if (converted != mask)
        change_real_mask(SIG_SETMASK, converted);
}

void reveal_mask(void)
{
    convert_mask(false);
}

void hide_mask(void)
{
    convert_mask(true);
}

static int change_mask(int how, const sigset_t *set, sigset_t *old)
{
    uint64_t ours = claimed_signals();
    uint64_t hidden_before = ours & ~self.left_out_of_blanket;
    bool is_relative = how == SIG_BLOCK || how == SIG_UNBLOCK;
    sigset_t allowed;

    if (ours && set && *bits_of(set) & (ours | BLANKET_MARK) &&
        (is_relative || how == SIG_SETMASK)) {
        uint64_t named = *bits_of(set);
        uint64_t current = is_relative ? apparent_mask(change_real_mask(SIG_BLOCK, 0)) : 0;
        allowed = *set;
        *bits_of(&allowed) = real_mask_for(how == SIG_UNBLOCK ? current & ~named : current | named);
        set = &allowed;
        how = SIG_SETMASK;
    }
    int failure = real_pthread_sigmask()(how, set, old);
    if (!failure && old && is_blanket(*bits_of(old)))
        *bits_of(old) |= hidden_before;
    return failure;
}

EXPORTED int pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
    return change_mask(how, set, old);
}

EXPORTED int sigprocmask(int how, const sigset_t *set, sigset_t *old)
{
    int failure = change_mask(how, set, old);

    if (failure)
        errno = failure;
    return failure ? -1 : 0;
}

/* A signal of ours can be pending only as a wait begins, and only if it was really blocked. So
 * starting the wait again costs it no time. */
#define RETURN_UNLESS_CUT_BY_US(call)                                                              \
    for (int saved_errno = errno;; errno = saved_errno) {                                          \
        self.wait_was_cut_by_us = false;                                                           \
        int result = call;                                                                         \
        if (result >= 0 || errno != EINTR || !self.wait_was_cut_by_us)                             \
            return result;                                                                         \
    }

EXPORTED int sigsuspend(const sigset_t *mask){RETURN_UNLESS_CUT_BY_US(real_sigsuspend()(mask))}

EXPORTED int ppoll(struct pollfd *files, nfds_t count, const struct timespec *timeout,
                   const sigset_t *mask){
    RETURN_UNLESS_CUT_BY_US(real_ppoll()(files, count, timeout, mask))}

EXPORTED int __ppoll_chk(struct pollfd *files, nfds_t count, const struct timespec *timeout,
                         const sigset_t *mask, size_t room){
    RETURN_UNLESS_CUT_BY_US(real___ppoll_chk()(files, count, timeout, mask, room))}

EXPORTED int pselect(int count, fd_set *readable, fd_set *writable, fd_set *exceptional,
                     const struct timespec *timeout, const sigset_t *mask){
    RETURN_UNLESS_CUT_BY_US(real_pselect()(count, readable, writable, exceptional, timeout, mask))}

EXPORTED int epoll_pwait(int waiter, struct epoll_event *events, int room, int timeout_ms,
                         const sigset_t *mask){
    RETURN_UNLESS_CUT_BY_US(real_epoll_pwait()(waiter, events, room, timeout_ms, mask))}

EXPORTED int epoll_pwait2(int waiter, struct epoll_event *events, int room,
                          const struct timespec *timeout, const sigset_t *mask)
{
    RETURN_UNLESS_CUT_BY_US(real_epoll_pwait2()(waiter, events, room, timeout, mask))
}

static int take_signal(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
    siginfo_t taken;
    int signal;

    do
        signal = real_sigtimedwait()(set, &taken, timeout);
    while (is_our_signal(signal) && is_sampling_signal(&taken));
    if (signal > 0 && info)
        *info = taken;
    return signal;
}

EXPORTED int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
    return take_signal(set, info, timeout);
}

EXPORTED int sigwaitinfo(const sigset_t *set, siginfo_t *info)
{
    return take_signal(set, info, NULL);
}

EXPORTED int sigwait(const sigset_t *set, int *signal)
{
    int taken = (int)TEMP_FAILURE_RETRY(take_signal(set, NULL, NULL));

    if (taken < 0)
        return errno;
    *signal = taken;
    return 0;
}

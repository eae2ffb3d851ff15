#include "sources/waits/wait_kind.h"

#include "base/memory.h"
#include "base/old_systems.h"

#include <sys/syscall.h>

bool parse_system_call(const char *text, struct system_call *call)
{
    char *rest;

    *call = (struct system_call){.number = strtol(text, &rest, 10)};
    if (rest == text)
        return false;
    for (int i = 0; call->number >= 0 && i < SYSTEM_CALL_ARGUMENTS; i++)
        call->arguments[i] = strtoull(rest, &rest, 16);
    call->sp = strtoull(rest, &rest, 16);
    call->pc = strtoull(rest, &rest, 16);
    return call->pc != 0;
}

static const long io_calls[] = {
    SYS_read,        SYS_write,        SYS_readv,           SYS_writev,       SYS_pread64,
    SYS_pwrite64,    SYS_preadv,       SYS_pwritev,         SYS_preadv2,      SYS_pwritev2,
    SYS_openat,      SYS_close,        SYS_fsync,           SYS_fdatasync,    SYS_sync,
    SYS_syncfs,      SYS_msync,        SYS_sync_file_range, SYS_ftruncate,    SYS_fallocate,
    SYS_sendfile,    SYS_splice,       SYS_copy_file_range, SYS_getdents64,   SYS_newfstatat,
    SYS_statx,       SYS_unlinkat,     SYS_renameat,        SYS_renameat2,    SYS_mkdirat,
    SYS_ioctl,       SYS_accept,       SYS_accept4,         SYS_connect,      SYS_recvfrom,
    SYS_recvmsg,     SYS_recvmmsg,     SYS_sendto,          SYS_sendmsg,      SYS_sendmmsg,
    SYS_epoll_pwait, SYS_epoll_pwait2, SYS_io_getevents,    SYS_io_submit,    SYS_io_uring_enter,
    SYS_msgrcv,      SYS_msgsnd,       SYS_mq_timedreceive, SYS_mq_timedsend, SYS_readahead,
#ifdef SYS_open
    SYS_open,        SYS_stat,         SYS_unlink,          SYS_rename,       SYS_mkdir,
    SYS_epoll_wait,
#endif
};

enum wait_kind classify_wait(const struct system_call *call)
{
    switch (call->number) {
    case SYS_futex:
    case SYS_futex_waitv:
    case SYS_flock:
    case SYS_fcntl:
    case SYS_semop:
    case SYS_semtimedop:
        return WAIT_LOCK;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
#ifdef SYS_pause
    case SYS_pause:
#endif
        return WAIT_SLEEP;
    case SYS_wait4:
    case SYS_waitid:
#ifdef SYS_vfork
    case SYS_vfork:
#endif
        return WAIT_JOIN;
    /* With no descriptor to wait for, these are a way to sleep. */
    case SYS_pselect6:
#ifdef SYS_select
    case SYS_select:
#endif
        return (int)call->arguments[0] ? WAIT_IO : WAIT_SLEEP;
    case SYS_ppoll:
#ifdef SYS_poll
    case SYS_poll:
#endif
        return (int)call->arguments[1] ? WAIT_IO : WAIT_SLEEP;
    default:
        break;
    }
    for (size_t i = 0; i < COUNT_OF(io_calls); i++) {
        if (io_calls[i] == call->number)
            return WAIT_IO;
    }
    return WAIT_OTHER;
}

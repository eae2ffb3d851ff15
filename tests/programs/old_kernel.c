/* Preloaded into Sonde alone, this passes for Linux 4.18, and refuses what that does not know. */
#include "base/old_systems.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <sys/utsname.h>

__attribute__((constructor)) static void leave_children_alone(void)
{
    unsetenv("LD_PRELOAD");
}

int uname(struct utsname *system)
{
    *system = (struct utsname){.sysname = "Linux", .release = "4.18.0-mock", .machine = "mock"};
    return 0;
}

static bool is_too_new(const struct perf_event_attr *attribute)
{
    return (attribute->read_format & PERF_FORMAT_LOST) ||
           has_perf_flag(attribute, PERF_BUILD_ID_FLAG) ||
           has_perf_flag(attribute, PERF_INHERIT_THREAD_FLAG);
}

long syscall(long number, ...)
{
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    void *given[6];
    va_list list;

    va_start(list, number);
    for (int i = 0; i < 6; i++)
        given[i] = va_arg(list, void *);
    va_end(list);
    if (number >= SYS_io_uring_enter) {
        errno = ENOSYS;
        return -1;
    }
    if (number == SYS_perf_event_open && given[0] && is_too_new(given[0])) {
        errno = EINVAL;
        return -1;
    }
    return real(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}

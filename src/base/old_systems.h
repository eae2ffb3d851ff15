/* What the headers of glibc 2.28 and Linux 4.18 lack. A build made with them runs on newer systems
 * too, so it must use all that those offer: ask at run time, and never with #if. Any folder may
 * include this. */
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* New system calls have the same number on every CPU. */
#ifndef SYS_io_uring_enter
#define SYS_io_uring_enter 426
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif
#ifndef SYS_openat2
#define SYS_openat2 437
#endif
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif
#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif

#ifndef FUTEX_LOCK_PI2
#define FUTEX_LOCK_PI2 13
#endif
#ifndef MREMAP_DONTUNMAP
#define MREMAP_DONTUNMAP 4
#endif
#ifndef PERF_RECORD_MISC_MMAP_BUILD_ID
#define PERF_RECORD_MISC_MMAP_BUILD_ID (1 << 14)
#endif
#ifndef PERF_PMU_TYPE_SHIFT
#define PERF_PMU_TYPE_SHIFT 32
#endif

/* Where headers have these, they are enumerators, which #ifndef cannot see. */
#define PERF_FORMAT_LOST (1U << 4)
#define PERF_SAMPLE_AUX (1U << 20)
#define PERF_SAMPLE_CGROUP (1U << 21)
#define PERF_SAMPLE_DATA_PAGE_SIZE (1U << 22)
#define PERF_SAMPLE_CODE_PAGE_SIZE (1U << 23)
#define PERF_SAMPLE_WEIGHT_STRUCT (1U << 24)
#define PERF_SAMPLE_BRANCH_HW_INDEX (1U << 17)
#define PERF_RECORD_KSYMBOL 17

/* The newer bit fields of perf_event_attr, by their place in the word that follows read_format. */
enum perf_flag {
    PERF_BUILD_ID_FLAG = 34,       /* Linux 5.12 */
    PERF_INHERIT_THREAD_FLAG = 35, /* Linux 5.13 */
};

static inline bool has_perf_flag(const struct perf_event_attr *attribute, enum perf_flag flag)
{
    const uint8_t *flags = (const uint8_t *)(&attribute->read_format + 1);

    return flags[flag / 8] & (1U << flag % 8);
}

static inline void set_perf_flag(struct perf_event_attr *attribute, enum perf_flag flag, bool is_on)
{
    uint8_t *flags = (uint8_t *)(&attribute->read_format + 1);

    if (is_on != has_perf_flag(attribute, flag))
        flags[flag / 8] ^= 1U << flag % 8;
}

/* closefrom. Before Linux 5.9 it asks /proc, as there may be a billion numbers to try. It allocates
 * nothing, so a fork's child may call it. */
static inline void close_from(int first)
{
    _Alignas(struct dirent64) char entries[1024];

    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
    int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size; at += ((struct dirent64 *)&entries[at])->d_reclen) {
            const char *name = &entries[at + offsetof(struct dirent64, d_name)];
            long descriptor = *name == '.' ? -1 : strtol(name, NULL, 10);
            if (descriptor >= first && descriptor != folder)
                close((int)descriptor);
        }
    }
    close(folder);
}

/* Switches Sonde's sampling off and on for the calling process, and for the children that it starts
 * from then on:
 *
 *     sonde record --paused -- ./app        sonde_start(); solve(); sonde_stop();
 *
 * There is nothing to link. The calls do nothing unless the program is being recorded. Any thread
 * may make them, but not a signal handler. They leave errno alone. C99 or C++, with GCC or Clang.
 */
#ifndef SONDE_H
#define SONDE_H

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

/* libc's memfd_create, which <sys/mman.h> declares only for _GNU_SOURCE. */
extern int sonde_memfd_create_(const char *name, unsigned flags) __asm__("memfd_create");

/* The recorder sets this variable to 1 or 0. Keeping the state in it, in place, shares the state
 * among the program's libraries and hands it down to children. */
static inline char *sonde_state_(void)
{
    char *state = getenv("SONDE_SAMPLING");

    return state && (*state == '0' || *state == '1') ? state : NULL;
}

/* The recorder sees each executable mapping that is made, with its name and its time. */
static inline void sonde_switch_(char wanted, const char *marker)
{
    const unsigned close_on_exec = 1;
    char *state = sonde_state_();
    int saved_errno = errno;

    if (state && __atomic_exchange_n(state, wanted, __ATOMIC_RELAXED) != wanted) {
        int file = sonde_memfd_create_(marker, close_on_exec);
        if (file >= 0) {
            void *page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
            if (page != MAP_FAILED)
                munmap(page, 1);
            close(file);
        }
    }
    errno = saved_errno;
}

static inline void sonde_start(void)
{
    sonde_switch_('1', "sonde:start");
}

static inline void sonde_stop(void)
{
    sonde_switch_('0', "sonde:stop");
}

/* 1 if the process is being recorded and sampling is on; otherwise 0. */
static inline int sonde_is_active(void)
{
    const char *state = sonde_state_();

    return state && __atomic_load_n(state, __ATOMIC_RELAXED) == '1';
}

#ifdef __cplusplus
}
#endif

#endif

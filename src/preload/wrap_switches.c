/* How a program switches sampling off and on: through sonde.h, or through the calls that programs
 * instrumented for HPCToolkit make, from C and from Fortran. */
#include "preload/library.h"

#include "sonde.h"

#include <string.h>

#define START_MARKER "sonde:start"
#define STOP_MARKER "sonde:stop"
#define FORTRAN_NAME(name) EXPORTED __typeof__(name) name##_ __attribute__((alias(#name)))

WRAPPED(memfd_create)

/* sonde.h announces a switch by making a file with one of the markers' names. */
EXPORTED int memfd_create(const char *name, unsigned flags)
{
    int file = real_memfd_create()(name, flags);
    bool is_start = file >= 0 && strncmp(name, START_MARKER, sizeof START_MARKER) == 0;
    bool is_stop = file >= 0 && strncmp(name, STOP_MARKER, sizeof STOP_MARKER) == 0;

    if ((is_start || is_stop) && is_in_own_process()) {
        process.is_paused = is_stop;
        message_send(message_begin_described(MESSAGE_SWITCH));
        self.sampled_until_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    }
    return file;
}

EXPORTED void hpctoolkit_sampling_start(void)
{
    sonde_start();
}

EXPORTED void hpctoolkit_sampling_stop(void)
{
    sonde_stop();
}

EXPORTED int hpctoolkit_sampling_is_active(void)
{
    return sonde_is_active();
}

FORTRAN_NAME(hpctoolkit_sampling_start);
FORTRAN_NAME(hpctoolkit_sampling_stop);
FORTRAN_NAME(hpctoolkit_sampling_is_active);

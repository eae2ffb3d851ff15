/* The calls that programs instrumented for HPCToolkit make, from C and from Fortran. */
#include "preload/library.h"

#include "sonde.h"

#define FORTRAN_NAME(name) EXPORTED __typeof__(name) name##_ __attribute__((alias(#name)))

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

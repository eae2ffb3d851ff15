/* A library that needs no relocation, so that remapped.c can load it by hand. */
#include "common.h"

#ifndef NAME
#define NAME first_worker
#endif

KEPT void NAME(void)
{
    BURN(200000);
}

KEPT void library_entry(void)
{
    NAME();
}

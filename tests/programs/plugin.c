/* A library with thread-local data, whose time goes to a static function that follows an export. */
#include "common.h"

#ifndef NAME
#define NAME plugin_a
#endif

__thread long calls[64];

KEPT long innocent_export(void)
{
    return ++calls[0];
}

static KEPT void hidden_worker(void)
{
    BURN(200000);
}

void NAME(double milliseconds)
{
    FOR_MILLISECONDS(milliseconds)
    hidden_worker();
    innocent_export();
}

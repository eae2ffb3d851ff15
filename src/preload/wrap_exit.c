/* The ways to end a process that run no exit handlers. */
#include "preload/library.h"

#include <stdlib.h>
#include <unistd.h>

EXPORTED void _exit(int status)
{
    end_process(status, NULL);
    for (;;)
        system_call(SYS_exit_group, status);
}

EXPORTED void _Exit(int status)
{
    _exit(status);
}

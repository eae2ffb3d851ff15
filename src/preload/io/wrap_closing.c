/* The functions after which a descriptor may stand for another file. One that is closed is
 * forgotten first, since another thread may open the next file on it at once. */
#include "preload/io/io.h"

#include <stdio.h>
#include <unistd.h>

WRAPPED(close)
WRAPPED(dup2)
WRAPPED(dup3)
WRAPPED(freopen)

EXPORTED int close(int descriptor)
{
    forget_files(descriptor, descriptor);
    return real_close()(descriptor);
}

EXPORTED int dup2(int from, int to)
{
    int result = real_dup2()(from, to);

    forget_files(to, to);
    return result;
}

EXPORTED int dup3(int from, int to, int flags)
{
    int result = real_dup3()(from, to, flags);

    forget_files(to, to);
    return result;
}

EXPORTED FILE *freopen(const char *path, const char *mode, FILE *stream)
{
    FILE *result = real_freopen()(path, mode, stream);

    if (result)
        forget_files(result->_fileno, result->_fileno);
    return result;
}

EXPORTED __typeof__(freopen) freopen64 __attribute__((alias("freopen")));

static int close_range_by_number(unsigned first, unsigned last, int flags)
{
    return (int)syscall(SYS_close_range, first, last, flags);
}

WRAPPED_SINCE(34, close_range, close_range_by_number)
WRAPPED_SINCE(34, closefrom, close_from)

EXPORTED int close_range(unsigned first, unsigned last, int flags)
{
    forget_files(first, last);
    return real_close_range()(first, last, flags);
}

EXPORTED void closefrom(int first)
{
    forget_files(first < 0 ? 0 : first, UINT_MAX);
    real_closefrom()(first);
}

/* The functions that move bytes through a descriptor. */
#include "preload/io/io.h"

#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

/* What _FORTIFY_SOURCE makes of some of them. */
ssize_t __read_chk(int descriptor, void *buffer, size_t size, size_t room);
ssize_t __pread_chk(int descriptor, void *buffer, size_t size, off_t offset, size_t room);
ssize_t __recv_chk(int descriptor, void *buffer, size_t size, size_t room, int flags);
ssize_t __recvfrom_chk(int descriptor, void *buffer, size_t size, size_t room, int flags,
                       struct sockaddr *address, socklen_t *length);

#define UNPACK(...) __VA_ARGS__

/* Wraps a function whose first parameter is the descriptor; the lists are of the others. */
#define TRANSFER(direction, name, parameters, arguments)                                           \
    WRAPPED(name)                                                                                  \
    EXPORTED ssize_t name(int descriptor, UNPACK parameters)                                       \
    {                                                                                              \
        return COUNTED(direction, descriptor, real_##name()(descriptor, UNPACK arguments));        \
    }

/* Bytes that are only peeked at will be received again. */
#define RECEIVER(name, parameters, arguments)                                                      \
    WRAPPED(name)                                                                                  \
    EXPORTED ssize_t name(int descriptor, UNPACK parameters)                                       \
    {                                                                                              \
        ssize_t result = real_##name()(descriptor, UNPACK arguments);                              \
        return flags & MSG_PEEK ? result : COUNTED(IO_RECEIVED, descriptor, result);               \
    }

/* On a 64-bit system the function for large files is the same one. */
#define SAME_FUNCTION(name, as) EXPORTED __typeof__(as) name __attribute__((alias(#as)));

// clang-format off
TRANSFER(IO_READ, read, (void *buffer, size_t size), (buffer, size))
TRANSFER(IO_READ, __read_chk, (void *buffer, size_t size, size_t room), (buffer, size, room))
TRANSFER(IO_READ, pread, (void *buffer, size_t size, off_t offset), (buffer, size, offset))
TRANSFER(IO_READ, __pread_chk, (void *buffer, size_t size, off_t offset, size_t room),
         (buffer, size, offset, room))
TRANSFER(IO_READ, readv, (const struct iovec *parts, int count), (parts, count))
TRANSFER(IO_READ, preadv, (const struct iovec *parts, int count, off_t offset),
         (parts, count, offset))
TRANSFER(IO_READ, preadv2, (const struct iovec *parts, int count, off_t offset, int flags),
         (parts, count, offset, flags))

TRANSFER(IO_WRITTEN, write, (const void *buffer, size_t size), (buffer, size))
TRANSFER(IO_WRITTEN, pwrite, (const void *buffer, size_t size, off_t offset),
         (buffer, size, offset))
TRANSFER(IO_WRITTEN, writev, (const struct iovec *parts, int count), (parts, count))
TRANSFER(IO_WRITTEN, pwritev, (const struct iovec *parts, int count, off_t offset),
         (parts, count, offset))
TRANSFER(IO_WRITTEN, pwritev2, (const struct iovec *parts, int count, off_t offset, int flags),
         (parts, count, offset, flags))

RECEIVER(recv, (void *buffer, size_t size, int flags), (buffer, size, flags))
RECEIVER(__recv_chk, (void *buffer, size_t size, size_t room, int flags),
         (buffer, size, room, flags))
RECEIVER(recvfrom,
         (void *buffer, size_t size, int flags, __SOCKADDR_ARG address, socklen_t *length),
         (buffer, size, flags, address, length))
RECEIVER(__recvfrom_chk,
         (void *buffer, size_t size, size_t room, int flags, struct sockaddr *address,
          socklen_t *length),
         (buffer, size, room, flags, address, length))
RECEIVER(recvmsg, (struct msghdr *message, int flags), (message, flags))

TRANSFER(IO_SENT, send, (const void *buffer, size_t size, int flags), (buffer, size, flags))
TRANSFER(IO_SENT, sendto,
         (const void *buffer, size_t size, int flags, __CONST_SOCKADDR_ARG address,
          socklen_t length),
         (buffer, size, flags, address, length))
TRANSFER(IO_SENT, sendmsg, (const struct msghdr *message, int flags), (message, flags))

WRAPPED(recvmmsg)
WRAPPED(sendmmsg)
WRAPPED(sendfile)
WRAPPED(copy_file_range)
// clang-format on

static ssize_t total_length(const struct mmsghdr *messages, int count)
{
    ssize_t total = 0;

    for (int i = 0; i < count; i++)
        total += messages[i].msg_len;
    return total;
}

EXPORTED int recvmmsg(int descriptor, struct mmsghdr *messages, unsigned room, int flags,
                      struct timespec *timeout)
{
    int count = real_recvmmsg()(descriptor, messages, room, flags, timeout);

    COUNTED(IO_RECEIVED, descriptor, flags & MSG_PEEK ? 0 : total_length(messages, count));
    return count;
}

EXPORTED int sendmmsg(int descriptor, struct mmsghdr *messages, unsigned given, int flags)
{
    int count = real_sendmmsg()(descriptor, messages, given, flags);

    COUNTED(IO_SENT, descriptor, total_length(messages, count));
    return count;
}

EXPORTED ssize_t sendfile(int to, int from, off_t *offset, size_t size)
{
    return COUNTED(IO_WRITTEN, to, COUNTED(IO_READ, from, real_sendfile()(to, from, offset, size)));
}

EXPORTED ssize_t copy_file_range(int from, off_t *from_offset, int to, off_t *to_offset,
                                 size_t size, unsigned flags)
{
    ssize_t result = real_copy_file_range()(from, from_offset, to, to_offset, size, flags);

    return COUNTED(IO_WRITTEN, to, COUNTED(IO_READ, from, result));
}

SAME_FUNCTION(pread64, pread)
SAME_FUNCTION(__pread64_chk, __pread_chk)
SAME_FUNCTION(preadv64, preadv)
SAME_FUNCTION(preadv64v2, preadv2)
SAME_FUNCTION(pwrite64, pwrite)
SAME_FUNCTION(pwritev64, pwritev)
SAME_FUNCTION(pwritev64v2, pwritev2)
SAME_FUNCTION(sendfile64, sendfile)

void count_system_call(long number, const long *given, long result, const void *caller)
{
    switch (number) {
    case SYS_read:
    case SYS_pread64:
    case SYS_readv:
    case SYS_preadv:
    case SYS_preadv2:
        count_io(IO_READ, (int)given[0], result, caller);
        break;
    case SYS_write:
    case SYS_pwrite64:
    case SYS_writev:
    case SYS_pwritev:
    case SYS_pwritev2:
        count_io(IO_WRITTEN, (int)given[0], result, caller);
        break;
    case SYS_copy_file_range:
        count_io(IO_READ, (int)given[0], result, caller);
        count_io(IO_WRITTEN, (int)given[2], result, caller);
        break;
    case SYS_close:
        forget_files(given[0], given[0]);
        break;
    case SYS_dup3:
        forget_files(given[1], given[1]);
        break;
    default:
        break;
    }
}

/* A lock that holds across the nodes of NFS and most other shared file systems, and that ends with
 * its holder. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>

/* The file must be open for writing, and is locked until it is closed. SMB keeps readers from what
 * is locked, so that is one byte far past the end. False only if another holds the lock: a file
 * system that has none, as Lustre may be mounted, lets everyone in. */
static inline bool try_to_lock(int descriptor)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = INT64_MAX / 2, .l_len = 1};

    return fcntl(descriptor, F_OFD_SETLK, &range) == 0 || (errno != EAGAIN && errno != EACCES);
}

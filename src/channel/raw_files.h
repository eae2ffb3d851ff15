/* Reading small parts of files inside a program, where libc's functions may be another library's.
 * Everything here is async-signal-safe. */
#pragma once

#include "channel/system_call.h"

#include <stdbool.h>
#include <string.h>

/* Opening a device or a FIFO could have effects, so this is asked first. */
static inline bool is_regular(int folder, const char *path, struct stat *status)
{
    return system_call(SYS_newfstatat, folder, path, status, AT_EMPTY_PATH) == 0 &&
           S_ISREG(status->st_mode);
}

static inline int open_to_read(int folder, const char *path)
{
    return (int)system_call(SYS_openat, folder, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

/* What cannot be read becomes zeroes. */
static inline size_t read_at(int descriptor, void *buffer, size_t size, uint64_t offset)
{
    memset(buffer, 0, size);
    long done = system_call(SYS_pread64, descriptor, buffer, size, offset);

    return done > 0 ? (size_t)done : 0;
}

static inline void read_text_at(int descriptor, char *text, size_t room, uint64_t offset)
{
    read_at(descriptor, text, room - 1, offset);
    text[room - 1] = '\0';
}

static inline bool has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static inline bool has_part(const char *text, const char *part)
{
    while (*text && (*text != *part || !has_prefix(text, part)))
        text++;
    return *text;
}

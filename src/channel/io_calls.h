/* What the library tells of a program's reads and writes. preload/io/sites.c explains the method.
 */
#pragma once

#include <stdint.h>

enum io_direction {
    IO_READ, /* these two are what the kernel counts in /proc/PID/io */
    IO_WRITTEN,
    IO_RECEIVED, /* by recv and its kin, which it does not count */
    IO_SENT,
    IO_DIRECTION_COUNT,
};

/* A file goes by the hash of its name, which is none of these. */
enum {
    IO_FILE_UNKNOWN, /* never sent */
    IO_FILE_OTHER,   /* its name was not looked up */
    IO_FILE_PIPE,
    IO_FILE_SOCKET,
    IO_FIRST_NAMED_FILE,
};

#define IO_NAME_ROOM 512

enum io_note_kind {
    IO_NOTE_NAME,    /* of `file`; the name follows, with no terminator */
    IO_NOTE_CALL,    /* a call, with the bytes of those at its site since the last note */
    IO_NOTE_EARLIER, /* only such earlier bytes, which any thread may tell of */
};

struct io_note {
    uint64_t file;
    uint64_t place; /* a hash that tells apart a process's places of call */
    uint64_t bytes;
    uint32_t kind;      /* enum io_note_kind */
    uint32_t direction; /* enum io_direction */
};

/* A site is a place with a file. Its key is never zero. */
static inline uint64_t io_site_key(uint64_t place, uint64_t file)
{
    return (place ^ file << 1) | 1;
}

/* Allocation that never returns NULL, and cleanup attributes. When memory runs out Sonde ends,
 * unless the work in hand was begun by try_within_memory, in which case only that work ends. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_pointee)

static inline void free_pointee(void *pointer_address)
{
    free(*(void **)pointer_address);
}

/* Has the heap keep what is freed, and grow in huge pages once it is past 16 MiB. A recorder
 * wakes with cold caches to probe tables at random, so page faults and TLB misses are much of its
 * cost. */
void prefer_dense_heap(void);

/* Work that Sonde can do without. Under `ulimit -v` or `-d`, it must leave a part of the limit free
 * for what matters more. */
enum memory_priority {
    PRIORITY_DEBUG_INFO, /* lines and inlined functions; leaves a quarter */
    PRIORITY_SYMBOLS,    /* the names of functions; leaves a sixteenth */
};

bool memory_has_room(size_t size, enum memory_priority priority);

/* Runs `work`, and abandons it if it runs short of memory. It gives false then. No cleanup
 * attribute has run, and what `work` was building is fit only to be freed. */
bool try_within_memory(enum memory_priority priority, void (*work)(void *context), void *context);

/* For a library's own allocator to call when it fails. */
void out_of_memory(void) __attribute__((noreturn));
/* Has `hook` called before Sonde ends for lack of memory, on whichever thread ran out. It may
 * allocate a little. NULL removes it. */
void on_out_of_memory(void (*hook)(void *context), void *context);

/* The memory that reading a file of some size may take. Real profiles need about ten times their
 * size, and the dullest a few thousand times. */
#define EXPANSION_WORDS "256 MiB plus 512 times its size"

static inline size_t expansion_limit(size_t file_size)
{
    return 256 * MIB + 512 * file_size;
}

/* Zeroed. */
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
/* The same for memory that is read before it is written, where calloc would fault each page twice.
 */
void *allocate_touched(size_t count, size_t size) __attribute__((returns_nonnull));
void *reallocate(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
void *copy_bytes(const void *bytes, size_t size) __attribute__((returns_nonnull));
char *copy_text(const char *text) __attribute__((returns_nonnull));
char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *format_text_from(const char *format, va_list arguments) __attribute__((returns_nonnull));

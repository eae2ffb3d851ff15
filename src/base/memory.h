/* Allocation that does not return on failure, and cleanup attributes. */
#pragma once

#include <stdarg.h>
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

/* Has the heap keep what is freed, and grow in huge pages once it is past its first MiB. A recorder
 * wakes with cold caches to probe tables at random, so page faults and TLB misses are much of its
 * cost. */
void prefer_dense_heap(void);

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

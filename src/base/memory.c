#include "base/memory.h"

#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXIT_OUT_OF_MEMORY 125
#define HUGE_PAGE_WORTHWHILE (8 * MIB)
#define DENSE_HEAP_SIZE (32 * MIB)

static void *require(void *memory)
{
    if (!memory) {
        fputs("sonde: out of memory\n", stderr);
        _exit(EXIT_OUT_OF_MEMORY);
    }
    return memory;
}

/* Page faults are most of the cost of filling a large table. */
static void *prefer_huge_pages(void *memory, size_t size)
{
    if (size >= HUGE_PAGE_WORTHWHILE) {
        size_t misalignment = (uintptr_t)memory % (size_t)getpagesize();
        madvise((char *)memory - misalignment, size + misalignment, MADV_HUGEPAGE);
    }
    return memory;
}

void prefer_dense_heap(void)
{
    char *old_end = sbrk(0);

    mallopt(M_MMAP_THRESHOLD, HUGE_PAGE_WORTHWHILE);
    mallopt(M_TRIM_THRESHOLD, 2 * DENSE_HEAP_SIZE);
    mallopt(M_TOP_PAD, DENSE_HEAP_SIZE);
    void *volatile growth = malloc(MIB);
    free(growth);
    char *new_end = sbrk(0);
    if (new_end > old_end + MIB)
        prefer_huge_pages(old_end + MIB, (size_t)(new_end - old_end) - MIB);
}

void *allocate(size_t count, size_t size)
{
    return prefer_huge_pages(require(calloc(count ? count : 1, size ? size : 1)), count * size);
}

void *reallocate(void *memory, size_t count, size_t size)
{
    return prefer_huge_pages(require(reallocarray(memory, count ? count : 1, size)), count * size);
}

void *allocate_touched(size_t count, size_t size)
{
    return memset(reallocate(NULL, count, size), 0, count * size);
}

void *copy_bytes(const void *bytes, size_t size)
{
    void *copy = reallocate(NULL, size, 1);

    return size ? memcpy(copy, bytes, size) : copy;
}

char *copy_text(const char *text)
{
    return require(strdup(text));
}

char *format_text_from(const char *format, va_list arguments)
{
    char *text = NULL;

    return require(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *format_text(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = format_text_from(format, arguments);
    va_end(arguments);
    return text;
}

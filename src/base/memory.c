#include "base/memory.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE_WORTHWHILE (8 * MIB)

static void *require(void *memory)
{
    if (!memory) {
        fputs("sonde: out of memory\n", stderr);
        abort();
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

void *allocate(size_t count, size_t size)
{
    return prefer_huge_pages(require(calloc(count ? count : 1, size ? size : 1)), count * size);
}

void *reallocate(void *memory, size_t count, size_t size)
{
    return prefer_huge_pages(require(reallocarray(memory, count ? count : 1, size)), count * size);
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

char *format_text(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return require(length < 0 ? NULL : text);
}

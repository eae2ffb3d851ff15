/* The C library's allocation functions. strdup, reallocarray and the C++ library's operator new
 * come through these, as do Fortran's and Rust's allocations. */
#include "preload/heap/heap.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

/* The rare cases are functions of their own, so that the usual one needs no frame. */

static __attribute__((noinline)) void *malloc_candidate(size_t size, uintptr_t caller)
{
    return note_allocation(next_allocator.malloc(size), size, caller);
}

EXPORTED void *malloc(size_t size)
{
    return is_passed_over(size) ? next_allocator.malloc(size) : malloc_candidate(size, CALLER());
}

static __attribute__((noinline)) void free_candidate(void *block)
{
    note_free(block);
    next_allocator.free(block);
}

EXPORTED void free(void *block)
{
    if (may_be_picked(block))
        free_candidate(block);
    else
        next_allocator.free(block);
}

/* A product that overflows is of a call that fails. */
EXPORTED void *calloc(size_t count, size_t size)
{
    if (is_passed_over(count * size))
        return next_allocator.calloc(count, size);
    return note_allocation(next_allocator.calloc(count, size), count * size, CALLER());
}

EXPORTED void *realloc(void *old, size_t size)
{
    bool is_candidate = !is_passed_over(size);

    if (!is_candidate && !may_be_picked(old))
        return next_allocator.realloc(old, size);
    struct release release = begin_reallocation(old);
    void *block = next_allocator.realloc(old, size);
    end_reallocation(release, block || !size);
    return is_candidate ? note_allocation(block, size, CALLER()) : block;
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
    int failure = find_allocator() ? next_allocator.posix_memalign(block, alignment, size) : ENOMEM;

    count_allocation(failure ? NULL : *block, size, CALLER());
    return failure;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    void *block = find_allocator() ? next_allocator.aligned_alloc(alignment, size) : NULL;

    return count_allocation(block, size, CALLER());
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
    void *block = find_allocator() ? next_allocator.memalign(alignment, size) : NULL;

    return count_allocation(block, size, CALLER());
}

EXPORTED void *valloc(size_t size)
{
    return count_allocation(find_allocator() ? next_allocator.valloc(size) : NULL, size, CALLER());
}

EXPORTED void *pvalloc(size_t size)
{
    return count_allocation(find_allocator() ? next_allocator.pvalloc(size) : NULL, size, CALLER());
}

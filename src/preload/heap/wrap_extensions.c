/* jemalloc, tcmalloc and mimalloc have ways in that do not call malloc: their own operator new, and
 * functions of their own. Exporting these names would change programs that look for them, or that
 * bring their own, so the wrappers are put in place only where the allocator defines them.
 *
 * All arguments are whole words, and a function ignores those that it does not take. So one wrapper
 * for each role will do, with four. An exception passes through them. */
#include "preload/heap/heap.h"

#include <string.h>

typedef void *entry_point(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d);

/* X(role, name). Names that begin with _Z are the forms of C++'s new and delete. */
#define EACH_EXTENSION(X)                                                                          \
    EACH_NEW(X, _Znwm)                                                                             \
    EACH_NEW(X, _Znam)                                                                             \
    EACH_DELETE(X, _ZdlPv)                                                                         \
    EACH_DELETE(X, _ZdaPv)                                                                         \
    X(FREES, cfree)                                                                                \
    X(FREES, free_sized)                                                                           \
    X(FREES, free_aligned_sized)                                                                   \
    X(REALLOCATES_ARRAY, reallocarray)                                                             \
    X(COPIES_TEXT, strdup)                                                                         \
    X(COPIES_TEXT, strndup)                                                                        \
    X(ALLOCATES, mallocx)                                                                          \
    X(REALLOCATES, rallocx)                                                                        \
    X(FREES, dallocx)                                                                              \
    X(FREES, sdallocx)                                                                             \
    EACH_PREFIXED(X, tc_)                                                                          \
    X(FREES, tc_free_sized)                                                                        \
    EACH_PREFIXED(X, mi_)                                                                          \
    X(ALLOCATES, mi_zalloc)

#define EACH_NEW(X, stem)                                                                          \
    X(ALLOCATES, stem)                                                                             \
    X(ALLOCATES, stem##RKSt9nothrow_t)                                                             \
    X(ALLOCATES, stem##St11align_val_t)                                                            \
    X(ALLOCATES, stem##St11align_val_tRKSt9nothrow_t)

#define EACH_DELETE(X, stem)                                                                       \
    X(FREES, stem)                                                                                 \
    X(FREES, stem##m)                                                                              \
    X(FREES, stem##RKSt9nothrow_t)                                                                 \
    X(FREES, stem##St11align_val_t)                                                                \
    X(FREES, stem##mSt11align_val_t)                                                               \
    X(FREES, stem##St11align_val_tRKSt9nothrow_t)

#define EACH_PREFIXED(X, prefix)                                                                   \
    X(ALLOCATES, prefix##malloc)                                                                   \
    X(ALLOCATES_ARRAY, prefix##calloc)                                                             \
    X(REALLOCATES, prefix##realloc)                                                                \
    X(FREES, prefix##free)

static void *count_reallocation(entry_point *original, size_t size, const uintptr_t *arguments)
{
    struct release release = begin_reallocation((void *)arguments[0]);
    void *block = original(arguments[0], arguments[1], arguments[2], 0);

    end_reallocation(release, block || !size);
    return count_allocation(block, size, 0);
}

static void *count_text(char *copy)
{
    return copy ? count_allocation(copy, strlen(copy) + 1, 0) : NULL;
}

/* A product that overflows must not look like a size of zero. */
static size_t array_size(size_t count, size_t size)
{
    size_t product;

    return __builtin_mul_overflow(count, size, &product) ? SIZE_MAX : product;
}

#define ALLOCATES(original)                                                                        \
    (is_passed_over(a) ? original(a, b, c, d) : note_allocation(original(a, b, c, d), a, 0))
#define ALLOCATES_ARRAY(original) count_allocation(original(a, b, c, d), a *b, 0)
#define COPIES_TEXT(original) count_text(original(a, b, c, d))
#define REALLOCATES(original) count_reallocation(original, b, (uintptr_t[]){a, b, c, d})
#define REALLOCATES_ARRAY(original)                                                                \
    count_reallocation(original, array_size(b, c), (uintptr_t[]){a, b, c, d})
#define FREES(original)                                                                            \
    (may_be_picked((void *)a) ? note_free((void *)a) : (void)0, original(a, b, c, d))

/* One of the allocator's functions may call another, and the block is to count once. */
#define DEFINE_WRAPPER(role, name)                                                                 \
    static entry_point *original_of_##name;                                                        \
    static void *wrapper_of_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)             \
    {                                                                                              \
        if (is_allocators_code(CALLER()))                                                          \
            return original_of_##name(a, b, c, d);                                                 \
        return role(original_of_##name);                                                           \
    }
#define LIST_WRAPPER(role, symbol)                                                                 \
    {.name = #symbol, .wrapper = wrapper_of_##symbol, .original = (void **)&original_of_##symbol},

EACH_EXTENSION(DEFINE_WRAPPER)

bool wrap_extensions(const struct link_map *allocator)
{
    static const struct rebinding rebindings[] = {EACH_EXTENSION(LIST_WRAPPER)};

    return rebind(allocator, rebindings, COUNT_OF(rebindings));
}

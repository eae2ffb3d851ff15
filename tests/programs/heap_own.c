/* An allocator inside the program, which no preloaded library can wrap. */
#include <string.h>

static _Alignas(16) char arena[1 << 24];
static size_t arena_used;

void *malloc(size_t size)
{
    size_t rounded = (size + 16) / 16 * 16;
    size_t end = __atomic_add_fetch(&arena_used, rounded, __ATOMIC_RELAXED);

    return size < sizeof arena && end <= sizeof arena ? arena + end - rounded : NULL;
}

void *calloc(size_t count, size_t size)
{
    return malloc(count * size);
}

void *realloc(void *old, size_t size)
{
    void *block = malloc(size);

    return old && block ? memmove(block, old, size) : block;
}

void free(void *block)
{
    (void)block;
}

#include "base/arena.h"

#define FIRST_BLOCK_SIZE KIB
#define MAX_DOUBLINGS 7

void *arena_take(struct arena *arena, size_t size)
{
    size = (size + sizeof(void *) - 1) & -sizeof(void *);
    if (size > arena->left || !arena->next) {
        size_t doublings = arena->blocks.count;
        size_t block = FIRST_BLOCK_SIZE << (doublings < MAX_DOUBLINGS ? doublings : MAX_DOUBLINGS);
        arena->left = size > block ? size : block;
        arena->next = reallocate(NULL, arena->left, 1);
        vector_push(&arena->blocks, arena->next);
    }
    void *memory = arena->next;
    arena->next += size;
    arena->left -= size;
    return memory;
}

void *arena_copy(struct arena *arena, const void *bytes, size_t size)
{
    return memcpy(arena_take(arena, size), bytes, size);
}

char *arena_text(struct arena *arena, const char *text, size_t length)
{
    char *copy = memcpy(arena_take(arena, length + 1), text, length);

    copy[length] = '\0';
    return copy;
}

void arena_deinit(struct arena *arena)
{
    vector_each (block, &arena->blocks)
        free(*block);
    vector_deinit(&arena->blocks);
    *arena = (struct arena){0};
}

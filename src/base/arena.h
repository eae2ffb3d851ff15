/* Many small allocations that never move and are freed together. All zeroes is an empty arena. */
#pragma once

#include "base/vector.h"

struct arena {
    VECTOR(void *) blocks;
    char *next;
    size_t left;
};

/* Both are aligned for a pointer. */
void *arena_take(struct arena *arena, size_t size);
void *arena_copy(struct arena *arena, const void *bytes, size_t size);
/* Adds a terminator. */
char *arena_text(struct arena *arena, const char *text, size_t length);
void arena_deinit(struct arena *arena);

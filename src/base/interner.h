/* Gives each distinct string a small number, in order of arrival. Number 0 is the empty string.
 * The text stays where it is until the interner is deinitialized. */
#pragma once

#include "base/arena.h"
#include "base/map.h"

struct interner {
    text_vector texts;
    struct map by_hash;
    size_t hashed; /* texts before this one are in by_hash */
    struct arena arena;
};

void interner_init(struct interner *interner);
void interner_deinit(struct interner *interner);

uint32_t intern_bytes(struct interner *interner, const char *text, size_t length);
/* NULL counts as empty. */
uint32_t intern(struct interner *interner, const char *text);
/* Gives the text the next number without looking for an equal one. */
void interner_append(struct interner *interner, const char *text, size_t length);

static inline const char *interned(const struct interner *interner, uint32_t id)
{
    return interner->texts.items[id];
}

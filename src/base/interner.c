#include "base/interner.h"

#include <xxhash.h>

void interner_init(struct interner *interner)
{
    *interner = (struct interner){0};
    vector_push(&interner->texts, "");
}

void interner_deinit(struct interner *interner)
{
    vector_deinit(&interner->texts);
    map_deinit(&interner->by_hash);
    arena_deinit(&interner->arena);
}

void interner_append(struct interner *interner, const char *text, size_t length)
{
    vector_push(&interner->texts, arena_text(&interner->arena, text, length));
}

static uint32_t find_or_claim(struct interner *interner, const char *text, size_t length,
                              uint32_t new_id)
{
    for (uint64_t hash = XXH3_64bits(text, length);; hash++) {
        uint32_t id = map_get_or_put(&interner->by_hash, hash, new_id + 1) - 1;
        if (id == new_id)
            return id;
        const char *known = interned(interner, id);
        if (strncmp(known, text, length) == 0 && known[length] == '\0')
            return id;
    }
}

uint32_t intern_bytes(struct interner *interner, const char *text, size_t length)
{
    length = strnlen(text, length);
    for (; interner->hashed < interner->texts.count; interner->hashed++) {
        const char *appended = interned(interner, interner->hashed);
        find_or_claim(interner, appended, strlen(appended), interner->hashed);
    }
    uint32_t id = find_or_claim(interner, text, length, interner->texts.count);
    if (id == interner->texts.count) {
        interner_append(interner, text, length);
        interner->hashed++;
    }
    return id;
}

uint32_t intern(struct interner *interner, const char *text)
{
    return text && *text ? intern_bytes(interner, text, strlen(text)) : 0;
}

#include "base/vector.h"

#define FIRST_CAPACITY 8

void any_vector_reserve(void *vector, size_t count, size_t item_size)
{
    struct any_vector *any = vector;

    if (any->items && count <= any->capacity)
        return;
    size_t doubled = any->capacity ? any->capacity * 2 : FIRST_CAPACITY;
    any->capacity = count > doubled ? count : doubled;
    any->items = reallocate(any->items, any->capacity, item_size);
}

void any_vector_resize(void *vector, size_t count, size_t item_size)
{
    struct any_vector *any = vector;

    any_vector_reserve(any, count, item_size);
    if (count > any->count)
        memset(any->items + any->count * item_size, 0, (count - any->count) * item_size);
    any->count = count;
}

void any_vector_splice(void *vector, size_t index, size_t removed, const void *items, size_t added,
                       size_t item_size)
{
    struct any_vector *any = vector;
    size_t following = any->count - index - removed;

    any_vector_reserve(any, any->count - removed + added, item_size);
    char *place = any->items + index * item_size;
    if (following && added != removed)
        memmove(place + added * item_size, place + removed * item_size, following * item_size);
    if (added)
        memcpy(place, items, added * item_size);
    any->count = index + added + following;
}

void any_vector_set(void *vector, size_t index, const void *item, size_t item_size)
{
    const struct any_vector *any = vector;

    any_vector_splice(vector, index, index < any->count, item, 1, item_size);
}

void vector_deinit(void *vector)
{
    struct any_vector *any = vector;

    free(any->items);
    *any = (struct any_vector){0};
}

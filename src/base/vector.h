/* A typed growable array. All zeroes is an empty vector. Growing moves the items. The macros
 * evaluate their vector argument more than once. */
#pragma once

#include "base/memory.h"

#include <stdint.h>
#include <string.h>

#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

/* Any vector, for code that is told the item size. */
struct __attribute__((may_alias)) any_vector {
    char *items;
    size_t count;
    size_t capacity;
};

typedef VECTOR(uint8_t) byte_vector;
typedef VECTOR(char) char_vector;
typedef VECTOR(uint32_t) id_vector;
typedef VECTOR(const char *) text_vector;

void any_vector_reserve(void *vector, size_t count, size_t item_size);
void any_vector_resize(void *vector, size_t count, size_t item_size);
/* Replaces `removed` items at `index` with `added` items. */
void any_vector_splice(void *vector, size_t index, size_t removed, const void *items, size_t added,
                       size_t item_size);
/* Replaces an item, or adds it if `index` is the count. */
void any_vector_set(void *vector, size_t index, const void *item, size_t item_size);
void vector_deinit(void *vector);

#define AUTO_VECTOR CLEANUP(vector_deinit)

#define vector_reserve(v, n) any_vector_reserve(v, n, sizeof *(v)->items)

/* New items are zeroed. */
#define vector_resize(v, n) any_vector_resize(v, n, sizeof *(v)->items)

#define vector_splice(v, index, removed, new_items, added)                                         \
    any_vector_splice(v, index, removed, new_items, added, sizeof *(v)->items)

#define vector_append(v, new_items, added) vector_splice(v, (v)->count, 0, new_items, added)

/* Adds an item and yields its index. */
#define vector_push(v, ...)                                                                        \
    ({                                                                                             \
        __typeof__(*(v)->items) pushed_ = __VA_ARGS__;                                             \
        if ((v)->count >= (v)->capacity)                                                           \
            vector_reserve(v, (v)->count + 1);                                                     \
        (v)->items[(v)->count] = pushed_;                                                          \
        (v)->count++;                                                                              \
    })

/* The address of an item, which is made, zeroed, if the vector is too short. */
#define vector_slot(v, index)                                                                      \
    ({                                                                                             \
        size_t slot_ = (index);                                                                    \
        if (slot_ >= (v)->count)                                                                   \
            vector_resize(v, slot_ + 1);                                                           \
        &(v)->items[slot_];                                                                        \
    })

#define vector_last(v) (&(v)->items[(v)->count - 1])

#define vector_each(item, v)                                                                       \
    for (__typeof__(*(v)->items) *item = (v)->items; item && item != (v)->items + (v)->count;      \
         item++)

#define vector_sort(v, compare)                                                                    \
    ((v)->count ? qsort((v)->items, (v)->count, sizeof *(v)->items, compare) : (void)0)

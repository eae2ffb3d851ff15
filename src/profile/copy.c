#include "profile/copy.h"

#include "profile/schema.h"

void profile_copy(struct profile *copy, struct profile *original)
{
    for (uint32_t id = 1; id < original->strings.texts.count; id++) {
        const char *text = profile_text(original, id);
        interner_append(&copy->strings, text, strlen(text));
    }
    for (enum table table = TABLE_STRINGS + 1; table < TABLE_COUNT; table++) {
        const struct any_vector *rows = table_rows(original, table);
        struct any_vector *copied = table_rows(copy, table);
        any_vector_splice(copied, 0, copied->count, rows->items, rows->count,
                          schema[table].row_size);
    }
    memcpy(copy->marker_locations, original->marker_locations, sizeof copy->marker_locations);
}

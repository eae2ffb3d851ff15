#include "sources/python_stack.h"

#include <stdlib.h>

#define LAST_CHARACTER 0x10ffff
#define REPLACEMENT_CHARACTER 0xfffd
#define FIRST_SURROGATE 0xd800
#define LAST_SURROGATE 0xdfff
/* Python keeps a byte of a file's name that is not UTF-8 as this plus the byte. */
#define ESCAPED_BYTES 0xdc00

static char *append_utf8(char *end, uint32_t character)
{
    if (character >= ESCAPED_BYTES + 0x80 && character <= ESCAPED_BYTES + 0xff) {
        *end++ = (char)(character - ESCAPED_BYTES);
        return end;
    }
    if (!character || character > LAST_CHARACTER ||
        (character >= FIRST_SURROGATE && character <= LAST_SURROGATE))
        character = REPLACEMENT_CHARACTER;
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    *end++ = (char)((more ? 0xff80U >> more : 0) | character >> 6 * more);
    while (more--)
        *end++ = (char)(0x80 | (character >> 6 * more & 0x3f));
    return end;
}

static char *utf8_of(struct cpython_text text)
{
    const size_t longest_character = 4;
    char *result = allocate(text.size / text.width * longest_character + 1, 1);
    char *end = result;

    for (size_t at = 0; at + text.width <= text.size; at += text.width) {
        uint32_t character = 0;
        memcpy(&character, text.data + at, text.width);
        end = append_utf8(end, character);
    }
    return result;
}

uint64_t python_codes_add(struct python_codes *codes, const struct cpython_code *code)
{
    uint64_t id = cpython_code_id(code);

    if (map_get(&codes->by_id, id))
        return id;
    struct python_code *copy = allocate(1, sizeof *copy);
    *copy = (struct python_code){.id = id,
                                 .name = utf8_of(code->name),
                                 .file = utf8_of(code->file),
                                 .first_line = code->first_line,
                                 .minor_version = code->minor_version};
    vector_append(&copy->line_table, code->line_table.data, code->line_table.size);
    map_put(&codes->by_id, id, (uint32_t)vector_push(&codes->codes, copy) + 1);
    return id;
}

static uint32_t line_of(struct python_code *code, int32_t offset)
{
    uint32_t known = map_get(&code->lines, (uint32_t)offset);

    if (known)
        return known - 1;
    const struct cpython_code contents = {
        .line_table = {.data = code->line_table.items, .size = (uint32_t)code->line_table.count},
        .first_line = code->first_line,
        .minor_version = code->minor_version};
    uint32_t line = cpython_line_at(&contents, offset);
    if (line > INT32_MAX)
        line = 0;
    map_put(&code->lines, (uint32_t)offset, line + 1);
    return line;
}

struct python_frame python_codes_resolve(struct python_codes *codes,
                                         const struct cpython_frame *frame, uint64_t code_id)
{
    uint32_t number = map_get(&codes->by_id, code_id);
    struct python_code *code = number ? codes->codes.items[number - 1] : NULL;

    return (struct python_frame){.code = code,
                                 .line = code ? line_of(code, frame->offset) : 0,
                                 .is_entry = frame->is_entry,
                                 .stack_address = frame->stack_address};
}

void python_codes_deinit(struct python_codes *codes)
{
    vector_each (code, &codes->codes) {
        free((*code)->name);
        free((*code)->file);
        vector_deinit(&(*code)->line_table);
        map_deinit(&(*code)->lines);
        free(*code);
    }
    vector_deinit(&codes->codes);
    map_deinit(&codes->by_id);
}

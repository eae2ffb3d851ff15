#include "runtimes/jit_names.h"

#include <unistd.h>

#define PAGE_BITS 12
#define MAX_LINKS ((size_t)1 << 22)
#define LONGEST_NAME (4 * KIB)
#define READ_SIZE (64 * KIB)

void jit_names_deinit(struct jit_names *names)
{
    vector_deinit(&names->symbols);
    vector_deinit(&names->links);
    map_deinit(&names->newest_link_by_page);
    arena_deinit(&names->texts);
}

void jit_file_deinit(struct jit_file *file)
{
    vector_deinit(&file->unparsed);
}

void jit_names_add(struct jit_names *names, struct jit_symbol symbol)
{
    uint64_t end = symbol.start + symbol.size;

    if (symbol.size > LARGEST_JIT_SYMBOL || end <= symbol.start || !*symbol.name ||
        names->links.count > MAX_LINKS)
        return;
    if (!names->links.count)
        vector_resize(&names->links, 1); /* so that zero ends a list */
    symbol.name = arena_text(&names->texts, symbol.name, strnlen(symbol.name, LONGEST_NAME));
    uint32_t index = vector_push(&names->symbols, symbol);
    for (uint64_t page = symbol.start >> PAGE_BITS; page <= (end - 1) >> PAGE_BITS; page++) {
        uint32_t older = map_get(&names->newest_link_by_page, page);
        uint32_t link = vector_push(&names->links, {.symbol = index, .older = older});
        map_put(&names->newest_link_by_page, page, link);
    }
}

static bool parse_whole_entries(struct jit_names *names, struct jit_file *file)
{
    char_vector *unparsed = &file->unparsed;
    size_t done = 0;

    for (size_t size = 1; size; done += size) {
        size = file->format->parse(names, file, unparsed->items + done, unparsed->count - done);
        if (size == JIT_FILE_DAMAGED)
            return false;
    }
    if (done)
        vector_splice(unparsed, 0, done, NULL, 0);
    return unparsed->count < file->format->largest_entry;
}

void jit_names_read(struct jit_names *names, struct jit_file *file, int descriptor)
{
    char_vector *unparsed = &file->unparsed;

    while (!file->is_damaged) {
        vector_reserve(unparsed, unparsed->count + READ_SIZE);
        ssize_t size =
            pread(descriptor, unparsed->items + unparsed->count, READ_SIZE, (off_t)file->offset);
        if (size <= 0 || !memory_has_room(READ_SIZE, PRIORITY_SYMBOLS))
            break;
        file->offset += (size_t)size;
        unparsed->count += (size_t)size;
        file->is_damaged = !parse_whole_entries(names, file);
    }
}

const struct jit_symbol *jit_names_find_among(const struct jit_names *names, size_t count,
                                              uint64_t address, uint64_t time_ns)
{
    const struct jit_symbol *from_later = NULL;

    for (uint32_t link = map_get(&names->newest_link_by_page, address >> PAGE_BITS); link;
         link = names->links.items[link].older) {
        uint32_t index = names->links.items[link].symbol;
        const struct jit_symbol *symbol = &names->symbols.items[index];
        if (index >= count || address - symbol->start >= symbol->size)
            continue;
        if (symbol->time_ns <= time_ns)
            return symbol;
        from_later = symbol;
    }
    /* Some runtimes stamp their records with another clock. */
    return from_later;
}

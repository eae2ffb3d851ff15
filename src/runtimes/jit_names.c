#include "runtimes/jit_names.h"

#include "base/file.h"

#include <unistd.h>

#define PAGE_BITS 12
#define LARGEST_SYMBOL (64 * MIB)
#define LARGEST_RECORD (LARGEST_SYMBOL + MIB)
#define MAX_LINKS ((size_t)1 << 22)
#define LONGEST_NAME (4 * KIB)
#define READ_SIZE (64 * KIB)

#define DUMP_MAGIC 0x4a695444
#define DUMP_USES_CPU_CLOCK 1
#define DUMP_CODE_LOAD 0
#define DUMP_CODE_MOVE 1

struct dump_header {
    uint32_t magic;
    uint32_t version;
    uint32_t size;
    uint32_t machine;
    uint32_t padding;
    uint32_t pid;
    uint64_t time;
    uint64_t flags;
};

struct dump_record {
    uint32_t kind;
    uint32_t size;
    uint64_t time;
};

void jit_names_init(struct jit_names *names)
{
    *names = (struct jit_names){0};
    for (int format = 0; format < JIT_FORMAT_COUNT; format++)
        names->files[format].descriptor = -1;
    vector_resize(&names->links, 1);
}

void jit_names_deinit(struct jit_names *names)
{
    for (int format = 0; format < JIT_FORMAT_COUNT; format++) {
        close_descriptor(&names->files[format].descriptor);
        vector_deinit(&names->files[format].unparsed);
    }
    vector_deinit(&names->symbols);
    vector_deinit(&names->links);
    map_deinit(&names->newest_link_by_page);
    arena_deinit(&names->texts);
}

void jit_names_attach(struct jit_names *names, enum jit_format format, int descriptor)
{
    if (names->files[format].descriptor < 0)
        names->files[format].descriptor = descriptor;
    else
        close_descriptor(&descriptor);
}

static void add_symbol(struct jit_names *names, struct jit_symbol symbol)
{
    uint64_t end = symbol.start + symbol.size;

    if (symbol.size > LARGEST_SYMBOL || end <= symbol.start || !*symbol.name ||
        names->links.count > MAX_LINKS)
        return;
    symbol.name = arena_text(&names->texts, symbol.name, strnlen(symbol.name, LONGEST_NAME));
    uint32_t index = vector_push(&names->symbols, symbol);
    for (uint64_t page = symbol.start >> PAGE_BITS; page <= (end - 1) >> PAGE_BITS; page++) {
        uint32_t older = map_get(&names->newest_link_by_page, page);
        map_put(&names->newest_link_by_page, page, vector_push(&names->links, {index, older}));
    }
}

/* Each parser takes one whole entry from the front and returns its size: zero if it is unfinished,
 * and SIZE_MAX if the file can be followed no further. */

static size_t parse_map_line(struct jit_names *names, char *line, size_t size)
{
    char *end = memchr(line, '\n', size);
    struct jit_symbol symbol = {0};
    char *rest;

    if (!end)
        return 0;
    *end = '\0';
    line[strcspn(line, "\r")] = '\0';
    symbol.start = strtoull(line, &rest, 16);
    symbol.size = strtoull(rest, &rest, 16);
    symbol.name = rest + strspn(rest, " \t");
    if (symbol.name > rest)
        add_symbol(names, symbol);
    return (size_t)(end - line) + 1;
}

static size_t parse_dump_header(struct jit_file *file, struct cursor cursor)
{
    size_t available = cursor.left;
    struct dump_header header;

    if (!cursor_copy(&cursor, &header, sizeof header))
        return 0;
    if (header.magic != DUMP_MAGIC || header.size < sizeof header)
        return SIZE_MAX;
    file->header_is_read = header.size <= available;
    file->has_usable_times = !(header.flags & DUMP_USES_CPU_CLOCK);
    return file->header_is_read ? header.size : 0;
}

static size_t parse_dump_record(struct jit_names *names, struct cursor cursor)
{
    struct dump_record record;

    if (!cursor_copy(&cursor, &record, sizeof record))
        return 0;
    if (record.size < sizeof record)
        return SIZE_MAX;
    struct cursor body = cursor_split(&cursor, record.size - sizeof record);
    if (body.failed)
        return 0;

    struct jit_symbol symbol = {.time = names->files[JIT_DUMP].has_usable_times ? record.time : 0};
    cursor_take(&body, 2 * sizeof(uint32_t) + sizeof(uint64_t)); /* pid, tid, virtual address */
    symbol.start = cursor_u64(&body);
    if (record.kind == DUMP_CODE_LOAD) {
        symbol.size = cursor_u64(&body);
        cursor_u64(&body); /* a serial number */
        symbol.name = cursor_text(&body);
    } else if (record.kind == DUMP_CODE_MOVE) {
        const struct jit_symbol *moved = jit_names_find(names, symbol.start, UINT64_MAX);
        symbol.name = moved ? moved->name : NULL;
        symbol.start = cursor_u64(&body);
        symbol.size = cursor_u64(&body);
    }
    if (symbol.name && !body.failed)
        add_symbol(names, symbol);
    return record.size;
}

static bool parse_whole_entries(struct jit_names *names, enum jit_format format)
{
    struct jit_file *file = &names->files[format];
    size_t done = 0;

    for (size_t size = 1; size; done += size) {
        char *rest = file->unparsed.items + done;
        size_t left = file->unparsed.count - done;
        if (format == JIT_PERF_MAP)
            size = parse_map_line(names, rest, left);
        else if (!file->header_is_read)
            size = parse_dump_header(file, cursor_over(rest, left));
        else
            size = parse_dump_record(names, cursor_over(rest, left));
        if (size == SIZE_MAX)
            return false;
    }
    if (done)
        vector_splice(&file->unparsed, 0, done, NULL, 0);
    return file->unparsed.count < (format == JIT_DUMP ? LARGEST_RECORD : READ_SIZE);
}

void jit_names_update(struct jit_names *names)
{
    for (int format = 0; format < JIT_FORMAT_COUNT; format++) {
        struct jit_file *file = &names->files[format];
        while (file->descriptor >= 0) {
            vector_reserve(&file->unparsed, file->unparsed.count + READ_SIZE);
            ssize_t size =
                read(file->descriptor, file->unparsed.items + file->unparsed.count, READ_SIZE);
            if (size <= 0)
                break;
            file->unparsed.count += (size_t)size;
            if (!parse_whole_entries(names, format)) {
                file->unparsed.count = 0;
                lseek(file->descriptor, (off_t)1 << 40, SEEK_SET); /* read no more of it */
            }
        }
    }
}

const struct jit_symbol *jit_names_find(const struct jit_names *names, uint64_t address,
                                        uint64_t time)
{
    const struct jit_symbol *from_later = NULL;

    for (uint32_t link = map_get(&names->newest_link_by_page, address >> PAGE_BITS); link;
         link = names->links.items[link].older) {
        const struct jit_symbol *symbol = &names->symbols.items[names->links.items[link].symbol];
        if (address - symbol->start >= symbol->size)
            continue;
        if (symbol->time <= time)
            return symbol;
        from_later = symbol;
    }
    /* Some runtimes stamp their records with another clock. */
    return from_later;
}

/* jit-PID.dump, as in the kernel's tools/perf/Documentation/jitdump-specification.txt. Its records
 * have times, which tell apart the functions that had one address in turn. */
#include "base/text.h"
#include "runtimes/jit_names.h"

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

static bool is_announced_by(const char *mapped_path)
{
    return starts_with(base_name(mapped_path), "jit-") && ends_with(mapped_path, ".dump");
}

static size_t parse_header(struct jit_file *file, struct cursor cursor)
{
    size_t available = cursor.left;
    struct dump_header header;

    if (!cursor_copy(&cursor, &header, sizeof header))
        return 0;
    if (header.magic != DUMP_MAGIC || header.size < sizeof header)
        return JIT_FILE_DAMAGED;
    file->header_is_read = header.size <= available;
    file->has_usable_times = !(header.flags & DUMP_USES_CPU_CLOCK);
    return file->header_is_read ? header.size : 0;
}

static size_t parse_record(struct jit_names *names, const struct jit_file *file,
                           struct cursor cursor)
{
    struct dump_record record;

    if (!cursor_copy(&cursor, &record, sizeof record))
        return 0;
    if (record.size < sizeof record)
        return JIT_FILE_DAMAGED;
    struct cursor body = cursor_split(&cursor, record.size - sizeof record);
    if (body.failed)
        return 0;

    struct jit_symbol symbol = {.time_ns = file->has_usable_times ? record.time : 0};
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
        jit_names_add(names, symbol);
    return record.size;
}

static size_t parse(struct jit_names *names, struct jit_file *file, char *bytes, size_t size)
{
    return file->header_is_read ? parse_record(names, file, cursor_over(bytes, size))
                                : parse_header(file, cursor_over(bytes, size));
}

const struct jit_format jit_dump_format = {
    .is_announced_by = is_announced_by,
    .parse = parse,
    .largest_entry = LARGEST_JIT_SYMBOL + MIB, /* a record holds the code too */
};

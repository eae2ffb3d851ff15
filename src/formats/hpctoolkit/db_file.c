#include "formats/hpctoolkit/db_file.h"

#include "base/file.h"
#include "base/text.h"
#include "formats/hpctoolkit/conventions.h"

#include <sys/mman.h>

#define OUT_OF_BOUNDS "has an offset or a count that leads past its end"
#define OVERLAPPING "has parts that overlap"

bool map_db_file(struct bytes *contents, const char *folder, enum db_file_kind kind)
{
    AUTO_FREE char *path = format_text("%s/%s", folder, db_file_types[kind].name);
    struct stat status;
    AUTO_CLOSE int file = open_regular(path, &status);

    if (file < 0 || !status.st_size)
        return file >= 0;
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (data != MAP_FAILED)
        *contents = (struct bytes){.data = data, .size = (size_t)status.st_size};
    return data != MAP_FAILED;
}

void unmap_db_file(struct bytes *contents)
{
    if (contents->size)
        munmap((void *)contents->data, contents->size);
}

bool is_db_file(struct bytes contents, enum db_file_kind kind)
{
    struct cursor cursor = cursor_from(contents, 0);
    struct db_header header;

    return cursor_copy(&cursor, &header, sizeof header) &&
           memcmp(header.magic, DB_MAGIC, sizeof header.magic) == 0 &&
           memcmp(header.tag, db_file_types[kind].tag, sizeof header.tag) == 0;
}

bool db_file_init(struct db_file *file, enum db_file_kind kind, struct bytes contents)
{
    *file = (struct db_file){.kind = kind,
                             .contents = contents,
                             .array_bytes_left = contents.size,
                             .text_bytes_left = expansion_limit(contents.size)};
    if (!is_db_file(contents, kind))
        return db_fail(file, "is empty or of another kind");
    if (db_read(file, struct db_header, 0).major_version != DB_MAJOR_VERSION)
        return db_fail(file, "is not of version 4, the one that Sonde reads");
    return memcmp(contents.data + contents.size - DB_FOOTER_SIZE, db_file_types[kind].footer,
                  DB_FOOTER_SIZE) == 0 ||
           db_fail(file, "is cut short, or is still being written");
}

bool db_fail(struct db_file *file, const char *fault)
{
    file->fault = file->fault ? file->fault : fault;
    return false;
}

void db_copy(struct db_file *file, uint64_t at, void *record, size_t size)
{
    struct cursor cursor = cursor_from(file->contents, at);

    if (!cursor_copy(&cursor, record, size)) {
        memset(record, 0, size);
        db_fail(file, OUT_OF_BOUNDS);
    }
}

const char *db_string(struct db_file *file, uint64_t at)
{
    if (!at || file->fault)
        return "";
    struct cursor cursor = cursor_from(file->contents, at);
    const char *text = cursor_text(&cursor);
    size_t length = strlen(text);

    if (cursor.failed || length > file->text_bytes_left)
        db_fail(file, cursor.failed ? OUT_OF_BOUNDS : OVERLAPPING);
    else
        file->text_bytes_left -= length;
    return text;
}

uint64_t db_section_at(struct db_file *file, enum db_section_number number)
{
    return db_read(file, struct db_span, sizeof(struct db_header) + number * sizeof(struct db_span))
        .at;
}

struct db_array db_array(struct db_file *file, uint64_t at, uint64_t count, size_t stride,
                         size_t record_size)
{
    if (!count || file->fault)
        return (struct db_array){0};
    if (stride < record_size)
        db_fail(file, "has records that are too short");
    else if (at > file->contents.size || count > (file->contents.size - at) / stride)
        db_fail(file, OUT_OF_BOUNDS);
    else if (count * stride > file->array_bytes_left)
        db_fail(file, OVERLAPPING);
    if (file->fault)
        return (struct db_array){0};
    file->array_bytes_left -= count * stride;
    return (struct db_array){
        .data = file->contents.data + at, .at = at, .count = count, .stride = stride};
}

uint32_t db_number_of(struct db_file *file, const struct db_array *array, uint64_t at)
{
    uint64_t distance = at - array->at;

    if (!at)
        return 0;
    if (distance < array->count * array->stride && distance % array->stride == 0)
        return distance / array->stride + 1;
    db_fail(file, "has an offset that leads to no record of the right kind");
    return 0;
}

bool is_from_sonde(struct db_file *meta)
{
    struct db_general general = db_section(meta, struct db_general, META_GENERAL);

    return starts_with(db_string(meta, general.description_at), SONDE_SIGNATURE);
}

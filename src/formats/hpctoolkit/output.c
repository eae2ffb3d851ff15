#include "formats/hpctoolkit/output.h"

#include "formats/hpctoolkit/conventions.h"

void output_begin(byte_vector *file, enum db_file_kind kind)
{
    struct db_header header = {.major_version = DB_MAJOR_VERSION};

    memcpy(header.magic, DB_MAGIC, sizeof header.magic);
    memcpy(header.tag, db_file_types[kind].tag, sizeof header.tag);
    vector_append(file, &header, sizeof header);
    output_reserve(file, db_file_types[kind].section_count, sizeof(struct db_span));
}

void output_end(byte_vector *file, enum db_file_kind kind)
{
    vector_append(file, db_file_types[kind].footer, DB_FOOTER_SIZE);
}

uint64_t output_reserve(byte_vector *file, size_t count, size_t size)
{
    uint64_t at = (file->count + DB_ALIGNMENT - 1) / DB_ALIGNMENT * DB_ALIGNMENT;

    vector_resize(file, at + count * size);
    return at;
}

uint64_t output_records(byte_vector *file, const void *records, size_t count, size_t size)
{
    uint64_t at = output_reserve(file, 0, 0);

    vector_append(file, records, count * size);
    return at;
}

uint64_t output_text(byte_vector *file, const char *text)
{
    AUTO_FREE char *plain = db_text(text);
    uint64_t at = file->count;

    vector_append(file, plain, strlen(plain) + 1);
    return at;
}

void output_section(byte_vector *file, enum db_section_number number, uint64_t at)
{
    *output_at(file, struct db_span, sizeof(struct db_header), number) =
        (struct db_span){.size = file->count - at, .at = at};
}

uint64_t output_list(byte_vector *file, enum db_section_number number, size_t head_size,
                     size_t count, size_t record_size)
{
    uint64_t section_at = output_reserve(file, 1, head_size);
    uint64_t at = output_reserve(file, count, record_size);
    struct db_list *list = output_at(file, struct db_list, section_at, 0);

    list->at = at;
    list->count = count;
    list->record_size = record_size;
    output_section(file, number, section_at);
    return at;
}

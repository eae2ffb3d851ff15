#include "sources/perf/data.h"

#include "base/text.h"
#include "events/generic.h"

#include <inttypes.h>
#include <sys/param.h>

#define MAGIC "PERFILE2"
#define SWAPPED_MAGIC "2ELIFREP"
#define FIRST_MAGIC "PERFFILE"
#define MAGIC_SIZE 8
#define MAX_RECORDED_EVENTS 1024
#define BUILD_ID_SIZE 20
#define BUILD_ID_HAS_SIZE (1U << 15)
#define UPDATE_OF_NAME 2
#define TEXT_ADVICE "perf script | sonde report -"

/* The optional parts that follow the records, by their bit in the header. */
enum feature {
    FEATURE_BUILD_ID = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_RELEASE = 4,
    FEATURE_ARCHITECTURE = 6,
    FEATURE_PROCESSOR = 8,
    FEATURE_COMMAND_LINE = 11,
    FEATURE_EVENT_NAMES = 12,
    FEATURE_HARDWARE_TRACE = 18,
    FEATURE_COUNTS = 19,
    FEATURE_FOLDER = 24,
    FEATURE_COUNT = 64,
};

struct extent {
    uint64_t offset;
    uint64_t size;
};

/* In a pipe it ends after `size`. */
struct file_header {
    char magic[MAGIC_SIZE];
    uint64_t size;
    uint64_t attribute_size;
    struct extent attributes;
    struct extent records;
    struct extent unused;
    uint64_t features[4];
};

static bool has_magic(struct bytes file, const char *magic)
{
    return file.size >= MAGIC_SIZE && memcmp(file.data, magic, MAGIC_SIZE) == 0;
}

bool is_perf_data(struct bytes file)
{
    return has_magic(file, MAGIC) || has_magic(file, SWAPPED_MAGIC) || has_magic(file, FIRST_MAGIC);
}

bool perf_next_record(struct cursor *cursor, struct bytes *record)
{
    struct cursor ahead = *cursor;
    struct perf_event_header header;

    if (!cursor_copy(&ahead, &header, sizeof header) || header.size > cursor->left)
        return false;
    if (header.size < sizeof header) {
        cursor_fail(cursor);
        return false;
    }
    *record = (struct bytes){.data = cursor->at, .size = header.size};
    uint64_t trailing = header.type == RECORD_TRACING_DATA ? cursor_u32(&ahead) : 0;
    if (header.size + trailing > cursor->left)
        return false;
    cursor_take(cursor, header.size + trailing);
    return true;
}

static struct cursor cursor_at(struct bytes file, struct extent extent)
{
    struct cursor cursor = cursor_from(file, extent.offset);

    return cursor_split(&cursor, extent.size);
}

static bool add_event(struct perf_data *data, struct cursor attribute, struct cursor ids,
                      struct error *error)
{
    struct perf_layout layout = {.event = data->decoder.layouts.count};

    if (layout.event == MAX_RECORDED_EVENTS)
        return fail(error, "is perf.data with more than %d events", MAX_RECORDED_EVENTS);
    if (attribute.failed)
        return fail(error, DAMAGED_PERF_DATA "an event is cut short");
    cursor_copy(&attribute, &layout.attribute, MIN(attribute.left, sizeof layout.attribute));
    vector_push(&data->decoder.layouts, layout);
    vector_push(&data->event_names, "");
    while (ids.left)
        map_put(&data->decoder.layout_by_id, cursor_u64(&ids), layout.event + 1);
    return true;
}

static bool read_attributes(struct perf_data *data, struct bytes file,
                            const struct file_header *header, struct error *error)
{
    struct cursor table = cursor_at(file, header->attributes);

    if (table.failed || header->attribute_size <= sizeof(struct extent))
        return fail(error, DAMAGED_PERF_DATA "its list of events is cut short or out of range");
    while (table.left) {
        struct cursor attribute =
            cursor_split(&table, header->attribute_size - sizeof(struct extent));
        struct extent ids = {0};
        cursor_copy(&table, &ids, sizeof ids);
        if (!add_event(data, attribute, cursor_at(file, ids), error))
            return false;
    }
    return true;
}

static const char *read_string(struct cursor *cursor)
{
    struct cursor padded = cursor_split(cursor, cursor_u32(cursor));

    return cursor_text(&padded);
}

/* Before Linux 5.11, perf filled a shorter ID up with zeroes. */
static size_t unpadded_size(const uint8_t *id)
{
    static const uint8_t zeroes[sizeof(uint32_t)];
    size_t size = BUILD_ID_SIZE;

    while (size && memcmp(id + size - sizeof zeroes, zeroes, sizeof zeroes) == 0)
        size -= sizeof zeroes;
    return size;
}

static void read_build_id(struct perf_data *data, struct bytes record)
{
    struct perf_event_header header = perf_header_of(record);
    struct cursor entry = cursor_from(record, sizeof header + sizeof(uint32_t) /* a pid */);
    struct bytes id = {.data = cursor_take(&entry, BUILD_ID_SIZE)};
    size_t stated_size = (uint8_t)cursor_u32(&entry);
    const char *path = cursor_text(&entry);
    bool is_kernel = perf_mode_of(header) == PERF_RECORD_MISC_KERNEL;

    if (entry.failed || (!is_kernel && perf_mode_of(header) != PERF_RECORD_MISC_USER))
        return;
    id.size =
        header.misc & BUILD_ID_HAS_SIZE ? MIN(stated_size, BUILD_ID_SIZE) : unpadded_size(id.data);
    if (is_kernel && strstr(base_name(path), "vmlinux"))
        data->vmlinux = path;
    if (is_kernel && (data->vmlinux == path || starts_with(path, PERF_KERNEL_NAME)))
        data->kernel_build_id = id;

    struct listed_build_id *listed = vector_slot(&data->build_ids, intern(&data->texts, path));
    listed->is_ambiguous |= listed->id.size && (listed->id.size != id.size ||
                                                memcmp(listed->id.data, id.data, id.size) != 0);
    listed->id = id;
}

struct bytes perf_data_build_id(struct perf_data *data, const char *path)
{
    const struct listed_build_id *listed =
        vector_slot(&data->build_ids, intern(&data->texts, path));

    return listed->is_ambiguous ? (struct bytes){0} : listed->id;
}

/* The profiled command follows a `--`, or else cannot be told from perf's own options. */
static void read_command(struct perf_data *data, struct cursor words)
{
    bool is_command = false;

    data->command.count = 0;
    for (uint32_t left = cursor_u32(&words); left && !words.failed; left--) {
        const char *word = read_string(&words);
        if (!is_command && strcmp(word, "--") == 0) {
            is_command = true;
            data->command.count = 0;
        } else {
            text_append(&data->command, data->command.count ? " " : "");
            text_append_quoted(&data->command, word);
        }
    }
}

static void read_event_names(struct perf_data *data, struct cursor table)
{
    uint32_t count = cursor_u32(&table);
    uint32_t attribute_size = cursor_u32(&table);

    for (uint32_t i = 0; i < count && i < data->event_names.count && !table.failed; i++) {
        cursor_take(&table, attribute_size);
        uint64_t id_count = cursor_u32(&table);
        data->event_names.items[i] = read_string(&table);
        cursor_take(&table, id_count * sizeof(uint64_t));
    }
}

static bool refuse_hardware_trace(struct error *error)
{
    return fail(error, "is perf.data with an instruction trace (Intel PT, CoreSight or Arm SPE), "
                       "which only perf decodes. For samples of it: perf script --itrace=i100usg "
                       "| sonde report -");
}

static bool refuse_counts(struct error *error)
{
    return fail(error, "holds the counts of perf stat, and no samples; see perf stat report");
}

static bool read_feature(struct perf_data *data, uint64_t feature, struct cursor contents,
                         struct error *error)
{
    switch (feature) {
    case FEATURE_HARDWARE_TRACE:
        return refuse_hardware_trace(error);
    case FEATURE_FOLDER:
        /* The version is zero where there are no other files. */
        data->is_in_folder = cursor_u64(&contents) || contents.failed;
        break;
    case FEATURE_BUILD_ID:
        for (struct bytes entry; perf_next_record(&contents, &entry);)
            read_build_id(data, entry);
        break;
    case FEATURE_HOSTNAME:
        data->host = read_string(&contents);
        break;
    case FEATURE_RELEASE:
        data->release = read_string(&contents);
        break;
    case FEATURE_ARCHITECTURE:
        data->architecture = read_string(&contents);
        break;
    case FEATURE_PROCESSOR:
        data->processor = read_string(&contents);
        break;
    case FEATURE_COMMAND_LINE:
        read_command(data, contents);
        break;
    case FEATURE_EVENT_NAMES:
        read_event_names(data, contents);
        break;
    default:
        break;
    }
    return true;
}

static bool read_file_layout(struct perf_data *data, struct bytes file,
                             const struct file_header *header, struct error *error)
{
    struct cursor records = cursor_from(file, header->records.offset);
    struct cursor table = {.failed = true};

    if (header->features[0] >> FEATURE_COUNTS & 1)
        return refuse_counts(error);
    if (!read_attributes(data, file, header, error))
        return false;
    /* perf fills in the size, and adds the features, as it ends. */
    if (header->records.size && header->records.size <= records.left) {
        table = records;
        records = cursor_split(&table, header->records.size);
    }
    data->is_unfinished = table.failed;
    vector_push(&data->parts, {.data = records.at, .size = records.left});
    for (unsigned feature = 0; feature < FEATURE_COUNT; feature++) {
        struct extent extent = {0};
        if (!(header->features[0] >> feature & 1))
            continue;
        cursor_copy(&table, &extent, sizeof extent);
        data->is_unfinished |= table.failed || cursor_at(file, extent).failed;
        if (!read_feature(data, feature, cursor_at(file, extent), error))
            return false;
    }
    return true;
}

static void read_event_type(struct perf_data *data, struct cursor body)
{
    uint64_t config = cursor_u64(&body);
    const char *name = cursor_text(&body);

    /* Only a tracepoint's config says which event is meant. */
    vector_each (layout, &data->decoder.layouts) {
        if (layout->attribute.type == PERF_TYPE_TRACEPOINT && layout->attribute.config == config)
            data->event_names.items[layout->event] = name;
    }
}

static void read_event_update(struct perf_data *data, struct cursor body)
{
    uint64_t kind = cursor_u64(&body);
    uint32_t found = map_get(&data->decoder.layout_by_id, cursor_u64(&body));

    if (found && kind == UPDATE_OF_NAME)
        data->event_names.items[found - 1] = cursor_text(&body);
}

static bool read_piped_record(struct perf_data *data, struct bytes record, struct error *error)
{
    struct cursor body = cursor_from(record, sizeof(struct perf_event_header));
    struct cursor ahead = body;

    switch (perf_header_of(record).type) {
    case RECORD_ATTRIBUTE:
        cursor_take(&ahead, offsetof(struct perf_event_attr, size));
        ahead = cursor_split(&body, cursor_u32(&ahead));
        return add_event(data, ahead, body, error);
    case RECORD_FEATURE: {
        uint64_t feature = cursor_u64(&body);
        return read_feature(data, feature, body, error);
    }
    case RECORD_TRACE_INFO:
        return refuse_hardware_trace(error);
    case RECORD_COUNTS_CONFIG:
        return refuse_counts(error);
    case RECORD_BUILD_ID:
        read_build_id(data, record);
        return true;
    case RECORD_EVENT_TYPE:
        read_event_type(data, body);
        return true;
    case RECORD_EVENT_UPDATE:
        read_event_update(data, body);
        return true;
    default:
        return true;
    }
}

/* It reads to the end, since `perf inject` puts a build ID after the mappings of its file. */
static bool read_pipe_layout(struct perf_data *data, struct cursor records, struct error *error)
{
    vector_push(&data->parts, {.data = records.at, .size = records.left});
    for (struct bytes record; perf_next_record(&records, &record);) {
        if (!read_piped_record(data, record, error))
            return false;
    }
    data->is_in_folder = false;
    return true;
}

static char *name_from_attribute(const struct perf_event_attr *attribute)
{
    AUTO_FREE char *generic = generic_name(attribute->type, attribute->config);
    const char *modifier = attribute->exclude_kernel ? ":u" : attribute->exclude_user ? ":k" : "";
    uint64_t config = attribute->config;

    if (generic)
        return format_text("%s%s", generic, modifier);
    if (attribute->type == PERF_TYPE_RAW)
        return format_text("r%" PRIx64 "%s", config, modifier);
    return format_text("type%u/config=%#" PRIx64 "/%s", attribute->type, config, modifier);
}

/* Events of one name would add up to one metric, so the later ones get a number. */
static void complete_event_names(struct perf_data *data)
{
    CLEANUP(map_deinit) struct map uses = {0};

    vector_each (layout, &data->decoder.layouts) {
        const char **name = &data->event_names.items[layout->event];
        AUTO_FREE char *plain = **name ? copy_text(*name) : name_from_attribute(&layout->attribute);
        uint32_t text = intern(&data->texts, plain);
        uint32_t use = map_get(&uses, text) + 1;
        AUTO_FREE char *numbered = format_text("%s#%u", plain, use);
        map_put(&uses, text, use);
        *name = interned(&data->texts, use > 1 ? intern(&data->texts, numbered) : text);
    }
}

bool perf_data_init(struct perf_data *data, struct bytes file, struct error *error)
{
    struct cursor cursor = cursor_from(file, 0);
    struct file_header header = {0};

    *data = (struct perf_data){
        .host = "", .release = "", .architecture = "", .processor = "", .vmlinux = ""};
    interner_init(&data->texts);
    text_append(&data->command, "");
    if (has_magic(file, FIRST_MAGIC))
        return fail(error, "is perf.data in the first format, from before Linux 3.4, which Sonde "
                           "does not read. It reads the text: " TEXT_ADVICE);
    if (!has_magic(file, MAGIC))
        return fail(error, "is perf.data from a big-endian machine, which Sonde does not read. It "
                           "reads the text: " TEXT_ADVICE);
    cursor_copy(&cursor, &header, MIN(file.size, sizeof header));
    bool is_piped = header.size == offsetof(struct file_header, attribute_size);
    if (!(is_piped ? read_pipe_layout(data, cursor_from(file, header.size), error)
                   : read_file_layout(data, file, &header, error)))
        return false;
    complete_event_names(data);
    return data->decoder.layouts.count || fail(error, DAMAGED_PERF_DATA "it lists no event");
}

void perf_data_deinit(struct perf_data *data)
{
    perf_decoder_deinit(&data->decoder);
    vector_deinit(&data->event_names);
    vector_deinit(&data->command);
    vector_deinit(&data->parts);
    vector_deinit(&data->build_ids);
    interner_deinit(&data->texts);
}

enum cpu perf_data_cpu(const struct perf_data *data)
{
    if (!*data->architecture)
        return HOST_CPU;
    if (strcmp(data->architecture, "x86_64") == 0)
        return CPU_X86_64;
    return strcmp(data->architecture, "aarch64") == 0 ? CPU_AARCH64 : 0;
}

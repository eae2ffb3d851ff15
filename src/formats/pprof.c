/* pprof's profile.proto, gzipped. */
#include "analysis/names.h"
#include "analysis/scope_label.h"
#include "base/order.h"
#include "base/text.h"
#include "formats/format.h"
#include <pprof.pb-c.h>

#include <inttypes.h>
#include <libdeflate.h>
#include <sys/param.h>

#define GZIP_MAGIC "\x1f\x8b"
#define GZIP_MEMBER_SIZE (4 * MIB)
#define LARGEST_INFLATED (512 * MIB)
#define MAX_SAMPLE_TYPES 256

/* A message may come in pieces that each have some of its fields, and a gzip file in several
 * members, so the output needs no more memory than one of each. */
struct writer {
    FILE *stream;
    struct libdeflate_compressor *compressor;
    byte_vector pending;
    struct interner strings;
};

static void flush(struct writer *writer)
{
    size_t room = libdeflate_gzip_compress_bound(writer->compressor, writer->pending.count);
    AUTO_FREE char *member = reallocate(NULL, room, 1);

    fwrite(member, 1,
           libdeflate_gzip_compress(writer->compressor, writer->pending.items,
                                    writer->pending.count, member, room),
           writer->stream);
    writer->pending.count = 0;
}

static void put(struct writer *writer, Pprof__Profile piece)
{
    piece.base = (ProtobufCMessage)PROTOBUF_C_MESSAGE_INIT(&pprof__profile__descriptor);
    vector_reserve(&writer->pending,
                   writer->pending.count + pprof__profile__get_packed_size(&piece));
    writer->pending.count +=
        pprof__profile__pack(&piece, writer->pending.items + writer->pending.count);
    if (writer->pending.count > GZIP_MEMBER_SIZE)
        flush(writer);
}

#define BASE(type) .base = PROTOBUF_C_MESSAGE_INIT(&pprof__##type##__descriptor)
#define PUT_ONE(writer, field, Type, ...)                                                          \
    put(writer, (Pprof__Profile){.n_##field = 1, .field = &(Type *){&(Type){__VA_ARGS__}}})

static int64_t string_of(struct writer *writer, const char *text)
{
    AUTO_FREE char *safe = printable(text);

    return intern(&writer->strings, safe);
}

static void put_tables(struct writer *writer, const struct tree *tree)
{
    const struct profile *profile = tree->selection->profile;
    AUTO_FREE bool *is_written = allocate(profile->functions.count, sizeof *is_written);

    vector_each (metric, &profile->metrics) {
        bool is_time = metric_is_time(profile, (uint32_t)(metric - profile->metrics.items));
        PUT_ONE(writer, sample_types, Pprof__ValueType, BASE(value_type),
                string_of(writer, profile_text(profile, metric->name)),
                string_of(writer, is_time ? "microseconds" : "count"));
    }
    for (uint32_t id = 1; id < profile->modules.count; id++)
        PUT_ONE(writer, mappings, Pprof__Mapping, BASE(mapping), id, 0, 0, 0,
                string_of(writer, profile_text(profile, profile->modules.items[id].path)),
                string_of(writer, profile_text(profile, profile->modules.items[id].build_id)), true,
                true, true, true);
    for (uint32_t id = 1; id < tree->scopes.count; id++) {
        const struct scope *scope = &tree->scopes.items[id];
        const struct function *function = &profile->functions.items[scope->function];
        if (!scope->has_code)
            continue;
        if (!is_written[scope->function])
            PUT_ONE(writer, functions, Pprof__Function, BASE(function), scope->function + 1ULL,
                    string_of(writer, profile_text(profile, function->name)),
                    string_of(writer,
                              profile_text(profile, function->file ? function->file : scope->file)),
                    function->line);
        is_written[scope->function] = true;
        PUT_ONE(writer, locations, Pprof__Location, BASE(location), .id = id,
                .mapping = function->module, .n_lines = 1,
                .lines = &(Pprof__Line *){
                    &(Pprof__Line){BASE(line), scope->function + 1ULL, scope->line}});
    }
}

static void put_samples(struct writer *writer, const struct tree *tree)
{
    AUTO_VECTOR VECTOR(uint64_t) stack = {0};

    for (uint32_t node = 1; node < tree->nodes.count; node++) {
        int64_t *values = (int64_t *)tree->self.items + node * tree->metric_count;
        size_t metric = 0;
        while (metric < tree->metric_count && !values[metric])
            metric++;
        if (metric == tree->metric_count)
            continue;
        stack.count = 0;
        for (uint32_t at = node; at && tree_scope(tree, at)->has_code;
             at = tree->nodes.items[at].parent)
            vector_push(&stack, tree->nodes.items[at].scope);
        AUTO_FREE char *task =
            tree->grouping & GROUPS_TASKS ? task_name(tree, tree_scope(tree, node)) : NULL;
        Pprof__Label label = {BASE(label), task ? string_of(writer, "task") : 0,
                              task ? string_of(writer, task) : 0};
        PUT_ONE(writer, samples, Pprof__Sample, BASE(sample), stack.count, stack.items,
                tree->metric_count, values, task != NULL, &(Pprof__Label *){&label});
    }
}

static bool export(const struct export_request *request, struct error *error)
{
    const struct profile *profile = request->selection->profile;
    struct writer writer = {.stream = request->stream,
                            .compressor = libdeflate_alloc_compressor(1)};
    CLEANUP(tree_deinit) struct tree tree;

    (void)error;
    interner_init(&writer.strings);
    tree_init(&tree, request->selection, BY_LINE | request->tasks);
    put_tables(&writer, &tree);
    put_samples(&writer, &tree);
    put(&writer,
        (Pprof__Profile){
            .start_nanoseconds = (int64_t)(profile->runs.items[0].started * 1000),
            .duration_nanoseconds = (int64_t)(profile->runs.items[0].elapsed * 1000),
            .default_sample_type = string_of(
                &writer,
                profile_text(profile, profile->metrics.items[request->selection->metric].name))});
    vector_each (text, &writer.strings.texts)
        put(&writer,
            (Pprof__Profile){.n_strings = 1,
                             .strings = &(ProtobufCBinaryData){strlen(*text), (uint8_t *)*text}});
    flush(&writer);
    libdeflate_free_compressor(writer.compressor);
    vector_deinit(&writer.pending);
    interner_deinit(&writer.strings);
    return true;
}

static bool is_gzip(struct bytes contents)
{
    return contents.size >= strlen(GZIP_MAGIC) &&
           memcmp(contents.data, GZIP_MAGIC, strlen(GZIP_MAGIC)) == 0;
}

static bool inflate(struct bytes contents, size_t most, byte_vector *plain)
{
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    enum libdeflate_result result = LIBDEFLATE_SUCCESS;

    for (size_t room = MIN(contents.size * 4, most); contents.size;) {
        size_t consumed;
        size_t size;
        vector_reserve(plain, plain->count + room);
        result = libdeflate_gzip_decompress_ex(inflater, contents.data, contents.size,
                                               plain->items + plain->count, room, &consumed, &size);
        if (result == LIBDEFLATE_SUCCESS) {
            plain->count += size;
            contents = (struct bytes){contents.data + consumed, contents.size - consumed};
        } else if (result != LIBDEFLATE_INSUFFICIENT_SPACE || plain->count + room == most) {
            break;
        } else {
            room *= 4;
        }
        room = MIN(room, most - plain->count);
    }
    libdeflate_free_decompressor(inflater);
    return !contents.size;
}

/* Two bytes of a message can unpack to a hundred, so its memory is rationed. */
struct unpacker {
    struct arena arena;
    size_t memory_left;
};

static void unpacker_deinit(struct unpacker *unpacker)
{
    arena_deinit(&unpacker->arena);
}

static void *take_memory(void *context, size_t size)
{
    struct unpacker *unpacker = context;

    unpacker->memory_left = excess(unpacker->memory_left, size);
    return unpacker->memory_left ? arena_take(&unpacker->arena, size) : NULL;
}

static void keep_memory(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

static const Pprof__Profile *unpack(struct unpacker *unpacker, struct bytes contents)
{
    return pprof__profile__unpack(&(ProtobufCAllocator){take_memory, keep_memory, unpacker},
                                  contents.size, contents.data);
}

static bool is_profile(const Pprof__Profile *message)
{
    return message && message->n_sample_types && message->n_strings && !message->strings[0].len;
}

static bool recognize(struct bytes contents)
{
    CLEANUP(unpacker_deinit)
    struct unpacker unpacker = {.memory_left = expansion_limit(contents.size)};

    return is_gzip(contents) ||
           (contents.size <= LARGEST_INFLATED && is_profile(unpack(&unpacker, contents)));
}

struct reader {
    struct profile *profile;
    const Pprof__Profile *message;
    struct map modules; /* these three go from the file's IDs */
    struct map functions;
    struct map locations;
};

static uint32_t read_string(const struct reader *reader, int64_t index)
{
    const ProtobufCBinaryData *text =
        (uint64_t)index < reader->message->n_strings ? &reader->message->strings[index] : NULL;

    return text && text->len
               ? intern_bytes(&reader->profile->strings, (const char *)text->data, text->len)
               : 0;
}

static void read_location(struct reader *reader, const Pprof__Location *from)
{
    struct profile *profile = reader->profile;
    uint32_t module = map_get(&reader->modules, from->mapping);
    uint32_t location = vector_push(&profile->locations, {module, LOCATION_NAME, from->address});
    uint32_t frame = 0;

    map_put(&reader->locations, from->id, location);
    for (size_t i = from->n_lines; i-- > 0;) {
        uint32_t index = map_get(&reader->functions, from->lines[i]->function);
        const Pprof__Function *named =
            index ? reader->message->functions[index - 1] : &(Pprof__Function){0};
        struct function function = {read_string(reader, named->name), module,
                                    read_string(reader, named->file), (uint32_t)named->first_line,
                                    0};
        frame = profile_frame(profile,
                              (struct frame){profile_function(profile, function), function.file,
                                             (uint32_t)from->lines[i]->line, frame});
    }
    *vector_slot(&profile->location_frames, location) = frame;
    if (!frame) {
        AUTO_FREE char *name =
            format_text("%s+0x%" PRIx64, module_label(profile, module), from->address);
        profile_label_location(profile, location, name);
    }
}

static void read_code(struct reader *reader)
{
    const Pprof__Profile *message = reader->message;

    for (size_t i = 0; i < message->n_mappings; i++) {
        struct module module = {.path = read_string(reader, message->mappings[i]->path),
                                .names = NAMES_SYMBOLS};
        module.build_id = read_string(reader, message->mappings[i]->build_id);
        map_put(&reader->modules, message->mappings[i]->id,
                vector_push(&reader->profile->modules, module));
    }
    for (size_t i = 0; i < message->n_functions; i++)
        map_put(&reader->functions, message->functions[i]->id, i + 1);
    for (size_t i = 0; i < message->n_locations; i++)
        read_location(reader, message->locations[i]);
}

/* Gives what a value must be multiplied by. */
static double read_metric(struct reader *reader, const Pprof__ValueType *type, uint32_t *metric)
{
    static const struct {
        const char *name;
        double microseconds;
    } units[] = {
        {"nanoseconds", 1e-3}, {"microseconds", 1}, {"milliseconds", 1e3}, {"seconds", 1e6}};
    struct profile *profile = reader->profile;
    uint32_t name_index = read_string(reader, type->name);
    uint32_t unit_index = read_string(reader, type->unit);
    const char *name = profile_text(profile, name_index);
    const char *unit = profile_text(profile, unit_index);

    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strcmp(unit, units[i].name) == 0) {
            *metric =
                profile_metric(profile, strcmp(name, "cpu") ? name : CPU_TIME_METRIC, TIME_UNIT,
                               (uint64_t)((double)MAX(reader->message->period, 0) *
                                          MIN(units[i].microseconds, 1)));
            return units[i].microseconds;
        }
    }
    *metric = profile_metric(profile, name, strcmp(unit, "count") ? unit : EVENT_UNIT, 0);
    return 1;
}

static bool read_samples(struct reader *reader, uint32_t thread, struct error *error)
{
    const Pprof__Profile *message = reader->message;
    uint32_t metrics[MAX_SAMPLE_TYPES];
    double scales[MAX_SAMPLE_TYPES] = {0};
    size_t leading = message->n_sample_types - 1; /* pprof shows the last unless told otherwise */
    double total = 0;

    for (size_t i = 0; i < message->n_sample_types; i++)
        leading = message->default_sample_type &&
                          message->sample_types[i]->name == message->default_sample_type
                      ? i
                      : leading;
    read_metric(reader, message->sample_types[leading], &metrics[leading]);
    for (size_t i = 0; i < message->n_sample_types; i++)
        scales[i] = read_metric(reader, message->sample_types[i], &metrics[i]);
    for (size_t s = 0; s < message->n_samples; s++) {
        const Pprof__Sample *from = message->samples[s];
        uint32_t stack = 0;
        for (size_t i = from->n_locations; i-- > 0;) {
            if (!map_get(&reader->locations, from->locations[i]))
                return fail(error,
                            "is a damaged pprof file: a sample has a location that is not listed");
            stack = profile_node(reader->profile, stack,
                                 map_get(&reader->locations, from->locations[i]));
        }
        for (size_t i = 0; i < MIN(from->n_values, message->n_sample_types); i++) {
            double weight = (double)from->values[i] * scales[i];
            if (weight < 0 || (total += weight) > 0x1p62)
                return fail(error, "is a pprof file with negative or enormous values, such as a "
                                   "difference; use sonde diff on its two sides");
            if (weight > 0)
                vector_push(&reader->profile->samples,
                            {0, (uint64_t)(weight + 0.5), thread, stack, metrics[i],
                             i == leading ? QUALITY_IMPORTED : QUALITY_NOT_A_SAMPLE});
        }
    }
    return true;
}

static bool import(struct profile *profile, const struct foreign_file *file, struct error *error)
{
    AUTO_VECTOR byte_vector plain = {0};
    size_t most = MIN(expansion_limit(file->contents.size) / 4, LARGEST_INFLATED);
    CLEANUP(unpacker_deinit)
    struct unpacker unpacker = {.memory_left = expansion_limit(file->contents.size)};

    if (is_gzip(file->contents) && !inflate(file->contents, most, &plain))
        return fail(error, "is damaged gzip data, or inflates to over %zu MiB", most / MIB);
    const Pprof__Profile *message =
        unpack(&unpacker, plain.count ? (struct bytes){plain.items, plain.count} : file->contents);
    if (!unpacker.memory_left)
        return fail(error, "is a pprof file that expands to over " EXPANSION_WORDS);
    if (!is_profile(message) || message->n_sample_types > MAX_SAMPLE_TYPES)
        return fail(error, "is gzip data but not a pprof profile; for another format, give Sonde "
                           "the inflated file");

    struct reader reader = {.profile = profile, .message = message};
    uint32_t thread = import_begin(profile, "pprof", base_name(file->path));
    profile->runs.items[0].started = (uint64_t)MAX(message->start_nanoseconds, 0) / 1000;
    profile->runs.items[0].elapsed = (uint64_t)MAX(message->duration_nanoseconds, 0) / 1000;
    read_code(&reader);
    bool is_read = read_samples(&reader, thread, error);
    map_deinit(&reader.modules);
    map_deinit(&reader.functions);
    map_deinit(&reader.locations);
    return is_read;
}

const struct format pprof_format = {
    .name = "pprof",
    .description = "for go tool pprof, and services that take its format",
    .is_binary = true,
    .needs_only_stacks = true,
    .export = export,
    .recognize = recognize,
    .import = import,
};

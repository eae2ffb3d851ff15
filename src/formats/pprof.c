/* pprof's profile.proto, gzipped. */
#include "analysis/heap.h"
#include "analysis/names.h"
#include "analysis/scope_label.h"
#include "base/order.h"
#include "base/text.h"
#include "formats/format.h"
#include <pprof.pb-c.h>

#include <inttypes.h>
#include <libdeflate.h>
#include <math.h>
#include <sys/param.h>

#define GZIP_MAGIC "\x1f\x8b"
#define GZIP_MEMBER_SIZE (4 * MIB)
#define LARGEST_INFLATED (512 * MIB)
#define MAX_SAMPLE_TYPES 256

/* The share of a time metric that rounding it to microseconds may move. */
#define MOST_ROUNDING 1e-3

/* The microseconds in one of a unit; zero if it is not a unit of time. */
static double microseconds_in(const char *unit)
{
    static const struct {
        const char *name;
        double microseconds;
    } units[] = {{.name = "nanoseconds", .microseconds = 1e-3},
                 {.name = "microseconds", .microseconds = 1},
                 {.name = "milliseconds", .microseconds = 1e3},
                 {.name = "seconds", .microseconds = 1e6}};

    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (strcmp(unit, units[i].name) == 0)
            return units[i].microseconds;
    }
    return 0;
}

/* A metric that came from pprof goes back under the name and in the unit that it had.
 * The heap's get the names that pprof's own options select. */
static const char *type_name(const struct profile *profile, const struct metric *metric)
{
    static const char *const heap_types[HEAP_MEASURE_COUNT] = {
        [HEAP_ALLOCATED_BYTES] = "alloc_space",
        [HEAP_ALLOCATIONS] = "alloc_objects",
        [HEAP_PEAK_BYTES] = "peak_space",
        [HEAP_UNFREED_BYTES] = "inuse_space",
        [HEAP_UNFREED_BLOCKS] = "inuse_objects"};
    enum heap_measure measure =
        heap_measure_of(profile, (uint32_t)(metric - profile->metrics.items));

    if (measure != NOT_OF_HEAP)
        return heap_types[measure];
    return profile_text(profile, metric->foreign_name ? metric->foreign_name : metric->name);
}

static const char *type_unit(const struct profile *profile, const struct metric *metric)
{
    if (metric->foreign_unit)
        return profile_text(profile, metric->foreign_unit);
    if (metric->unit_kind == UNIT_TIME)
        return "microseconds";
    return metric->unit_kind == UNIT_COUNT ? "count" : profile_text(profile, metric->unit);
}

/* What one of a metric's pprof values weighs. */
static double weight_of_value(const struct profile *profile, const struct metric *metric)
{
    double microseconds = microseconds_in(type_unit(profile, metric));

    return metric->unit_kind == UNIT_TIME && microseconds > 0 ? microseconds : 1;
}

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
        int64_t name = string_of(writer, type_name(profile, metric));
        PUT_ONE(writer, sample_types, Pprof__ValueType, BASE(value_type), .name = name,
                .unit = string_of(writer, type_unit(profile, metric)));
    }
    for (uint32_t id = 1; id < profile->modules.count; id++) {
        const struct module *module = &profile->modules.items[id];
        int64_t path = string_of(writer, profile_text(profile, module->path));
        PUT_ONE(writer, mappings, Pprof__Mapping, BASE(mapping), .id = id, .path = path,
                .build_id = string_of(writer, profile_text(profile, module->build_id)),
                .has_functions = true, .has_files = true, .has_lines = true, .has_inlines = true);
    }
    for (uint32_t id = 1; id < tree->scopes.count; id++) {
        const struct scope *scope = &tree->scopes.items[id];
        const struct function *function = &profile->functions.items[scope->function];
        if (!scope->has_code)
            continue;
        if (!is_written[scope->function])
            PUT_ONE(writer, functions, Pprof__Function, BASE(function),
                    .id = scope->function + 1ULL,
                    .name = string_of(writer, profile_text(profile, function->name)),
                    .file = string_of(writer, profile_text(profile, function->file ? function->file
                                                                                   : scope->file)),
                    .first_line = function->line);
        is_written[scope->function] = true;
        PUT_ONE(writer, locations, Pprof__Location, BASE(location), .id = id,
                .mapping = function->module, .n_lines = 1,
                .lines = &(Pprof__Line *){&(Pprof__Line){
                    BASE(line), .function = scope->function + 1ULL, .line = scope->line}});
    }
}

/* False if they are all zero. */
static bool get_values(const struct tree *tree, uint32_t node, const double *value_weights,
                       int64_t *values)
{
    bool has_cost = false;

    for (size_t metric = 0; metric < tree->metric_count; metric++) {
        uint64_t cost = tree->self.items[node * tree->metric_count + metric];
        values[metric] = value_weights[metric] == 1
                             ? (int64_t)cost
                             : llround(fmin((double)cost / value_weights[metric], 0x1p62));
        has_cost |= cost != 0;
    }
    return has_cost;
}

static void put_samples(struct writer *writer, const struct tree *tree)
{
    const struct profile *profile = tree->selection->profile;
    AUTO_VECTOR VECTOR(uint64_t) stack = {0};
    AUTO_FREE double *value_weights = allocate(tree->metric_count, sizeof *value_weights);
    AUTO_FREE int64_t *values = allocate(tree->metric_count, sizeof *values);

    for (size_t metric = 0; metric < tree->metric_count; metric++)
        value_weights[metric] = weight_of_value(profile, &profile->metrics.items[metric]);
    for (uint32_t node = 1; node < tree->nodes.count; node++) {
        if (!get_values(tree, node, value_weights, values))
            continue;
        stack.count = 0;
        for (uint32_t at = node; at && tree_scope(tree, at)->has_code;
             at = tree->nodes.items[at].parent)
            vector_push(&stack, tree->nodes.items[at].scope);
        AUTO_FREE char *task =
            tree->grouping & GROUPS_TASKS ? task_name(tree, tree_scope(tree, node)) : NULL;
        Pprof__Label label = {BASE(label), .key = task ? string_of(writer, "task") : 0,
                              .text = task ? string_of(writer, task) : 0};
        PUT_ONE(writer, samples, Pprof__Sample, BASE(sample), .n_locations = stack.count,
                .locations = stack.items, .n_values = tree->metric_count, .values = values,
                .n_labels = task != NULL, .labels = &(Pprof__Label *){&label});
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
    derive_unfreed_blocks(request->selection);
    tree_init(&tree, request->selection, BY_LINE | request->tasks);
    put_tables(&writer, &tree);
    put_samples(&writer, &tree);
    put(&writer,
        (Pprof__Profile){
            .start_nanoseconds = (int64_t)(profile->runs.items[0].started_us * 1000),
            .duration_nanoseconds = (int64_t)(profile->runs.items[0].elapsed_us * 1000),
            .default_sample_type = string_of(
                &writer, type_name(profile, &profile->metrics.items[request->selection->metric]))});
    vector_each (text, &writer.strings.texts)
        put(&writer, (Pprof__Profile){.n_strings = 1,
                                      .strings = &(ProtobufCBinaryData){.len = strlen(*text),
                                                                        .data = (uint8_t *)*text}});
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
            contents =
                (struct bytes){.data = contents.data + consumed, .size = contents.size - consumed};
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

    unpacker->memory_left = saturating_sub(unpacker->memory_left, size);
    return unpacker->memory_left ? arena_take(&unpacker->arena, size) : NULL;
}

static void keep_memory(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

static const Pprof__Profile *unpack(struct unpacker *unpacker, struct bytes contents)
{
    return pprof__profile__unpack(&(ProtobufCAllocator){.alloc = take_memory,
                                                        .free = keep_memory,
                                                        .allocator_data = unpacker},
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
    uint32_t location = vector_push(
        &profile->locations, {.module = module, .kind = LOCATION_NAME, .address = from->address});
    uint32_t frame = 0;

    map_put(&reader->locations, from->id, location);
    for (size_t i = from->n_lines; i-- > 0;) {
        uint32_t index = map_get(&reader->functions, from->lines[i]->function);
        const Pprof__Function *named =
            index ? reader->message->functions[index - 1] : &(Pprof__Function){0};
        struct function function = {.name = read_string(reader, named->name),
                                    .module = module,
                                    .line = (uint32_t)named->first_line};
        function.file = read_string(reader, named->file);
        frame =
            profile_frame(profile, (struct frame){.function = profile_function(profile, function),
                                                  .file = function.file,
                                                  .line = (uint32_t)from->lines[i]->line,
                                                  .inlined_into = frame});
    }
    profile_set_frame(profile, location, frame);
    if (!frame) {
        AUTO_FREE char *name =
            format_text("%s+0x%" PRIx64, module_label(profile, module), from->address);
        profile_label_unnamed(profile, location, name);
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
                profile_add_module(reader->profile, module));
    }
    for (size_t i = 0; i < message->n_functions; i++)
        map_put(&reader->functions, message->functions[i]->id, i + 1);
    for (size_t i = 0; i < message->n_locations; i++)
        read_location(reader, message->locations[i]);
}

/* Whether a type's values are too short to be kept as whole microseconds. */
static bool is_too_fine(const Pprof__Profile *message, size_t type, double microseconds)
{
    double total = 0;
    double rounding = 0;

    for (size_t i = 0; i < message->n_samples && microseconds < 1; i++) {
        const Pprof__Sample *sample = message->samples[i];
        double weight = type < sample->n_values ? (double)sample->values[type] * microseconds : 0;
        total += weight;
        rounding += fabs(weight - round(weight));
    }
    return rounding > total * MOST_ROUNDING;
}

static uint32_t read_metric(struct reader *reader, size_t type)
{
    struct profile *profile = reader->profile;
    const Pprof__Profile *message = reader->message;
    uint32_t foreign_name = read_string(reader, message->sample_types[type]->name);
    uint32_t foreign_unit = read_string(reader, message->sample_types[type]->unit);
    const char *name = profile_text(profile, foreign_name);
    const char *unit = profile_text(profile, foreign_unit);
    double microseconds = microseconds_in(unit);
    uint32_t id;

    if (microseconds > 0 && !is_too_fine(message, type, microseconds))
        id = profile_metric(profile, strcmp(name, "cpu") ? name : CPU_TIME_METRIC, TIME_UNIT,
                            (uint64_t)((double)MAX(message->period, 0) * MIN(microseconds, 1)));
    else
        id = profile_metric(profile, name, strcmp(unit, "count") ? unit : EVENT_UNIT, 0);
    struct metric *metric = profile_edit_metric(profile, id);
    metric->foreign_name = foreign_name;
    metric->foreign_unit = foreign_unit;
    return id;
}

/* pprof shows the last type unless it is told otherwise. */
static size_t leading_type(const Pprof__Profile *message)
{
    for (size_t i = 0; i < message->n_sample_types && message->default_sample_type; i++) {
        if (message->sample_types[i]->name == message->default_sample_type)
            return i;
    }
    return message->n_sample_types - 1;
}

static bool read_samples(struct reader *reader, uint32_t thread, struct error *error)
{
    struct profile *profile = reader->profile;
    const Pprof__Profile *message = reader->message;
    uint32_t metrics[MAX_SAMPLE_TYPES] = {0};
    double value_weights[MAX_SAMPLE_TYPES] = {0};
    size_t leading = leading_type(message);
    double total = 0;

    /* A profile's first metric is the one that reports rank by. */
    read_metric(reader, leading);
    for (size_t i = 0; i < message->n_sample_types; i++) {
        metrics[i] = read_metric(reader, i);
        value_weights[i] = weight_of_value(profile, &profile->metrics.items[metrics[i]]);
    }
    for (size_t s = 0; s < message->n_samples; s++) {
        const Pprof__Sample *from = message->samples[s];
        struct sample sample = {.thread = thread};
        for (size_t i = from->n_locations; i-- > 0;) {
            uint32_t location = map_get(&reader->locations, from->locations[i]);
            if (!location)
                return fail(error,
                            "is a damaged pprof file: a sample has a location that is not listed");
            sample.stack = profile_node(profile, sample.stack, location);
        }
        for (size_t i = 0; i < MIN(from->n_values, message->n_sample_types); i++) {
            double weight = (double)from->values[i] * value_weights[i];
            total += weight;
            if (weight < 0 || total > 0x1p62)
                return fail(error, "is a pprof file with negative or enormous values, such as a "
                                   "difference; use sonde diff on its two sides");
            /* However small a weight is, its stack stays. */
            sample.weight = (uint64_t)fmax(round(weight), 1);
            sample.metric = metrics[i];
            sample.quality = i == leading ? QUALITY_IMPORTED : QUALITY_NOT_A_SAMPLE;
            if (weight > 0)
                vector_push(&profile->samples, sample);
        }
    }
    return true;
}

/* NULL if the contents, once inflated, are no profile. The unpacker holds the result. */
static const Pprof__Profile *read_message(struct unpacker *unpacker, struct bytes contents,
                                          struct error *error)
{
    AUTO_VECTOR byte_vector plain = {0};
    size_t most = MIN(expansion_limit(contents.size) / 4, LARGEST_INFLATED);

    unpacker->memory_left = expansion_limit(contents.size);
    if (is_gzip(contents) && !inflate(contents, most, &plain)) {
        error_set(error, "is damaged gzip data, or inflates to over %zu MiB", most / MIB);
        return NULL;
    }
    const Pprof__Profile *message =
        unpack(unpacker,
               plain.count ? (struct bytes){.data = plain.items, .size = plain.count} : contents);
    if (!unpacker->memory_left)
        error_set(error, "is a pprof file that expands to over " EXPANSION_WORDS);
    else if (!is_profile(message) || message->n_sample_types > MAX_SAMPLE_TYPES)
        error_set(error, "is gzip data but not a pprof profile; for another format, give Sonde "
                         "the inflated file");
    else
        return message;
    return NULL;
}

/* Sonde's exports name a default type, and have no period and no addresses. */
static bool is_from_other_tool(struct bytes contents)
{
    CLEANUP(unpacker_deinit) struct unpacker unpacker = {0};
    const Pprof__Profile *message = read_message(&unpacker, contents, &(struct error){0});

    for (size_t i = 0; message && i < message->n_locations; i++) {
        if (message->locations[i]->address)
            return true;
    }
    return message && (message->period_type || !message->default_sample_type);
}

static bool import(struct profile *profile, const struct foreign_file *file, struct error *error)
{
    CLEANUP(unpacker_deinit) struct unpacker unpacker = {0};
    const Pprof__Profile *message = read_message(&unpacker, file->contents, error);

    if (!message)
        return false;

    struct reader reader = {.profile = profile, .message = message};
    uint32_t thread = import_begin(profile, "pprof", base_name(file->path));
    profile->runs.items[0].started_us = (uint64_t)MAX(message->start_nanoseconds, 0) / 1000;
    profile->runs.items[0].elapsed_us = (uint64_t)MAX(message->duration_nanoseconds, 0) / 1000;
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
    .is_from_other_tool = is_from_other_tool,
};

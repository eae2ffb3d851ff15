/* From meta.db's tree, in which loops, lines and inlined calls are nodes of their own, to stacks of
 * machine frames that hold them. */
#include "analysis/names.h"
#include "base/text.h"
#include "formats/hpctoolkit/reader.h"
#include "profile/sources.h"

#include <inttypes.h>

#define NO_SYMBOL_PREFIX "<unknown procedure>"

/* A table of meta.db, and the row that each record has in the profile once it is used. */
struct named_table {
    struct db_array records;
    uint32_t *rows;
};

/* Children that are yet to be read. */
struct family {
    struct db_span children;
    uint32_t parent;
};

struct walk {
    struct db_reader *reader;
    struct profile *profile;
    struct db_file *meta;
    struct named_table modules;
    struct named_table files;
    struct named_table functions;
    VECTOR(struct family) pending;
};

/* What the words after a context say. */
struct details {
    uint32_t function;
    uint32_t file;
    uint32_t line;
    uint32_t module;
    uint64_t address;
};

static struct named_table open_table(struct db_file *meta, enum db_section_number number,
                                     size_t record_size)
{
    struct db_table head = db_section(meta, struct db_table, number);
    struct db_array records = db_array(meta, head.at, head.count, head.record_size, record_size);

    return (struct named_table){.records = records,
                                .rows = allocate(records.count + 1, sizeof(uint32_t))};
}

static uint32_t add_module(struct walk *walk, const char *path)
{
    bool is_kernel = strcmp(path, "[kernel]") == 0;
    uint64_t unneeded;

    if (!is_kernel && strcmp(path, "[vdso]") != 0)
        return add_module_by_path(walk->profile, path, walk->reader->written_ns, &unneeded);
    return profile_add_module(walk->profile,
                              (struct module){.path = profile_string(walk->profile, path),
                                              .kind = is_kernel ? MODULE_KERNEL : MODULE_VDSO,
                                              .names = NAMES_SYMBOLS});
}

static uint32_t module_at(struct walk *walk, uint64_t at)
{
    uint32_t number = db_number_of(walk->meta, &walk->modules.records, at);
    uint32_t *row = &walk->modules.rows[number];

    if (number && !*row)
        *row = add_module(walk,
                          db_string(walk->meta, db_read(walk->meta, struct db_path, at).path_at));
    return *row;
}

/* A copy within the database is the text that was compiled, unless it only links to elsewhere. */
static uint32_t copied_file(struct walk *walk, const char *relative)
{
    AUTO_FREE char *path = format_text("%s/%s", walk->reader->folder, relative);
    AUTO_FREE char *real = realpath(path, NULL);
    AUTO_FREE char *inside = format_text("%s/src/", walk->reader->folder);

    if (!real || !starts_with(real, inside))
        return profile_string(walk->profile, relative);
    size_t known_count = walk->profile->strings.texts.count;
    uint32_t file = profile_string(walk->profile, real);
    if (file >= known_count)
        profile_trust_source(walk->profile, file);
    return file;
}

static uint32_t file_at(struct walk *walk, uint64_t at)
{
    uint32_t number = db_number_of(walk->meta, &walk->files.records, at);
    uint32_t *row = &walk->files.rows[number];

    if (!number || *row)
        return *row;
    struct db_path record = db_read(walk->meta, struct db_path, at);
    const char *path = db_string(walk->meta, record.path_at);
    /* Code with no source has its module's name in brackets for a file. */
    if (*base_name(path) != '[' || !ends_with(path, "]"))
        *row = record.flags & DB_FILE_IS_COPIED ? copied_file(walk, path)
                                                : profile_string(walk->profile, path);
    return *row;
}

/* hpcstruct ends the names in a library with the library's, which Sonde shows apart. */
static uint32_t function_name(struct walk *walk, const struct db_function *record, uint32_t module)
{
    const char *name = db_string(walk->meta, record->name_at);
    const char *library =
        base_name(profile_text(walk->profile, walk->profile->modules.items[module].path));
    bool is_unnamed = !*name || starts_with(name, NO_SYMBOL_PREFIX);
    AUTO_FREE char *suffix = format_text(" [%s]", library);
    AUTO_FREE char *by_address = format_text("%s+0x%" PRIx64, library, record->address);

    if (is_unnamed)
        return profile_string(walk->profile, module ? by_address : marker_name(MARKER_UNKNOWN));
    return intern_bytes(&walk->profile->strings, name,
                        strlen(name) - (ends_with(name, suffix) ? strlen(suffix) : 0));
}

static uint32_t function_at(struct walk *walk, uint64_t at)
{
    uint32_t number = db_number_of(walk->meta, &walk->functions.records, at);
    uint32_t *row = &walk->functions.rows[number];

    if (*row)
        return *row;
    struct db_function record =
        number ? db_read(walk->meta, struct db_function, at) : (struct db_function){0};
    struct function function = {.module = module_at(walk, record.module_at), .line = record.line};
    function.file = file_at(walk, record.file_at);
    function.name = function_name(walk, &record, function.module);
    *row = profile_function(walk->profile, function);
    return *row;
}

static struct details read_details(struct walk *walk, uint8_t flags, struct cursor words)
{
    struct details details = {.function =
                                  function_at(walk, flags & HAS_FUNCTION ? cursor_u64(&words) : 0)};

    if (flags & HAS_LINE) {
        details.file = file_at(walk, cursor_u64(&words));
        details.line = (uint32_t)cursor_u64(&words);
    }
    if (flags & HAS_ADDRESS) {
        details.module = module_at(walk, cursor_u64(&words));
        details.address = cursor_u64(&words);
    }
    if (words.failed)
        db_fail(walk->meta, "has a context that is too short");
    return details;
}

static uint32_t location_of(struct db_reader *reader, const struct place *place)
{
    struct profile *profile = reader->profile;
    struct function function = profile->functions.items[place->frame.function];

    if (place->instruction)
        return place->instruction;
    bool is_marker = function.kind == FUNCTION_MARKER || function.kind == FUNCTION_OFF_CPU;
    if (is_marker && function.variant && !place->frame.inlined_into && !place->loop)
        return profile_marker_location(profile, function.variant - 1);

    uint32_t frame = profile_frame(profile, place->frame);
    uint32_t location = map_get_or_put(&reader->location_of, pair_key(frame, place->loop),
                                       profile->locations.count);
    if (location == profile->locations.count) {
        vector_push(&profile->locations,
                    {.module = function.module, .kind = LOCATION_NAME, .address = location});
        profile_set_frame(profile, location, frame);
        profile_set_loop(profile, location, place->loop);
    }
    return location;
}

uint32_t stack_of_place(struct db_reader *reader, uint32_t index)
{
    struct place *place = &reader->places.items[index];

    if (!place->frame.function)
        return place->caller;
    if (!place->stack)
        place->stack = profile_node(reader->profile, place->caller, location_of(reader, place));
    return place->stack;
}

static struct place called_place(struct walk *walk, uint32_t parent, const struct details *details)
{
    struct place place = {.call = walk->reader->places.count,
                          .caller = stack_of_place(walk->reader, parent),
                          .frame = {.function = details->function}};
    const struct place *above = &walk->reader->places.items[parent];

    /* An export has the marker that its unknown entry stands for as a function too. */
    if (!above->frame.function &&
        function_is_marker(&walk->profile->functions.items[details->function], MARKER_TRUNCATED))
        place.caller = 0;
    return place;
}

static struct place place_for(struct walk *walk, uint32_t parent, const struct db_context *context,
                              const struct details *details)
{
    struct place place = walk->reader->places.items[parent];
    bool is_function = context->type == CONTEXT_FUNCTION;

    if (context->relation == RELATION_CALL || !place.frame.function ||
        (is_function && place.instruction)) {
        place = called_place(walk, parent, details);
        if (context->type == CONTEXT_INSTRUCTION && details->module)
            place.instruction =
                profile_location(walk->profile, (struct location){.module = details->module,
                                                                  .address = details->address});
    } else if (is_function) {
        place.frame = (struct frame){.function = details->function,
                                     .inlined_into = profile_frame(walk->profile, place.frame)};
    }
    if (context->type == CONTEXT_LINE || context->type == CONTEXT_LOOP) {
        place.frame.file = details->file;
        place.frame.line = details->line;
    }
    if (context->type == CONTEXT_LOOP) {
        place.loop = profile_loop(walk->profile,
                                  (struct loop){.parent = place.loop,
                                                .frame = profile_frame(walk->profile, place.frame),
                                                .address = details->address});
        place.frame.file = place.frame.line = 0;
    }
    place.parent = parent;
    place.stack = 0;
    return place;
}

/* A cycle, or children that two contexts share, would bring an ID a second time. */
static void add_place(struct walk *walk, uint32_t id, struct place place, struct db_span children)
{
    uint32_t index = vector_push(&walk->reader->places, place);

    if (!id || map_get_or_put(&walk->reader->place_of_id, id, index) != index)
        db_fail(walk->meta, "has contexts that do not form a tree");
    if (children.size)
        vector_push(&walk->pending, {.children = children, .parent = index});
}

static void read_family(struct walk *walk, struct family family)
{
    struct db_array bytes = db_array(walk->meta, family.children.at, family.children.size, 1, 1);
    struct cursor cursor = cursor_over(bytes.data, bytes.count);
    struct db_context context;

    while (cursor.left && !walk->meta->fault && cursor_copy(&cursor, &context, sizeof context)) {
        struct details details = read_details(
            walk, context.flags, cursor_split(&cursor, context.word_count * sizeof(uint64_t)));
        add_place(walk, context.id, place_for(walk, family.parent, &context, &details),
                  context.children);
    }
    if (cursor.failed)
        db_fail(walk->meta, "has a context that is too short");
}

void read_contexts(struct db_reader *reader)
{
    struct db_file *meta = &reader->meta;
    struct walk walk = {.reader = reader, .profile = reader->profile, .meta = meta};
    struct db_entries head = db_section(meta, struct db_entries, META_CONTEXTS);
    struct db_array entries = db_array_of(meta, struct db_entry, head);

    walk.modules = open_table(meta, META_MODULES, sizeof(struct db_path));
    walk.files = open_table(meta, META_FILES, sizeof(struct db_path));
    walk.functions = open_table(meta, META_FUNCTIONS, sizeof(struct db_function));
    vector_resize(&reader->places, 1);
    for (size_t i = 0; i < entries.count; i++) {
        struct db_entry entry = db_item(&entries, struct db_entry, i);
        struct place place = {.call = reader->places.count};
        if (entry.type == ENTRY_UNKNOWN)
            place.caller = profile_marker_node(reader->profile, 0, MARKER_TRUNCATED);
        add_place(&walk, entry.id, place, entry.children);
    }
    while (walk.pending.count && !meta->fault)
        read_family(&walk, walk.pending.items[--walk.pending.count]);
    free(walk.modules.rows);
    free(walk.files.rows);
    free(walk.functions.rows);
    vector_deinit(&walk.pending);
}

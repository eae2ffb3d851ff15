/* meta.db: the tree of contexts, and the names that it uses. */
#include "analysis/steps.h"
#include "base/text.h"
#include "formats/hpctoolkit/draft.h"
#include "formats/hpctoolkit/output.h"

static const char *const entry_names[ENTRY_TYPE_COUNT] = {
    [ENTRY_UNKNOWN] = "unknown entry",
    [ENTRY_MAIN_THREAD] = "main thread",
    [ENTRY_OTHER_THREAD] = "application thread",
};

/* The rows of a profile's table that the tree uses, and where their records are in the file. */
struct used_rows {
    id_vector rows;
    id_vector places; /* by row; an index into `rows`, plus one */
    uint64_t at;
    size_t record_size;
};

struct writer {
    byte_vector *file;
    const struct draft *draft;
    struct profile *profile;
    struct used_rows functions;
    struct used_rows modules;
    struct used_rows files; /* its rows are strings */
    cost_vector text_at;    /* by string */
    uint64_t entry_names_at[ENTRY_TYPE_COUNT];
    cost_vector loop_addresses; /* by the function that stands for the loop */
};

static void use(struct used_rows *used, uint32_t row)
{
    uint32_t *place = vector_slot(&used->places, row);

    if (row && !*place)
        *place = vector_push(&used->rows, row) + 1;
}

static uint64_t record_at(const struct used_rows *used, uint32_t row)
{
    return row ? used->at + (used->places.items[row] - 1) * used->record_size : 0;
}

static const struct function *function_of(const struct writer *writer,
                                          const struct context *context)
{
    return &writer->profile->functions.items[context->subject];
}

/* A line or a loop must have a file. For code with none, hpcprof names the module in brackets. */
static uint32_t file_of(const struct writer *writer, const struct context *context)
{
    struct profile *profile = writer->profile;
    bool is_line = context->type == CONTEXT_LINE;
    uint32_t file = is_line ? context->subject : function_of(writer, context)->file;

    if (file)
        return file;
    uint32_t module = is_line ? 0 : function_of(writer, context)->module;
    AUTO_FREE char *name =
        format_text("[%s]", base_name(profile_text(profile, profile->modules.items[module].path)));
    return profile_string(profile, name);
}

static void find_used_rows(struct writer *writer)
{
    struct profile *profile = writer->profile;

    vector_each (context, &writer->draft->contexts) {
        if (!context->parent)
            continue;
        if (context->type != CONTEXT_LINE)
            use(&writer->modules, function_of(writer, context)->module);
        if (context->type == CONTEXT_FUNCTION)
            use(&writer->functions, context->subject);
        use(&writer->files, context->type == CONTEXT_FUNCTION ? function_of(writer, context)->file
                                                              : file_of(writer, context));
    }
    for (size_t id = profile->loops.count; id-- > 1;) {
        struct loop loop = profile->loops.items[id];
        if (loop.frame)
            *vector_slot(&writer->loop_addresses, loop_as_function(profile, loop)) = loop.address;
    }
    vector_resize(&writer->loop_addresses, profile->functions.count);
}

/* In Markdown, where the indent keeps names from being read as markup. */
static char *describe(const struct draft *draft)
{
    const struct profile *profile = draft->selection->profile;
    char_vector text = {0};

    text_append(&text, SONDE_SIGNATURE " " SONDE_VERSION ".\n\n");
    vector_each (thread, &draft->threads) {
        const struct thread *row = &profile->threads.items[thread->thread];
        const struct run *run = &profile->runs.items[thread->run];
        AUTO_FREE char *name = db_text(profile_text(profile, row->name));
        text_append(&text, "    ");
        if (run->flags & RUN_HAS_RANK)
            text_format(&text, "RANK %u ", run->rank);
        text_format(&text, "THREAD %u", thread->number);
        if (thread->thread)
            text_format(&text, THREAD_NOTE "%s\n", row->tid,
                        profile->processes.items[row->process].pid, name);
        else
            text_append(&text, NO_THREAD_NOTE "\n");
    }
    return text.items;
}

static void write_general(const struct writer *writer)
{
    byte_vector *file = writer->file;
    const char *command = profile_text(writer->profile, writer->profile->runs.items[0].command);
    AUTO_FREE char *description = describe(writer->draft);
    uint64_t at = output_reserve(file, 1, sizeof(struct db_general));
    struct db_general general = {.title_at = output_text(file, command)};

    general.description_at = output_records(file, description, strlen(description) + 1, 1);
    *output_at(file, struct db_general, at, 0) = general;
    output_section(file, META_GENERAL, at);
}

static void write_id_kinds(byte_vector *file)
{
    uint64_t at = output_reserve(file, 1, sizeof(struct db_id_kinds));
    uint64_t names_at = output_reserve(file, ID_KIND_COUNT, sizeof(uint64_t));

    for (int kind = 0; kind < ID_KIND_COUNT; kind++) {
        uint64_t name_at = output_text(file, id_kind_names[kind]);
        *output_at(file, uint64_t, names_at, kind) = name_at;
    }
    output_at(file, struct db_id_kinds, at, 0)->names_at = names_at;
    output_at(file, struct db_id_kinds, at, 0)->count = ID_KIND_COUNT;
    output_section(file, META_ID_KINDS, at);
}

static void write_string(struct writer *writer, uint32_t string)
{
    uint64_t *at = vector_slot(&writer->text_at, string);

    if (!*at)
        *at = output_text(writer->file, profile_text(writer->profile, string));
}

static void write_strings(struct writer *writer)
{
    uint64_t at = output_reserve(writer->file, 0, 0);

    for (int type = 0; type < ENTRY_TYPE_COUNT; type++)
        writer->entry_names_at[type] = output_text(writer->file, entry_names[type]);
    vector_each (module, &writer->modules.rows)
        write_string(writer, writer->profile->modules.items[*module].path);
    vector_each (path, &writer->files.rows)
        write_string(writer, *path);
    vector_each (function, &writer->functions.rows)
        write_string(writer, writer->profile->functions.items[*function].name);
    output_section(writer->file, META_STRINGS, at);
}

static void reserve_table(byte_vector *file, enum db_section_number number, struct used_rows *used,
                          size_t record_size)
{
    uint64_t at = output_reserve(file, 1, sizeof(struct db_table));

    used->record_size = record_size;
    used->at = output_reserve(file, used->rows.count, record_size);

    struct db_table *table = output_at(file, struct db_table, at, 0);
    table->at = used->at;
    table->count = used->rows.count;
    table->record_size = record_size;
    output_section(file, number, at);
}

static void write_tables(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    const uint64_t *text_at = writer->text_at.items;
    byte_vector *file = writer->file;

    reserve_table(file, META_MODULES, &writer->modules, sizeof(struct db_path));
    reserve_table(file, META_FILES, &writer->files, sizeof(struct db_path));
    reserve_table(file, META_FUNCTIONS, &writer->functions, sizeof(struct db_function));
    vector_each (module, &writer->modules.rows)
        output_at(file, struct db_path, record_at(&writer->modules, *module), 0)->path_at =
            text_at[profile->modules.items[*module].path];
    vector_each (path, &writer->files.rows)
        output_at(file, struct db_path, record_at(&writer->files, *path), 0)->path_at =
            text_at[*path];
    vector_each (id, &writer->functions.rows) {
        const struct function *function = &profile->functions.items[*id];
        *output_at(file, struct db_function, record_at(&writer->functions, *id), 0) =
            (struct db_function){.name_at = text_at[function->name],
                                 .module_at = record_at(&writer->modules, function->module),
                                 .file_at = record_at(&writer->files, function->file),
                                 .line = function->line};
    }
}

static uint8_t flags_of(const struct writer *writer, const struct context *context)
{
    if (context->type == CONTEXT_FUNCTION)
        return HAS_FUNCTION;
    bool has_address = context->type == CONTEXT_LOOP && function_of(writer, context)->module;
    return has_address ? HAS_LINE | HAS_ADDRESS : HAS_LINE;
}

static size_t word_count(uint8_t flags)
{
    return (flags & HAS_FUNCTION ? 1 : 0) + (flags & HAS_LINE ? 2 : 0) +
           (flags & HAS_ADDRESS ? 2 : 0);
}

static size_t record_size(const struct writer *writer, const struct context *context)
{
    if (!context->parent)
        return sizeof(struct db_entry);
    return sizeof(struct db_context) + word_count(flags_of(writer, context)) * sizeof(uint64_t);
}

static void write_entry(const struct writer *writer, uint32_t id, uint64_t at,
                        struct db_span children)
{
    struct db_entry *entry = output_at(writer->file, struct db_entry, at, 0);

    entry->children = children;
    entry->id = id;
    entry->type = writer->draft->contexts.items[id].subject;
    entry->name_at = writer->entry_names_at[entry->type];
}

static void write_context(const struct writer *writer, uint32_t id, uint64_t at,
                          struct db_span children)
{
    const struct context *context = &writer->draft->contexts.items[id];
    struct db_context *record = output_at(writer->file, struct db_context, at, 0);
    uint64_t *word = output_at(writer->file, uint64_t, at + sizeof *record, 0);

    record->children = children;
    record->id = id;
    record->flags = flags_of(writer, context);
    record->relation = context->relation;
    record->type = context->type;
    record->word_count = word_count(record->flags);
    record->propagation = context->relation == RELATION_NESTED;
    if (record->flags & HAS_FUNCTION)
        *word++ = record_at(&writer->functions, context->subject);
    if (record->flags & HAS_LINE) {
        *word++ = record_at(&writer->files, file_of(writer, context));
        *word++ =
            context->type == CONTEXT_LINE ? context->line : function_of(writer, context)->line;
    }
    if (record->flags & HAS_ADDRESS) {
        *word++ = record_at(&writer->modules, function_of(writer, context)->module);
        *word = writer->loop_addresses.items[context->subject];
    }
}

/* Each context's children lie together, and those arrays are in the order of their parents. */
static void write_tree(const struct writer *writer)
{
    const struct context *contexts = writer->draft->contexts.items;
    size_t count = writer->draft->contexts.count;
    AUTO_FREE struct db_span *children = allocate(count, sizeof *children);
    uint64_t section_at = output_reserve(writer->file, 1, sizeof(struct db_entries));

    for (uint32_t id = 1; id < count; id++)
        children[contexts[id].parent].size += record_size(writer, &contexts[id]);
    for (uint32_t id = 0; id < count; id++)
        children[id].at =
            children[id].size ? output_reserve(writer->file, children[id].size, 1) : 0;

    struct db_entries *entries = output_at(writer->file, struct db_entries, section_at, 0);
    entries->at = section_at + sizeof *entries;
    entries->count = children[0].size / sizeof(struct db_entry);
    entries->record_size = sizeof(struct db_entry);
    /* A parent is written before its children, so its span can then serve as their cursor. */
    for (uint32_t id = 1; id < count; id++) {
        uint64_t *at = &children[contexts[id].parent].at;
        (contexts[id].parent ? write_context : write_entry)(writer, id, *at, children[id]);
        *at += record_size(writer, &contexts[id]);
    }
    output_section(writer->file, META_CONTEXTS, section_at);
}

static void used_rows_deinit(struct used_rows *used)
{
    vector_deinit(&used->rows);
    vector_deinit(&used->places);
}

void write_meta_db(byte_vector *file, const struct draft *draft)
{
    struct writer writer = {.file = file, .draft = draft, .profile = draft->selection->profile};

    find_used_rows(&writer);
    output_begin(file, META_DB);
    write_general(&writer);
    write_id_kinds(file);
    write_metrics_section(file, draft);
    write_strings(&writer);
    write_tables(&writer);
    write_tree(&writer);
    output_end(file, META_DB);
    used_rows_deinit(&writer.functions);
    used_rows_deinit(&writer.modules);
    used_rows_deinit(&writer.files);
    vector_deinit(&writer.text_at);
    vector_deinit(&writer.loop_addresses);
}

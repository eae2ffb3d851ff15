#include "symbols/line_table.h"

#include "base/order.h"
#include "base/text.h"

#include <dwarf.h>

struct header_reader {
    const struct dwarf_file *file;
    struct cursor cursor;
    size_t offset_size;
};

static uint64_t read_field(struct header_reader *reader, uint64_t form, const char **text)
{
    struct cursor *cursor = &reader->cursor;

    switch (form) {
    case DW_FORM_string:
        *text = cursor_text(cursor);
        return 0;
    case DW_FORM_strp:
    case DW_FORM_line_strp: {
        struct bytes pool =
            reader->file->sections[form == DW_FORM_strp ? DEBUG_STR : DEBUG_LINE_STR];
        struct cursor string = cursor_from(pool, cursor_integer(cursor, reader->offset_size));
        sparse_section_load_text(reader->file->sparse.strings, (const char *)string.at);
        *text = cursor_text(&string);
        return 0;
    }
    case DW_FORM_udata:
        return cursor_uleb(cursor);
    case DW_FORM_data1:
        return cursor_u8(cursor);
    case DW_FORM_data2:
        return cursor_u16(cursor);
    case DW_FORM_data4:
        return cursor_u32(cursor);
    case DW_FORM_data8:
        return cursor_u64(cursor);
    case DW_FORM_data16:
    case DW_FORM_block:
        cursor_take(cursor, form == DW_FORM_data16 ? 16 : cursor_uleb(cursor));
        return 0;
    default:
        cursor_fail(cursor);
        return 0;
    }
}

/* DWARF 5 describes the fields of a list before its entries. */
static void read_described_list(struct header_reader *reader, struct line_table *table,
                                bool is_folders)
{
    uint8_t field_count = cursor_u8(&reader->cursor);
    struct cursor description = reader->cursor;

    for (unsigned i = 0; i < field_count * 2U; i++)
        cursor_uleb(&reader->cursor);
    for (uint64_t left = cursor_uleb(&reader->cursor); left && field_count && reader->cursor.left;
         left--) {
        struct cursor fields = description;
        struct line_file entry = {.name = ""};
        for (unsigned i = 0; i < field_count; i++) {
            uint64_t content = cursor_uleb(&fields);
            const char *text = "";
            uint64_t number = read_field(reader, cursor_uleb(&fields), &text);
            if (content == DW_LNCT_path)
                entry.name = text;
            else if (content == DW_LNCT_directory_index)
                entry.folder = number;
        }
        if (is_folders)
            vector_push(&table->folders, entry.name);
        else
            vector_push(&table->files, entry);
    }
}

/* Before DWARF 5, both lists count from 1. */
static void read_fixed_lists(struct cursor *cursor, struct line_table *table)
{
    vector_push(&table->folders, table->compilation_folder);
    for (const char *name; *(name = cursor_text(cursor));)
        vector_push(&table->folders, name);
    vector_push(&table->files, {.name = ""});
    for (const char *name; *(name = cursor_text(cursor));) {
        vector_push(&table->files, {.name = name, .folder = cursor_uleb(cursor)});
        cursor_uleb(cursor); /* time */
        cursor_uleb(cursor); /* size */
    }
}

void line_table_init(struct line_table *table, const struct dwarf_file *file, uint64_t offset,
                     const char *compilation_folder)
{
    struct header_reader reader = {.file = file};
    struct cursor section = cursor_from(file->sections[DEBUG_LINE], offset);
    struct cursor *header = &reader.cursor;

    sparse_dwarf_load_line_table(&file->sparse, offset);
    struct cursor unit = cursor_dwarf_record(&section, &reader.offset_size);
    uint16_t version = cursor_u16(&unit);
    *table =
        (struct line_table){.compilation_folder = compilation_folder ? compilation_folder : ""};
    cursor_take(&unit, version >= 5 ? 2 : 0); /* the sizes of an address and a segment selector */
    *header = cursor_split(&unit, cursor_integer(&unit, reader.offset_size));
    table->instruction_size = cursor_u8(header);
    cursor_take(header, version >= 4 ? 2 : 1); /* operations an instruction, and is_stmt */
    table->line_base = (int8_t)cursor_u8(header);
    table->line_range = cursor_u8(header);
    table->first_special = cursor_u8(header);
    table->operand_counts = cursor_take(header, table->first_special - 1ULL);
    if (version >= 5) {
        read_described_list(&reader, table, true);
        read_described_list(&reader, table, false);
    } else {
        read_fixed_lists(header, table);
    }
    if (!header->failed && table->line_range && version >= 2 && version <= 5)
        table->program = unit;
}

void line_table_deinit(struct line_table *table)
{
    vector_each (folder, &table->resolved_folders)
        free(*folder);
    vector_deinit(&table->resolved_folders);
    vector_deinit(&table->folders);
    vector_deinit(&table->files);
}

static bool ends_in_folder(const char_vector *path)
{
    const char *last = base_name(path->items);

    return *last && strcmp(last, "..") != 0;
}

/* The parent of a symbolic link is that of its target, as the compiler found when it opened the
 * file. Other links are left as the user wrote them. */
static void go_to_parent(char_vector *path)
{
    struct stat status;
    bool is_link =
        *path->items == '/' && lstat(path->items, &status) == 0 && S_ISLNK(status.st_mode);
    AUTO_FREE char *target = is_link ? realpath(path->items, NULL) : NULL;

    if (target) {
        path->count = 0;
        text_append(path, target);
    }
    size_t parent = (size_t)(base_name(path->items) - path->items);
    path->count = parent > 1 ? parent - 1 : parent;
    text_append(path, "");
}

/* Resolves `.` and `..`, so that a header has one name from whichever folder it was included. */
static void extend_path(char_vector *path, const char *more)
{
    if (*more == '/') {
        path->count = 0;
        text_append(path, "/");
    }
    while (*(more += strspn(more, "/"))) {
        size_t length = strcspn(more, "/");
        if (length == 2 && starts_with(more, "..") && ends_in_folder(path)) {
            go_to_parent(path);
        } else if (length != 1 || *more != '.') {
            if (path->count && *vector_last(path) != '/')
                text_append(path, "/");
            text_append_bytes(path, more, length);
        }
        more += length;
    }
}

/* Each folder is resolved once, since a `..` costs a system call. */
static void start_from_folder(struct line_table *table, uint64_t folder, char_vector *path)
{
    char **resolved = vector_slot(&table->resolved_folders, folder);

    if (*resolved) {
        text_append(path, *resolved);
        return;
    }
    if (folder)
        extend_path(path, table->folders.items[0]);
    extend_path(path, table->folders.items[folder]);
    *resolved = copy_text(path->items);
}

void line_table_path(struct line_table *table, uint64_t file, char_vector *path)
{
    path->count = 0;
    text_append(path, "");
    if (file >= table->files.count || !*table->files.items[file].name)
        return;
    const struct line_file *entry = &table->files.items[file];
    if (entry->folder < table->folders.count)
        start_from_folder(table, entry->folder, path);
    extend_path(path, entry->name);
}

struct sequence {
    uint64_t start;
    size_t first_row;
    size_t row_count;
};

struct line_machine {
    const struct line_table *table;
    struct cursor code;
    struct line_row state;
    line_rows rows;
    size_t first_row; /* of the open sequence */
    VECTOR(struct sequence) sequences;
};

static void emit_row(struct line_machine *machine, struct line_row row)
{
    line_rows *rows = &machine->rows;

    /* Of several rows at one address, the last describes the instruction. */
    if (rows->count > machine->first_row && vector_last(rows)->address == row.address)
        rows->count--;
    const struct line_row *last = rows->count > machine->first_row ? vector_last(rows) : NULL;
    if (!last ||
        (row.address > last->address && (row.file != last->file || row.line != last->line)))
        vector_push(rows, row);
}

static void end_sequence(struct line_machine *machine)
{
    emit_row(machine, (struct line_row){.address = machine->state.address, .file = NO_LINE_FILE});
    struct sequence sequence = {.start = machine->rows.items[machine->first_row].address,
                                .first_row = machine->first_row,
                                .row_count = machine->rows.count - machine->first_row};
    /* The linker leaves discarded code at address zero. */
    if (sequence.start && sequence.row_count > 1)
        vector_push(&machine->sequences, sequence);
    machine->first_row = machine->rows.count;
    machine->state = (struct line_row){.file = 1, .line = 1};
}

static void execute_extended(struct line_machine *machine)
{
    struct cursor operands = cursor_split(&machine->code, cursor_uleb(&machine->code));
    uint8_t operation = cursor_u8(&operands);

    if (operation == DW_LNE_end_sequence)
        end_sequence(machine);
    else if (operation == DW_LNE_set_address)
        machine->state.address = cursor_integer(&operands, operands.left);
}

static uint64_t special_advance(const struct line_table *table, uint8_t operation)
{
    return (uint64_t)((operation - table->first_special) / table->line_range) *
           table->instruction_size;
}

static void execute(struct line_machine *machine, uint8_t operation)
{
    const struct line_table *table = machine->table;
    struct line_row *state = &machine->state;

    if (operation >= table->first_special) {
        state->address += special_advance(table, operation);
        state->line += table->line_base + (operation - table->first_special) % table->line_range;
        emit_row(machine, *state);
        return;
    }
    switch (operation) {
    case 0:
        execute_extended(machine);
        break;
    case DW_LNS_copy:
        emit_row(machine, *state);
        break;
    case DW_LNS_advance_pc:
        state->address += cursor_uleb(&machine->code) * table->instruction_size;
        break;
    case DW_LNS_advance_line:
        state->line += (uint32_t)cursor_sleb(&machine->code);
        break;
    case DW_LNS_set_file:
        state->file = (uint32_t)cursor_uleb(&machine->code);
        break;
    case DW_LNS_const_add_pc:
        state->address += special_advance(table, UINT8_MAX);
        break;
    case DW_LNS_fixed_advance_pc:
        state->address += cursor_u16(&machine->code);
        break;
    default:
        for (unsigned i = 0; i < table->operand_counts[operation - 1]; i++)
            cursor_uleb(&machine->code);
    }
}

void line_table_rows(const struct line_table *table, line_rows *rows)
{
    struct line_machine machine = {
        .table = table, .code = table->program, .state = {.file = 1, .line = 1}};

    while (machine.code.left)
        execute(&machine, cursor_u8(&machine.code));
    vector_sort_by_key(&machine.sequences);
    vector_each (sequence, &machine.sequences) {
        /* Sequences overlap only where the linker folded identical code. */
        if (!rows->count || vector_last(rows)->address <= sequence->start)
            vector_append(rows, machine.rows.items + sequence->first_row, sequence->row_count);
    }
    vector_deinit(&machine.rows);
    vector_deinit(&machine.sequences);
}

#include "unwind/module.h"

#include "base/map.h"
#include "binary/frame_table.h"
#include "binary/function_starts.h"
#include "binary/go_table.h"
#include "binary/symbol_table.h"
#include "unwind/cfi.h"
#include "unwind/cpu.h"
#include "unwind/jit.h"

#define FIRST_CAPACITY 16
#define NO_FRAME_SIZE UINT32_MAX

/* The code at a program's entry point, up to its first jump, is shorter than this. */
#define ENTRY_CODE_SIZE 128
#define LONGEST_CALL 8
#define STACK_ALIGNMENT 16

struct unwind_module {
    struct site_table table;
    struct map frame_sizes;

    struct code_reader code;
    bool is_jit;
    struct jit_habits habits;
    const struct image *image;
    bool image_was_checked;
    bool tables_are_open;
    struct frame_table frames;
    struct go_table go;
    bool symbols_are_read;
    struct symbol_table symbols;
    struct function_starts starts;
};

/* What is known of a frame: a row to step by, or a reason to stop, and `enum site_flag`s. */
struct frame_rule {
    struct row *row;
    enum stop stop;
    uint16_t flags;
};

static const struct symbol *symbol_at(struct unwind_module *module, uint64_t address)
{
    if (!module->symbols_are_read)
        symbol_table_add(&module->symbols, module->image);
    module->symbols_are_read = true;
    return symbol_table_find(&module->symbols, address);
}

static struct bytes read_image(void *context, uint64_t address, uint8_t *buffer, size_t size)
{
    const struct unwind_module *module = context;
    struct bytes code = image_bytes_at(module->image, address);

    (void)buffer;
    return (struct bytes){.data = code.data, .size = code.size < size ? code.size : size};
}

static bool find_function(struct unwind_module *module, uint64_t address,
                          struct address_range *function)
{
    struct frame_entry entry;

    if (frame_table_find(&module->frames, address, &entry)) {
        *function = entry.range;
        return true;
    }
    const struct symbol *symbol = symbol_at(module, address);
    if (!symbol)
        return false;
    *function = (struct address_range){.start = symbol->start, .end = symbol->start + symbol->size};
    if (!symbol->size)
        function->end = UINT64_MAX;
    return true;
}

static bool starts_function(void *context, uint64_t address)
{
    struct address_range function;

    return find_function(context, address, &function) && function.start == address;
}

struct unwind_module *unwind_module_create(const struct image *image)
{
    struct unwind_module *module = allocate(1, sizeof *module);

    module->table = (struct site_table){.sites = allocate(FIRST_CAPACITY, sizeof(struct site)),
                                        .mask = FIRST_CAPACITY - 1};
    module->image = image && image->is_native ? image : NULL;
    module->code = (struct code_reader){
        .read = read_image, .starts_function = starts_function, .context = module};
    return module;
}

struct unwind_module *unwind_module_create_jit(struct code_reader code)
{
    struct unwind_module *module = unwind_module_create(NULL);

    module->code = code;
    module->is_jit = true;
    return module;
}

void unwind_module_destroy(struct unwind_module *module)
{
    if (!module)
        return;
    frame_table_deinit(&module->frames);
    symbol_table_deinit(&module->symbols);
    function_starts_deinit(&module->starts);
    map_deinit(&module->frame_sizes);
    free(module->table.sites);
    free(module);
}

void unwind_module_expire(struct unwind_module *module)
{
    module->image_was_checked = false;
    for (size_t i = 0; module->is_jit && i <= module->table.mask; i++)
        module->table.sites[i].flags |= SITE_STALE;
}

static bool open_image(struct unwind_module *module)
{
    if (module->image && !module->image_was_checked && !image_is_intact(module->image))
        module->image = NULL;
    module->image_was_checked = true;
    if (module->image && !module->tables_are_open) {
        frame_table_init(&module->frames, module->image);
        go_table_init(&module->go, module->image);
        module->tables_are_open = true;
    }
    return module->image != NULL;
}

static struct bytes read_code(const struct unwind_module *module, uint64_t address,
                              uint8_t buffer[LANDMARK_SIZE], size_t size)
{
    return module->code.read(module->code.context, address, buffer, size);
}

static struct bytes read_code_before(const struct unwind_module *module, uint64_t address,
                                     uint8_t buffer[LANDMARK_SIZE])
{
    /* The call may be the first instruction of its mapping. */
    for (size_t size = LONGEST_CALL; size; size--) {
        struct bytes code = read_code(module, address - size, buffer, size);
        if (code.size == size)
            return code;
    }
    return (struct bytes){0};
}

/* Checks that a return address follows a call, or else is one of those that are planted. */
static void examine_return(const struct unwind_module *module, uint64_t address,
                           struct frame_rule *found)
{
    uint8_t buffers[2][LANDMARK_SIZE];
    struct bytes before = read_code_before(module, address, buffers[0]);
    struct bytes after = read_code(module, address, buffers[1], LANDMARK_SIZE);
    enum landmark landmark = cpu_landmark(after);

    if (landmark == LANDMARK_SIGNAL_RETURN) {
        cpu_signal_row(found->row);
        found->stop = STOP_NOT_YET;
        found->flags = SITE_PLANTED | SITE_RESTORES_ALL;
    } else if (before.size && ends_with_call(before)) {
        if (landmark == LANDMARK_THREAD_RETURN)
            found->stop = STOP_THREAD_ENTRY;
    } else if (landmark == LANDMARK_FIBER_RETURN) {
        found->stop = STOP_FIBER_ENTRY;
        found->flags = SITE_PLANTED;
    } else if (module->is_jit && jit_resumes_interpreter(after)) {
        row_from_frame_record(found->row);
        found->flags = SITE_PLANTED | SITE_INFERRED;
    } else if (!(found->flags & SITE_PLANTED)) {
        found->flags |= before.size ? SITE_NOT_AFTER_CALL : SITE_CODE_UNREADABLE;
    }
}

static void find_in_go(const struct go_place *place, struct frame_rule *found)
{
    /* These two begin a stack of their own and never return. */
    bool begins_stack =
        !strcmp(place->function, "runtime.mcall") || !strcmp(place->function, "runtime.morestack");

    if (place->is_outermost || begins_stack) {
        found->stop = STOP_FIBER_ENTRY;
        found->flags = place->is_outermost ? SITE_PLANTED : 0;
    } else if (place->switches_stack) {
        found->stop = STOP_STACK_CUT;
    } else if (place->frame_size < 0) {
        found->stop = STOP_NO_RULE;
    } else {
        cpu_go_row(place->frame_size, found->row);
        found->row->is_signal_frame = !strcmp(place->function, "runtime.asyncPreempt");
    }
}

/* Whether an address is in the straight run of code at the entry point. A library's entry point may
 * be any function, but then that begins by saving its caller's registers, or soon returns. */
static bool is_entry_code(const struct unwind_module *module, uint64_t address)
{
    uint64_t entry = module->image->entry;
    enum flow last_flow = FLOW_NEXT;
    struct instruction next = {0};

    if (!entry || address - entry >= ENTRY_CODE_SIZE)
        return false;
    for (uint64_t at = entry; code_reader_decode(&module->code, at, &next); at += next.size) {
        if (next.flow == FLOW_RETURN || (at == entry && instruction_pushes_register(&next)))
            return false;
        if (address < at + next.size)
            return true;
        if (!flow_falls_through(next.flow) || (next.flow == FLOW_PADDING && last_flow == FLOW_CALL))
            return false;
        last_flow = next.flow;
    }
    return false;
}

/* For a function that never returns and has no symbol, such as the one in musl that calls main. The
 * start that is found may be the middle of a function, but then the frame would be misaligned. */
static bool infer_from_likely_start(struct unwind_module *module, struct frame_address address,
                                    struct address_range gap, struct row *row)
{
    if (!address.is_return)
        return false;
    struct address_range function = {.start = function_start_at(&module->starts, module->image, gap,
                                                                address_for_lookup(address)),
                                     .end = address.link_address};
    return infer_from_prologue(&module->code, function, address.link_address, true, false, row) &&
           row->cfa_offset % STACK_ALIGNMENT == 0;
}

static void find_by_inference(struct unwind_module *module, struct frame_address address,
                              struct address_range gap, struct frame_rule *found)
{
    uint64_t at = address.link_address;
    struct address_range function;

    if (is_entry_code(module, address_for_lookup(address))) {
        found->stop = STOP_THREAD_ENTRY;
        return;
    }
    found->flags |= SITE_INFERRED;
    bool knows_prologue =
        find_function(module, address_for_lookup(address), &function) &&
        infer_from_prologue(&module->code, function, at, address.is_return, false, found->row);
    /* A frame pointer holds even where callees pop their arguments, as in V8's built-in code.
     * Without one, the way out is the surer guide, since a symbol need not be where the code is
     * entered. */
    if (knows_prologue && found->row->cfa_register == REGISTER_FP)
        return;
    struct row from_epilogue;
    if (infer_from_epilogue(&module->code, at, address.is_return, &from_epilogue))
        *found->row = from_epilogue;
    else if (!knows_prologue && !infer_from_likely_start(module, address, gap, found->row))
        found->stop = STOP_NO_RULE;
}

/* To enter an exception's handler, the runtime overwrites its own saved registers and return
 * address with the handler's, and jumps. Only its functions save the two registers that carry an
 * exception. */
static bool is_entering_handler(const struct unwind_module *module, const struct frame_entry *entry,
                                struct frame_address address, const struct row *row)
{
    return row->rules[0].kind == RULE_SAVED_AT_OFFSET &&
           row->rules[1].kind == RULE_SAVED_AT_OFFSET &&
           is_bound_to_jump_away(&module->code, entry->range, address.link_address);
}

static void find_in_image(struct unwind_module *module, struct frame_address address,
                          struct frame_rule *found)
{
    struct frame_entry entry;
    struct go_place place;

    if (go_table_find(&module->go, address_for_lookup(address), &place))
        find_in_go(&place, found);
    else if (!frame_table_find(&module->frames, address_for_lookup(address), &entry))
        find_by_inference(module, address, entry.range, found);
    else if (!cfi_row_at(&entry, address_for_lookup(address), found->row))
        found->stop = STOP_NO_RULE;
    else if (found->row->rules[REGISTER_RETURN].kind == RULE_UNDEFINED)
        found->stop = STOP_THREAD_ENTRY;
    else if (found->row->is_signal_frame)
        found->flags = SITE_PLANTED;
    else if (is_entering_handler(module, &entry, address, found->row))
        found->stop = STOP_BAD_FRAME;
}

static struct frame_rule find_rule(struct unwind_module *module, struct frame_address address,
                                   struct row *row)
{
    struct frame_rule found = {.row = row};

    if (!module->is_jit && !open_image(module))
        return (struct frame_rule){
            .row = row, .stop = STOP_UNKNOWN_CODE, .flags = SITE_CODE_UNREADABLE};
    if (module->is_jit) {
        enum jit_frame frame = jit_find_row(&module->code, &module->habits, address, row);
        found.flags = SITE_INFERRED | (frame == JIT_FRAME_UNLINKED ? SITE_UNLINKED : 0) |
                      (frame == JIT_FRAME_DOUBTFUL ? SITE_MAY_SKIP_CALLERS : 0);
    } else {
        /* The code is on its way from memory while the tables are searched. */
        __builtin_prefetch(image_bytes_at(module->image, address_for_lookup(address)).data);
        find_in_image(module, address, &found);
    }
    if (address.is_return)
        examine_return(module, address.link_address, &found);
    return found;
}

enum stop unwind_module_row(struct unwind_module *module, struct frame_address address,
                            struct row *row)
{
    return find_rule(module, address, row).stop;
}

static bool reduce_rule(const struct register_rule *rule, int16_t *offset)
{
    *offset = 0;
    if (rule->kind == RULE_SAVED_AT_OFFSET)
        *offset = (int16_t)rule->offset;
    return rule->kind == RULE_UNCHANGED || (*offset && *offset == rule->offset);
}

static enum step_kind reduce(const struct row *row, struct site *site)
{
    if (row->rules[REGISTER_FP].kind == RULE_UNDEFINED)
        site->flags |= SITE_LOSES_FP;
    site->cfa_offset = (int32_t)row->cfa_offset;

    bool is_simple =
        !row->is_signal_frame && !row->cfa_expression.size && site->cfa_offset == row->cfa_offset &&
        row->rules[REGISTER_SP].kind == RULE_UNCHANGED &&
        reduce_rule(&row->rules[REGISTER_RETURN], &site->return_offset) &&
        (site->return_offset || cpu.has_link_register) &&
        (reduce_rule(&row->rules[REGISTER_FP], &site->fp_offset) || (site->flags & SITE_LOSES_FP));
    if (is_simple && row->cfa_register == REGISTER_SP)
        return STEP_FROM_SP;
    return is_simple && row->cfa_register == REGISTER_FP ? STEP_FROM_FP : STEP_BY_ROW;
}

static void grow(struct site_table *table)
{
    AUTO_FREE struct site *old = table->sites;
    size_t old_capacity = table->mask + 1;

    table->mask = old_capacity * 2 - 1;
    table->sites = allocate_touched(old_capacity * 2, sizeof *table->sites);
    for (size_t i = 0; i < old_capacity; i++) {
        if (old[i].id)
            *site_table_probe(table, old[i].key) = old[i];
    }
}

static __attribute__((noinline)) const struct site *
learn_site(struct unwind_module *module, struct frame_address address, uint32_t *last_id)
{
    if (module->table.count * 4 >= module->table.mask * 3)
        grow(&module->table);
    struct site *site = site_table_probe(&module->table, site_key(address));
    uint32_t fingerprint =
        module->is_jit ? jit_fingerprint(&module->code, &module->habits, address.link_address) : 0;
    /* Once the process has gone, what was learned before is the best there is. */
    if (site->id && (!fingerprint || fingerprint == site->fingerprint)) {
        site->flags &= ~SITE_STALE;
        return site;
    }

    struct row row;
    struct frame_rule found = find_rule(module, address, &row);
    struct site learned = {.key = site_key(address),
                           .stop = found.stop,
                           .flags = found.flags,
                           .fingerprint = fingerprint};
    learned.step = found.stop ? STEP_STOP : reduce(&row, &learned);
    module->table.count += !site->id;
    learned.id = site->id ? site->id : ++*last_id;
    *site = learned;
    return site;
}

const struct site *unwind_module_site(struct unwind_module *module, struct frame_address address,
                                      uint32_t *last_id)
{
    const struct site *site = site_table_probe(&module->table, site_key(address));

    return site->id && !(site->flags & SITE_STALE) ? site : learn_site(module, address, last_id);
}

int64_t unwind_module_frame_size(struct unwind_module *module, struct frame_address address)
{
    uint32_t size = map_get(&module->frame_sizes, site_key(address));
    struct address_range function;
    struct row row;

    if (!size) {
        bool found = open_image(module) &&
                     find_function(module, address_for_lookup(address), &function) &&
                     infer_from_prologue(&module->code, function, address.link_address,
                                         address.is_return, true, &row) &&
                     row.cfa_offset > 0;
        size = found ? (uint32_t)row.cfa_offset : NO_FRAME_SIZE;
        map_put(&module->frame_sizes, site_key(address), size);
    }
    return size == NO_FRAME_SIZE ? 0 : size;
}

uint64_t unwind_module_function(struct unwind_module *module, struct frame_address address)
{
    struct address_range function;

    return open_image(module) && find_function(module, address_for_lookup(address), &function)
               ? function.start
               : 0;
}

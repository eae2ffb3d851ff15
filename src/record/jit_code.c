#include "record/jit_code.h"

#include "base/descriptors.h"
#include "base/file.h"
#include "base/text.h"
#include "base/untrusted.h"
#include "runtimes/jit_names.h"
#include "runtimes/v8_name.h"
#include "target/procfs.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

/* A file's time comes from a clock that lags by up to a tick. */
#define FILE_CLOCK_LAG_NS (20 * MILLISECOND)

struct jit_location {
    uint32_t row;
    struct loaded_module *module;
    uint64_t address; /* to look up, at run time */
    const char *name; /* NULL while it has none */
};

struct names_file {
    char *path; /* NULL until the process is known to have such a file */
    int descriptor;
    struct jit_file reading;
};

/* A process's names, which last for as long as it or any process forked from it does. */
struct shared_names {
    struct jit_names own;
    size_t users;
    struct shared_names *parent;
    size_t count_at_fork; /* of the parent's own symbols */
    uint64_t fork_ns;
};

struct jit_code {
    struct modules *modules;
    struct loaded_module *module;
    uint32_t pid;
    uint32_t tid;
    uint64_t started_ns; /* since 1970 */
    long inner_pid;      /* as the process knows itself */
    uid_t owner;
    struct root
        *root; /* if it is not ours; held, since a runtime may write its names as it exits */
    uint64_t round;
    bool names_are_fresh;
    struct names_file files[COUNT_OF(jit_formats)];
    struct shared_names *names;
    VECTOR(struct jit_location) locations;
    struct map location_by_site;
};

static struct bytes read_code(void *context, uint64_t address, uint8_t *buffer, size_t size)
{
    const struct jit_code *jit = context;
    size_t copied =
        jit->modules->is_live ? process_read((pid_t)jit->tid, address, buffer, size) : 0;

    return (struct bytes){.data = buffer, .size = copied};
}

uint32_t jit_code_create(struct modules *modules, uint32_t pid, uint64_t process_start_ns)
{
    uint32_t index = modules_add(modules, MODULE_JIT, "[jit]");
    struct loaded_module *module = modules->all.items[index];
    struct jit_code *jit = allocate(1, sizeof *jit);

    *jit = (struct jit_code){
        .modules = modules, .module = module, .pid = pid, .tid = pid, .owner = geteuid()};
    if (process_start_ns && modules->is_live)
        jit->started_ns = process_start_ns + modules->clock_offset_ns - FILE_CLOCK_LAG_NS;
    for (size_t i = 0; i < COUNT_OF(jit->files); i++)
        jit->files[i] = (struct names_file){.descriptor = -1, .reading.format = jit_formats[i]};
    jit->names = allocate(1, sizeof *jit->names);
    jit->names->users = 1;
    module->jit = jit;
    module->was_loaded = true;
    module->unwind =
        unwind_module_create_jit((struct code_reader){.read = read_code, .context = jit});
    return index;
}

static void identify_process(struct jit_code *jit)
{
    bool is_live = jit->modules->is_live;

    if (jit->inner_pid)
        return;
    long owner = is_live ? procfs_status_number((pid_t)jit->pid, "Uid") : -1;
    long inner_pid = is_live ? procfs_status_number((pid_t)jit->pid, "NStgid") : -1;
    jit->owner = owner >= 0 ? (uid_t)owner : jit->owner;
    jit->inner_pid = inner_pid > 0 ? inner_pid : jit->pid;
    jit->root = is_live ? roots_of_thread(&jit->modules->roots, jit->tid) : NULL;
    if (jit->root)
        jit->root->users++;
}

/* These files live in folders that anyone may write to, and outlive their processes. */
static int open_names(const struct jit_code *jit, const char *path)
{
    const char *sysroot = jit->modules->is_live ? NULL : jit->modules->sysroot;
    const char *root = jit->root ? jit->root->path : sysroot;
    AUTO_FREE char *in_their_root = format_text("%s%s", root ? root : "", path);
    struct stat status;
    int descriptor = open_untrusted(in_their_root, O_NOFOLLOW, &status);

    if (descriptor < 0 && root)
        descriptor = open_untrusted(path, O_NOFOLLOW, &status);
    if (descriptor >= 0 && ((status.st_uid != jit->owner && status.st_uid != geteuid()) ||
                            modified_time(&status) < jit->started_ns))
        close_descriptor(&descriptor);
    return descriptor;
}

static void forget_file(struct names_file *file)
{
    const struct jit_format *format = file->reading.format;

    free(file->path);
    close_descriptor(&file->descriptor);
    jit_file_deinit(&file->reading);
    *file = (struct names_file){.descriptor = -1, .reading.format = format};
}

/* False if the file is not there. */
static bool read_file_of_names(struct jit_code *jit, struct names_file *file)
{
    if (file->descriptor < 0 && file->path)
        file->descriptor = open_names(jit, file->path);
    if (file->descriptor < 0)
        return false;
    jit_names_read(&jit->names->own, &file->reading, file->descriptor);
    if (!may_hold_descriptor(file->descriptor))
        close_descriptor(&file->descriptor);
    return true;
}

static void read_names(struct jit_code *jit)
{
    bool has_announced_file = false;

    if (jit->names_are_fresh)
        return;
    identify_process(jit);
    for (size_t i = 0; i < COUNT_OF(jit->files); i++) {
        if (jit_formats[i]->is_announced_by)
            has_announced_file |= read_file_of_names(jit, &jit->files[i]);
    }
    for (size_t i = 0; i < COUNT_OF(jit->files); i++) {
        struct names_file *file = &jit->files[i];
        if (!jit_formats[i]->usual_path || (has_announced_file && !file->reading.offset))
            continue;
        if (!file->path)
            file->path = jit_formats[i]->usual_path(jit->inner_pid);
        read_file_of_names(jit, file);
    }
    jit->names_are_fresh = true;
}

static bool is_announced_by(const struct jit_format *format, const char *mapped_path)
{
    return format->is_announced_by && format->is_announced_by(mapped_path);
}

bool announces_jit_names(const char *mapped_path)
{
    for (size_t i = 0; i < COUNT_OF(jit_formats); i++) {
        if (is_announced_by(jit_formats[i], mapped_path))
            return true;
    }
    return false;
}

/* A forked process has its parent's file mapped as well as its own, which has its ID in the name.
 */
static bool takes_the_place_of(const struct jit_code *jit, const char *path, const char *known)
{
    const char *number = strpbrk(base_name(path), "0123456789");

    return !known ||
           (number && strtol(number, NULL, 10) == jit->inner_pid && strcmp(path, known) != 0);
}

void jit_code_add_announced(struct jit_code *jit, const char *mapped_path)
{
    identify_process(jit);
    for (size_t i = 0; i < COUNT_OF(jit->files); i++) {
        struct names_file *file = &jit->files[i];
        if (is_announced_by(jit_formats[i], mapped_path) &&
            takes_the_place_of(jit, mapped_path, file->path)) {
            forget_file(file);
            file->path = copy_text(mapped_path);
            read_file_of_names(jit, file);
        }
    }
}

void jit_code_inherit(struct jit_code *jit, struct jit_code *parent, uint64_t fork_ns)
{
    parent->names_are_fresh = false;
    read_names(parent);
    parent->names->users++;
    jit->names->parent = parent->names;
    jit->names->count_at_fork = parent->names->own.symbols.count;
    jit->names->fork_ns = fork_ns + jit->modules->clock_start_ns;
}

bool may_have_jit_names(uint32_t pid, const struct root *root)
{
    for (size_t i = 0; i < COUNT_OF(jit_formats); i++) {
        if (!jit_formats[i]->usual_path)
            continue;
        AUTO_FREE char *path = jit_formats[i]->usual_path(pid);
        AUTO_FREE char *in_their_root = format_text("%s%s", root ? root->path : "", path);
        if (access(in_their_root, F_OK) == 0)
            return true;
    }
    return false;
}

void jit_code_refresh(struct jit_code *jit, uint32_t tid, uint64_t round)
{
    jit->tid = tid;
    jit->names_are_fresh &= jit->round == round;
    jit->round = round;
}

static const char *find_name(const struct shared_names *names, uint64_t address, uint64_t time_ns)
{
    const struct jit_symbol *symbol = jit_names_find(&names->own, address, time_ns);

    for (; !symbol && names->parent; names = names->parent)
        symbol = jit_names_find_among(&names->parent->own, names->count_at_fork, address,
                                      names->fork_ns);
    return symbol ? symbol->name : NULL;
}

static uint64_t run_time_address(const struct unwound_frame *frame)
{
    return address_for_lookup(address_of_frame(frame)) + frame->range->bias;
}

const char *jit_code_name(struct jit_code *jit, const struct unwound_frame *frame, uint64_t time_ns)
{
    read_names(jit);
    return find_name(jit->names, run_time_address(frame), time_ns + jit->modules->clock_start_ns);
}

static void name_location(struct jit_code *jit, struct jit_location *location, const char *name)
{
    struct profile *profile = &jit->modules->output->profile;

    location->name = name;
    if (!name)
        profile_label_unnamed(profile, location->row, base_name(location->module->path));
    else if (!name_v8_location(profile, location->row, name))
        profile_label_location(profile, location->row, name);
}

static struct jit_location *add_location(struct jit_code *jit, struct loaded_module *module,
                                         const struct unwound_frame *frame)
{
    const struct code_range *range = frame->range;
    struct location row = {.module = module_row(jit->modules, module),
                           .kind = frame->is_return ? LOCATION_RETURN : LOCATION_INSTRUCTION,
                           .address = frame->link_address + range->bias};
    struct jit_location location = {.module = module, .address = run_time_address(frame)};

    if (module != jit->module)
        row.address += range->file_offset - range->start;
    location.row = vector_push(&jit->modules->output->profile.locations, row);
    map_put(&jit->location_by_site, frame->site, vector_push(&jit->locations, location) + 1);
    return vector_last(&jit->locations);
}

uint32_t jit_code_location(struct jit_code *jit, const struct unwound_frame *frame,
                           uint64_t time_ns)
{
    const char *name = jit_code_name(jit, frame, time_ns);
    struct loaded_module *module = name ? jit->module : module_of(jit->modules, frame->range);
    uint32_t known = map_get(&jit->location_by_site, frame->site);
    struct jit_location *location = known ? &jit->locations.items[known - 1] : NULL;

    if (!location || location->module != module ||
        (name && location->name && location->name != name))
        location = add_location(jit, module, frame);
    if (name && !location->name)
        name_location(jit, location, name);
    return location->row;
}

/* Java writes its map only as it exits. */
static void name_the_rest(struct jit_code *jit)
{
    bool has_names = false;

    jit->names_are_fresh = !jit->locations.count;
    read_names(jit);
    vector_each (location, &jit->locations) {
        if (!location->name)
            name_location(jit, location, find_name(jit->names, location->address, UINT64_MAX));
        has_names |= location->name != NULL;
    }
    if (!jit->module->row)
        return;
    /* All processes share the row. */
    struct module *row = profile_edit_module(&jit->modules->output->profile, jit->module->row);
    has_names |= jit->names->own.symbols.count != 0;
    row->names = MAX(row->names, has_names ? NAMES_SYMBOLS : NAMES_FILE_MISSING);
}

static void release_names(struct shared_names *names)
{
    while (names && --names->users == 0) {
        struct shared_names *parent = names->parent;
        jit_names_deinit(&names->own);
        free(names);
        names = parent;
    }
}

void jit_code_end(struct modules *modules, struct loaded_module *module)
{
    struct jit_code *jit = module->jit;

    name_the_rest(jit);
    module_release(modules, module);
    module->jit = NULL;
    for (size_t i = 0; i < COUNT_OF(jit->files); i++)
        forget_file(&jit->files[i]);
    if (jit->root)
        jit->root->users--;
    release_names(jit->names);
    vector_deinit(&jit->locations);
    map_deinit(&jit->location_by_site);
    free(jit);
}

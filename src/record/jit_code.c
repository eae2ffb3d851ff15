#include "record/jit_code.h"

#include "base/file.h"
#include "base/text.h"
#include "base/untrusted.h"
#include "runtimes/jit_names.h"
#include "target/procfs.h"

#include <fcntl.h>
#include <unistd.h>

#define JIT_MODULE_NAME "[jit]"
/* A file's time comes from a clock that lags by up to a tick. */
#define FILE_CLOCK_LAG (20 * MILLISECOND)

struct jit_location {
    uint32_t row;
    const char *name; /* NULL while it has none */
};

struct jit_code {
    uint32_t pid;
    uint32_t tid;
    bool is_live;
    uint64_t started; /* nanoseconds since 1970 */
    long inner_pid;   /* as the process knows itself */
    uid_t owner;
    uint64_t round;
    bool names_are_fresh;
    struct jit_names names;
    VECTOR(struct jit_location) locations;
    struct map location_by_site;
};

static struct bytes read_code(void *context, uint64_t address, uint8_t *buffer, size_t size)
{
    const struct jit_code *jit = context;

    return (struct bytes){buffer,
                          jit->is_live ? process_read((pid_t)jit->tid, address, buffer, size) : 0};
}

uint32_t jit_code_create(struct modules *modules, uint32_t pid, uint64_t process_start)
{
    uint32_t index = modules_add(modules, MODULE_JIT, JIT_MODULE_NAME);
    struct loaded_module *module = modules->all.items[index];
    struct jit_code *jit = allocate(1, sizeof *jit);

    *jit =
        (struct jit_code){.pid = pid, .tid = pid, .is_live = modules->is_live, .owner = geteuid()};
    if (process_start && modules->is_live)
        jit->started = process_start + modules->clock_offset - FILE_CLOCK_LAG;
    jit_names_init(&jit->names);
    module->jit = jit;
    module->was_loaded = true;
    module->unwind =
        unwind_module_create_jit((struct code_reader){.read = read_code, .context = jit});
    return index;
}

/* These files live in folders that anyone may write to, and outlive their processes. */
static void attach_file(struct jit_code *jit, enum jit_format format, const char *path)
{
    AUTO_FREE char *in_their_root = format_text("/proc/%u/root%s", jit->tid, path);
    struct stat status;
    int descriptor = jit->is_live ? open_untrusted(in_their_root, O_NOFOLLOW, &status) : -1;

    if (descriptor < 0)
        descriptor = open_untrusted(path, O_NOFOLLOW, &status);
    if (descriptor < 0)
        return;
    if ((status.st_uid == jit->owner || status.st_uid == geteuid()) &&
        modified_time(&status) >= jit->started)
        jit_names_attach(&jit->names, format, descriptor);
    else
        close_descriptor(&descriptor);
}

static void identify_process(struct jit_code *jit)
{
    if (jit->inner_pid)
        return;
    long owner = jit->is_live ? procfs_status_number((pid_t)jit->pid, "Uid") : -1;
    long inner_pid = jit->is_live ? procfs_status_number((pid_t)jit->pid, "NStgid") : -1;
    jit->owner = owner >= 0 ? (uid_t)owner : jit->owner;
    jit->inner_pid = inner_pid > 0 ? inner_pid : jit->pid;
}

bool is_jit_dump(const char *path)
{
    return starts_with(base_name(path), "jit-") && ends_with(path, ".dump");
}

void jit_code_add_dump(struct jit_code *jit, const char *path)
{
    identify_process(jit);
    attach_file(jit, JIT_DUMP, path);
}

static void read_names(struct jit_code *jit)
{
    identify_process(jit);
    if (jit->names.files[JIT_PERF_MAP].descriptor < 0 &&
        jit->names.files[JIT_DUMP].descriptor < 0) {
        AUTO_FREE char *path = format_text("/tmp/perf-%ld.map", jit->inner_pid);
        attach_file(jit, JIT_PERF_MAP, path);
    }
    jit_names_update(&jit->names);
    jit->names_are_fresh = true;
}

void jit_code_refresh(struct jit_code *jit, uint32_t tid, uint64_t round)
{
    jit->tid = tid;
    jit->names_are_fresh &= jit->round == round;
    jit->round = round;
}

static void name_location(struct modules *modules, struct jit_location *location, const char *name)
{
    location->name = name;
    profile_label_location(&modules->output->profile, location->row, name);
    profile_writer_revise(modules->output->writer, TABLE_LOCATION_FRAMES, location->row);
}

uint32_t jit_code_location(struct modules *modules, struct loaded_module *module,
                           const struct unwound_frame *frame, uint64_t time)
{
    struct jit_code *jit = module->jit;
    struct profile *profile = &modules->output->profile;

    if (!jit->names_are_fresh)
        read_names(jit);
    const struct jit_symbol *symbol =
        jit_names_find(&jit->names, frame->link_address - frame->is_return, time);
    uint32_t known = map_get(&jit->location_by_site, frame->site);
    struct jit_location *location = known ? &jit->locations.items[known - 1] : NULL;

    if (!location || (symbol && location->name && location->name != symbol->name)) {
        struct location row = {module_row(modules, module),
                               frame->is_return ? LOCATION_RETURN : LOCATION_INSTRUCTION,
                               frame->link_address};
        uint32_t row_index = vector_push(&profile->locations, row);
        map_put(&jit->location_by_site, frame->site,
                vector_push(&jit->locations, {row_index, NULL}) + 1);
        location = vector_last(&jit->locations);
    }
    if (symbol && !location->name)
        name_location(modules, location, symbol->name);
    return location->row;
}

void jit_code_end(struct modules *modules, struct loaded_module *module)
{
    struct jit_code *jit = module->jit;
    struct profile *profile = &modules->output->profile;

    /* Java writes its map as it exits. */
    if (jit->locations.count)
        read_names(jit);
    vector_each (location, &jit->locations) {
        uint64_t address = location_code_address(&profile->locations.items[location->row]);
        const struct jit_symbol *symbol = jit_names_find(&jit->names, address, UINT64_MAX);
        if (!location->name)
            name_location(modules, location, symbol ? symbol->name : JIT_MODULE_NAME);
    }
    if (module->row) {
        profile->modules.items[module->row].names =
            jit->names.symbols.count ? NAMES_SYMBOLS : NAMES_FILE_MISSING;
        profile_writer_revise(modules->output->writer, TABLE_MODULES, module->row);
    }
    module_release(modules, module);
    module->jit = NULL;
    jit_names_deinit(&jit->names);
    vector_deinit(&jit->locations);
    map_deinit(&jit->location_by_site);
    free(jit);
}

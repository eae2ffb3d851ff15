#include "record/script_locations.h"

#include "base/file.h"
#include "target/procfs.h"

#include <unistd.h>
#include <xxhash.h>

void script_locations_deinit(struct script_locations *scripts)
{
    map_deinit(&scripts->module_by_file);
    map_deinit(&scripts->by_line);
}

/* Whether the file that is at a path now must be the one that the process read. In a container the
 * path may lead elsewhere, and a server may have run since before the file was last saved. */
static bool is_what_ran(const struct live_thread *thread, const char *path,
                        const struct stat *status)
{
    AUTO_FREE char *in_their_root = format_text("/proc/%u/root%s", thread->tid, path);
    struct stat theirs;

    if (stat(in_their_root, &theirs) == 0 &&
        (theirs.st_ino != status->st_ino || theirs.st_dev != status->st_dev))
        return false;
    return thread->process->start_ns ||
           modified_time(status) <= process_start_time((pid_t)thread->process->pid);
}

/* A module with no time vouches for no source text. Its owner is the process's, which chose the
 * path. */
static uint32_t add_module(struct modules *modules, const struct live_thread *thread,
                           const char *path)
{
    uint32_t index = modules_add(modules, MODULE_SCRIPT, path);
    struct loaded_module *module = modules->all.items[index];

    if (*path != '/' || stat(path, &module->status) < 0 ||
        !is_what_ran(thread, path, &module->status))
        module->status = (struct stat){0};
    if (geteuid() == 0) {
        long owner = procfs_status_number((pid_t)thread->tid, "Uid");
        module->status.st_uid = owner >= 0 ? (uid_t)owner : module->status.st_uid;
    }
    uint32_t row = module_row(modules, module);
    profile_edit_module(&modules->output->profile, row)->names = NAMES_DEBUG_INFO;
    return row;
}

static uint32_t module_of_file(struct script_locations *scripts, struct modules *modules,
                               const struct live_thread *thread, const char *path)
{
    uint64_t key = XXH3_64bits(path, strlen(path));
    uint32_t row = map_get(&scripts->module_by_file, key);

    return row ? row
               : map_get_or_put(&scripts->module_by_file, key, add_module(modules, thread, path));
}

static uint32_t add_location(struct profile *profile, uint32_t module,
                             const struct python_frame *frame)
{
    struct function function = {.name = profile_string(profile, frame->code->name),
                                .module = module,
                                .file = profile->modules.items[module].path,
                                .line = frame->code->first_line,
                                .kind = FUNCTION_SCRIPT};
    struct frame line = {.function = profile_function(profile, function),
                         .file = function.file,
                         .line = frame->line};
    uint32_t frame_row = profile_frame(profile, line);
    uint32_t location = profile_location(
        profile, (struct location){.module = module, .kind = LOCATION_NAME, .address = frame_row});

    profile_set_frame(profile, location, frame_row);
    return location;
}

uint32_t script_location(struct script_locations *scripts, struct modules *modules,
                         const struct live_thread *thread, const struct python_frame *frame)
{
    struct profile *profile = &modules->output->profile;

    if (!frame->code)
        return profile_marker_location(profile, MARKER_UNKNOWN);
    uint64_t key = frame->code->id + frame->line;
    uint32_t location = map_get(&scripts->by_line, key);
    if (location)
        return location;
    uint32_t module = module_of_file(scripts, modules, thread, frame->code->file);
    return map_get_or_put(&scripts->by_line, key, add_location(profile, module, frame));
}

#include "record/modules.h"

#include "base/file.h"
#include "base/text.h"
#include "base/untrusted.h"
#include "record/module_file.h"

#include <xxhash.h>

#define MAX_OPEN_DESCRIPTORS 512

uint32_t modules_add(struct modules *modules, enum module_kind kind, const char *path)
{
    struct loaded_module *module = allocate(1, sizeof *module);
    const char *name = base_name(path);

    *module = (struct loaded_module){.kind = kind, .path = copy_text(path), .descriptor = -1};
    module->is_sondes = starts_with(name, "libsonde.so");
    module->is_libc = starts_with(name, "libc.so") || starts_with(name, "libc-") ||
                      starts_with(name, "libpthread") || starts_with(name, "ld-musl");
    return vector_push(&modules->all, module);
}

static void close_file(struct modules *modules, struct loaded_module *module)
{
    modules->open_descriptors -= module->descriptor >= 0;
    close_descriptor(&module->descriptor);
}

bool module_is_held_but_replaced(const struct loaded_module *module)
{
    struct stat status;

    return module->kind == MODULE_FILE && (module->image || module->descriptor >= 0) &&
           (stat(module->path, &status) != 0 || status.st_ino != module->status.st_ino);
}

struct image *module_release(struct modules *modules, struct loaded_module *module)
{
    struct image *image = module->image;

    close_file(modules, module);
    unwind_module_destroy(module->unwind);
    module->unwind = NULL;
    module->image = NULL;
    module->was_loaded = true;
    return image;
}

void modules_deinit(struct modules *modules)
{
    vector_each (module, &modules->all) {
        image_destroy(module_release(modules, *module));
        free((*module)->path);
        free((*module)->root);
        free(*module);
    }
    vector_deinit(&modules->all);
    map_deinit(&modules->by_identity);
}

static bool has_wrong_build_id(const struct loaded_module *module)
{
    return module->image && module->build_id.size &&
           !build_id_equal(&module->build_id, &module->image->build_id);
}

static void read_image(struct modules *modules, struct loaded_module *module)
{
    struct stat status;

    if (module->kind == MODULE_VDSO) {
        module->image = image_of_vdso();
    } else if (module->descriptor >= 0 && fstat(module->descriptor, &status) == 0) {
        module->has_changed = modified_time(&status) != modified_time(&module->status);
        if (!module->has_changed || module->build_id.size)
            module->image = image_from_descriptor(module->descriptor, module->path, &status);
    }
    close_file(modules, module);
    if (has_wrong_build_id(module) && modules->is_live) {
        struct module_file executable = find_executable(module->tid);
        struct image *other = executable.path ? image_open(executable.path) : NULL;
        if (other) {
            image_destroy(module->image);
            module->image = other;
        }
        free(executable.path);
    }
    if (has_wrong_build_id(module)) {
        image_cleanup(&module->image);
        module->has_changed = true;
    }
    if (module->image) {
        module->has_changed = false;
        module->build_id = module->image->build_id;
        module->status = module->image->status;
    }
    module->was_loaded = true;
}

static uint64_t identity_of(const char *path, const struct mapping_record *mapping,
                            const struct module_file *file)
{
    uint64_t facts[] = {file->status.st_dev, file->path ? file->status.st_ino : mapping->inode,
                        modified_time(&file->status),
                        XXH3_64bits(mapping->build_id.data, mapping->build_id.size),
                        XXH3_64bits(path, strlen(path))};

    return XXH3_64bits(facts, sizeof facts);
}

static struct module_file find_file(const struct modules *modules, const struct record *record)
{
    if (*record->mapping.path != '/')
        return (struct module_file){0};
    if (!modules->is_live)
        return find_recorded_file(modules->sysroot, &record->mapping);
    return find_mapped_file(record->tid, &record->mapping, record->time + modules->clock_offset);
}

uint32_t modules_for_mapping(struct modules *modules, const struct record *record)
{
    const struct mapping_record *mapping = &record->mapping;
    struct module_file file = find_file(modules, record);
    AUTO_FREE char *found_path = file.path;
    AUTO_FREE char *path = mapping_path(mapping);
    uint64_t identity = identity_of(path, mapping, &file);
    uint32_t known = map_get(&modules->by_identity, identity);

    if (known && (!modules->all.items[known - 1]->was_loaded ||
                  modules->all.items[known - 1]->image || !found_path))
        return known - 1;
    uint32_t index = modules_add(modules, strcmp(path, "[vdso]") ? MODULE_FILE : MODULE_VDSO, path);
    struct loaded_module *module = modules->all.items[index];
    map_put(&modules->by_identity, identity, index + 1);
    build_id_set(&module->build_id, mapping->build_id.data, mapping->build_id.size);
    module->tid = record->tid;
    if (file.is_in_other_root)
        module->root = format_text("/proc/%u/root", record->tid);
    if (found_path)
        module->descriptor = open_untrusted(found_path, 0, &module->status);
    else
        module->has_changed = stat(path, &(struct stat){0}) == 0;
    modules->open_descriptors += module->descriptor >= 0;
    if (modules->open_descriptors > MAX_OPEN_DESCRIPTORS)
        read_image(modules, module);
    return index;
}

bool modules_load_range(struct modules *modules, struct code_range *range)
{
    struct loaded_module *module = module_of(modules, range);
    uint64_t link_start = range->file_offset;

    if (!module->was_loaded)
        read_image(modules, module);
    bool is_elf_code = module->image && image_link_address(module->image, range->file_offset,
                                                           range->end - range->start, &link_start);
    if (!is_elf_code && module->status.st_ino && !module->has_changed)
        return false;
    if (!module->unwind)
        module->unwind = unwind_module_create(module->image);
    range->module = module->unwind;
    range->bias = range->start - link_start;
    return true;
}

uint32_t module_row(struct modules *modules, struct loaded_module *module)
{
    struct profile *profile = &modules->output->profile;

    if (module->row)
        return module->row;
    AUTO_FREE char *build_id = build_id_text(&module->build_id);
    struct module row = {.kind = module->kind,
                         .size = module->status.st_size,
                         .modified = modified_time(&module->status)};
    row.path = profile_string(profile, module->path);
    row.build_id = profile_string(profile, build_id);
    if (!module->image && (module->kind == MODULE_FILE || module->kind == MODULE_VDSO))
        row.names = module->has_changed ? NAMES_FILE_CHANGED : NAMES_FILE_MISSING;
    module->row = vector_push(&profile->modules, row);
    return module->row;
}

void modules_expire(struct modules *modules, bool all)
{
    vector_each (module, &modules->all) {
        /* Package managers replace a file; they do not write over it. */
        bool is_steady = (*module)->kind == MODULE_JIT || starts_with((*module)->path, "/usr/lib");
        if ((*module)->unwind && (all || !is_steady))
            unwind_module_expire((*module)->unwind);
    }
}

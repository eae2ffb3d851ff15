#include "record/modules.h"

#include "base/descriptors.h"
#include "base/file.h"
#include "base/text.h"
#include "base/untrusted.h"
#include "profile/meaning.h"
#include "record/module_file.h"

#include <xxhash.h>

#define MAX_OPEN_DESCRIPTORS 512

uint32_t modules_add(struct modules *modules, enum module_kind kind, const char *path)
{
    struct loaded_module *module = allocate(1, sizeof *module);

    *module = (struct loaded_module){.kind = kind,
                                     .role = module_role_of(kind, path),
                                     .path = copy_text(path),
                                     .descriptor = -1};
    return vector_push(&modules->all, module);
}

static void close_file(struct modules *modules, struct loaded_module *module)
{
    modules->open_descriptors -= module->descriptor >= 0;
    close_descriptor(&module->descriptor);
}

static bool has_file(const struct loaded_module *module)
{
    return module->image || module->descriptor >= 0;
}

bool module_is_held_but_replaced(const struct loaded_module *module)
{
    struct stat status;

    return module->kind == MODULE_FILE && has_file(module) &&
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
    module->is_released = true;
    return image;
}

void modules_deinit(struct modules *modules)
{
    vector_each (module, &modules->all) {
        image_destroy(module_release(modules, *module));
        free((*module)->path);
        free(*module);
    }
    vector_deinit(&modules->all);
    map_deinit(&modules->by_identity);
    map_deinit(&modules->row_by_identity);
    roots_deinit(&modules->roots);
}

static bool has_wrong_build_id(const struct loaded_module *module)
{
    return module->image && module->build_id.size &&
           !build_id_equal(&module->build_id, &module->image->build_id);
}

static void read_file_of(struct loaded_module *module)
{
    struct stat status;

    if (fstat(module->descriptor, &status) != 0)
        return;
    module->has_changed = modified_time(&status) != modified_time(&module->status);
    if (module->has_changed && !module->build_id.size)
        return;
    /* A file with no name is no archive, and a JIT compiler's may be huge. */
    module->image = status.st_nlink
                        ? image_around(module->descriptor, module->path, &status, module->code)
                        : image_from_descriptor(module->descriptor, module->path, &status);
    module->is_not_elf =
        !module->image && !module->has_changed && !starts_with_elf_header(module->descriptor, 0);
}

static void read_image(struct modules *modules, struct loaded_module *module)
{
    if (module->was_loaded)
        return;
    bool may_be_our_vdso =
        modules->is_live || modules->provenance.is_of_this_kernel || module->build_id.size;
    if (module->kind == MODULE_VDSO && may_be_our_vdso)
        module->image = image_of_vdso();
    else if (module->descriptor >= 0)
        read_file_of(module);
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

/* May shorten the mapping's path to the one by which the file was found. */
static struct module_file find_file(const struct modules *modules, const struct record *record,
                                    struct mapping_record *mapping)
{
    uint64_t mapped_at_ns = record->time_ns + modules->clock_offset_ns;

    if (*mapping->path != '/')
        return (struct module_file){0};
    if (!modules->is_live)
        return find_recorded_file(modules->sysroot, mapping, modules->provenance.ended_ns);
    struct module_file file = find_mapped_file(record->tid, mapping, mapped_at_ns);
    if (file.path)
        return file;
    mapping->path = path_in_own_root(record->tid, mapping->path);
    return mapping->path == record->mapping.path
               ? file
               : find_mapped_file(record->tid, mapping, mapped_at_ns);
}

/* Stands in for a file's identity where the file cannot be found: the process may have ended, but
 * another may have run the same code, perhaps from a temporary file of another name. */
static uint64_t identity_by_build_id(struct bytes build_id)
{
    return XXH3_64bits(build_id.data, build_id.size);
}

static struct loaded_module *known_module(const struct modules *modules, uint64_t identity,
                                          uint32_t *index)
{
    uint32_t known = map_get(&modules->by_identity, identity);

    *index = known - 1;
    return known ? modules->all.items[known - 1] : NULL;
}

/* An archive may hold several images. */
static bool is_in_other_image(struct modules *modules, struct loaded_module *module,
                              const struct mapping_record *mapping)
{
    uint64_t link_address;

    if (range_contains(module->code, mapping->file_offset))
        return false;
    read_image(modules, module);
    return module->image &&
           !image_link_address(module->image, mapping->file_offset, mapping->size, &link_address);
}

static uint32_t add_mapped_module(struct modules *modules, const struct record *record,
                                  const char *path, const char *found_path)
{
    const struct mapping_record *mapping = &record->mapping;
    uint32_t index = modules_add(modules, strcmp(path, "[vdso]") ? MODULE_FILE : MODULE_VDSO, path);
    struct loaded_module *module = modules->all.items[index];

    build_id_set(&module->build_id, mapping->build_id.data, mapping->build_id.size);
    module->tid = record->tid;
    module->code = (struct address_range){.start = mapping->file_offset,
                                          .end = mapping->file_offset + mapping->size};
    if (modules->is_live)
        module->root = roots_of_thread(&modules->roots, record->tid);
    if (found_path)
        module->descriptor = open_untrusted(found_path, 0, &module->status);
    else
        module->has_changed = stat(path, &(struct stat){0}) == 0;
    if (module->descriptor < 0)
        return index;
    if (mapping->build_id.size)
        map_put(&modules->by_identity, identity_by_build_id(mapping->build_id), index + 1);
    if (++modules->open_descriptors > MAX_OPEN_DESCRIPTORS ||
        !may_hold_descriptor(module->descriptor))
        read_image(modules, module);
    return index;
}

void module_renew_root(struct modules *modules, struct loaded_module *module, uint32_t tid)
{
    struct root *root = module->root && !module->row ? roots_of_thread(&modules->roots, tid) : NULL;

    if (root)
        module->root = root;
}

uint32_t modules_for_mapping(struct modules *modules, const struct record *record)
{
    struct mapping_record own_copy = record->mapping;
    const struct mapping_record *mapping = &own_copy;
    struct module_file file = find_file(modules, record, &own_copy);
    AUTO_FREE char *found_path = file.path;
    AUTO_FREE char *path = path_before_deletion(mapping->path);
    uint64_t identity = identity_of(path, mapping, &file);
    struct loaded_module *known = NULL;
    uint32_t index;

    if (!found_path && mapping->build_id.size)
        known = known_module(modules, identity_by_build_id(mapping->build_id), &index);
    if (known && has_file(known) && !is_in_other_image(modules, known, mapping))
        return index;
    while ((known = known_module(modules, identity, &index)) &&
           is_in_other_image(modules, known, mapping))
        identity++;
    if (!known || known->is_released || (found_path && !has_file(known) && !known->is_not_elf)) {
        index = add_mapped_module(modules, record, path, found_path);
        map_put(&modules->by_identity, identity, index + 1);
    } else {
        module_renew_root(modules, known, record->tid);
    }
    return index;
}

uint32_t modules_for_loaded_code(struct modules *modules, uint32_t tid,
                                 const struct loaded_code *code)
{
    AUTO_FREE char *path = path_before_deletion(code->path);
    uint64_t identity = XXH3_64bits_withSeed(code->header, sizeof code->header,
                                             XXH3_64bits(path, strlen(path)) + code->inode);
    uint32_t index;
    struct loaded_module *module = known_module(modules, identity, &index);

    if (module && module->image)
        return index;
    index = modules_add(modules, MODULE_FILE, path);
    map_put(&modules->by_identity, identity, index + 1);
    module = modules->all.items[index];
    module->root = roots_of_thread(&modules->roots, tid);
    module->content_hash = identity;
    module->image = copy_loaded_image(tid, code, path);
    module->was_loaded = true;
    if (module->image)
        module->build_id = module->image->build_id;
    if (module->build_id.size)
        map_put(&modules->by_identity,
                identity_by_build_id(
                    (struct bytes){.data = module->build_id.bytes, .size = module->build_id.size}),
                index + 1);
    return index;
}

bool modules_load_range(struct modules *modules, struct code_range *range)
{
    struct loaded_module *module = module_of(modules, range);
    uint64_t link_start = range->file_offset;

    read_image(modules, module);
    bool is_in_image = module->image && image_link_address(module->image, range->file_offset,
                                                           range->end - range->start, &link_start);
    if (!module->unwind)
        module->unwind = unwind_module_create(module->image);
    range->module = module->unwind;
    range->bias = range->start - link_start;
    return is_in_image;
}

static enum module_names names_known_so_far(const struct loaded_module *module)
{
    if (module->image || module->kind == MODULE_KERNEL || module->kind == MODULE_JIT)
        return NAMES_NOT_SOUGHT;
    if (module->is_not_elf)
        return NAMES_EXPORTS_ONLY;
    return module->has_changed ? NAMES_FILE_CHANGED : NAMES_FILE_MISSING;
}

/* With a build ID, copies of a file that were made at different times are the same. A file's owner
 * decides which of the source files that it names may be read, so each owner has a row. */
static uint64_t row_identity(const struct loaded_module *module, const struct module *row)
{
    uint64_t version = row->build_id ? 0 : row->modified_ns + module->content_hash;
    /* Code that no file on disk holds any more was likely unpacked under a temporary name. */
    bool is_temporary = module->image && !module->status.st_nlink;
    uint64_t path = row->build_id && is_temporary ? 0 : row->path;
    uint64_t facts[] = {row->kind, path,    row->build_id,        row->names,
                        row->size, version, module->status.st_uid};

    return XXH3_64bits(facts, sizeof facts);
}

uint32_t module_row(struct modules *modules, struct loaded_module *module)
{
    struct profile *profile = &modules->output->profile;

    if (module->row)
        return module->row;
    AUTO_FREE char *build_id = build_id_text(&module->build_id);
    struct module row = {
        .kind = module->kind,
        .role = module->role,
        .names = names_known_so_far(module),
        .size = module->image ? image_size(module->image) : (uint64_t)module->status.st_size,
        .modified_ns = modified_time(&module->status),
    };
    row.path = profile_string(profile, module->path);
    row.build_id = profile_string(profile, build_id);
    module->row = map_get_or_put(&modules->row_by_identity, row_identity(module, &row),
                                 profile->modules.count);
    module->shares_row = module->row < profile->modules.count;
    if (!module->shares_row)
        profile_add_module(profile, row);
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
    modules->roots.tid_in_own_root = 0;
    if (all)
        roots_expire(&modules->roots);
}

#include "formats/perf/kernel_files.h"

#include "base/file.h"
#include "base/text.h"
#include "symbols/perf_cache.h"

#include <errno.h>
#include <sys/utsname.h>

/* No boot moves the kernel by a part of a page. */
#define SHIFT_ALIGNMENT (4 * KIB)

/* Where distributions and builds put it: the text before and after the release. */
static const char *const vmlinux_places[][2] = {
    {"/usr/lib/debug/boot/vmlinux-", ""},
    {"/usr/lib/debug/lib/modules/", "/vmlinux"},
    {"/lib/modules/", "/build/vmlinux"},
    {"/boot/vmlinux-", ""},
};

bool is_of_running_release(const struct perf_data *data)
{
    struct utsname system;

    return uname(&system) == 0 && strcmp(system.release, data->release) == 0;
}

/* The landmark is no function, so the usual symbol table leaves it out. Zero if it is not there. */
static uint64_t address_of_symbol(const struct image *image, const char *name)
{
    const struct section *table = image_section(image, ".symtab");
    const struct section *names = image_section(image, ".strtab");
    bool is_wide = image->file.data[EI_CLASS] == ELFCLASS64;

    for (struct cursor symbols = cursor_from(table && names ? table->bytes : (struct bytes){0}, 0);
         symbols.left;) {
        struct cursor symbol =
            cursor_split(&symbols, is_wide ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
        struct cursor text = cursor_from(names->bytes, cursor_u32(&symbol));
        if (strcmp(cursor_text(&text), name) != 0)
            continue;
        cursor_take(&symbol, is_wide ? sizeof(uint32_t) : 0);
        return is_wide ? cursor_u64(&symbol) : cursor_u32(&symbol);
    }
    return 0;
}

static bool try_vmlinux(const struct recorded_kernel *kernel, const char *path,
                        struct vmlinux *found, struct error *error)
{
    AUTO_FREE char *real_path = realpath(path, NULL);

    if (!real_path)
        return fail(error, "%s", strerror(errno));
    AUTO_IMAGE struct image *image = image_open(real_path);
    if (!image)
        return fail(error, "it is not an ELF file, as a compressed vmlinuz is not");
    if (kernel->build_id.size && !build_id_equal(&kernel->build_id, &image->build_id)) {
        AUTO_FREE char *wanted = build_id_text(&kernel->build_id);
        return fail(error, "it is not the recorded kernel, whose build ID is %s", wanted);
    }
    if (!kernel->landmark)
        return fail(error, "the kernel hid from perf where it was loaded; use --kallsyms");
    uint64_t landmark = address_of_symbol(image, kernel->landmark_name);
    if (!landmark)
        return fail(error, "it has no symbol %s", kernel->landmark_name);
    *found = (struct vmlinux){.image = image, .shift = kernel->landmark - landmark};
    image = NULL;
    return true;
}

bool find_vmlinux(const struct recorded_kernel *kernel, struct vmlinux *found, struct error *error)
{
    const struct foreign_file *file = kernel->file;
    const char *roots[] = {file->sysroot, ""};
    CLEANUP(name_list_deinit) name_list paths = {0};
    struct error unneeded;

    if (file->vmlinux)
        return try_vmlinux(kernel, file->vmlinux, found, error) ||
               fail(error, "cannot be named by %s: %s", file->vmlinux, error->message);
    if (!kernel->build_id.size || file->kallsyms)
        return true;
    AUTO_FREE char *build_id = build_id_text(&kernel->build_id);
    vector_push(&paths, perf_cache_path(build_id, "elf"));
    for (size_t root = !file->sysroot; root < COUNT_OF(roots); root++) {
        vector_push(&paths, format_text("%s%s", roots[root], kernel->data->vmlinux));
        for (size_t i = 0; i < COUNT_OF(vmlinux_places); i++)
            vector_push(&paths, format_text("%s%s%s%s", roots[root], vmlinux_places[i][0],
                                            kernel->data->release, vmlinux_places[i][1]));
    }
    vector_each (path, &paths) {
        if (*path && try_vmlinux(kernel, *path, found, &unneeded))
            break;
    }
    return true;
}

/* Finds the shift of the symbols that have been read, or else drops them. */
static bool place_symbols(const struct recorded_kernel *kernel, struct kallsyms *found,
                          struct error *error)
{
    uint64_t landmark =
        kernel_symbol_address(&found->symbols, "", kernel->landmark ? kernel->landmark_name : NULL);

    found->shift = kernel->landmark ? kernel->landmark - landmark : 0;
    if (landmark && found->shift % SHIFT_ALIGNMENT == 0)
        return true;
    kernel_symbols_deinit(&found->symbols);
    if (landmark)
        return fail(error, "it is of another kernel");
    return fail(error, "it has no address for the kernel's start; copy /proc/kallsyms as root");
}

static bool try_kallsyms(const struct recorded_kernel *kernel, const char *path,
                         struct kallsyms *found, struct error *error)
{
    if (!kernel_symbols_read(&found->symbols, path))
        return fail(error, "%s", errno == EINVAL ? "it is not a file" : strerror(errno));
    return place_symbols(kernel, found, error);
}

/* With no build ID, as in a pipe, the same release at the same address must do. */
static bool try_running_kernel(const struct recorded_kernel *kernel, struct kallsyms *found)
{
    struct bytes build_id = {.data = kernel->build_id.bytes, .size = kernel->build_id.size};

    if (!(build_id.size ? kernel_has_build_id(build_id) : is_of_running_release(kernel->data)))
        return false;
    kernel_symbols_read_running(&found->symbols);
    if (place_symbols(kernel, found, &(struct error){0}) && !build_id.size && found->shift)
        kernel_symbols_deinit(&found->symbols);
    return found->symbols.symbols.count;
}

bool find_kallsyms(const struct recorded_kernel *kernel, struct kallsyms *found,
                   struct error *error)
{
    const struct foreign_file *file = kernel->file;
    struct error unneeded;

    if (file->kallsyms)
        return try_kallsyms(kernel, file->kallsyms, found, error) ||
               fail(error, "cannot be named by %s: %s", file->kallsyms, error->message);
    if (!kernel->landmark)
        return true;
    AUTO_FREE char *folder = folder_of(file->path);
    AUTO_FREE char *from_kcore_option = format_text("%s/kcore_dir/kallsyms", folder);
    AUTO_FREE char *build_id = build_id_text(&kernel->build_id);
    AUTO_FREE char *kept_by_perf = perf_cache_path(build_id, "kallsyms");
    bool is_found = (strcmp(base_name(file->path), PERF_FILE_IN_FOLDER) == 0 &&
                     try_kallsyms(kernel, from_kcore_option, found, &unneeded)) ||
                    try_running_kernel(kernel, found);
    if (!is_found && kept_by_perf)
        try_kallsyms(kernel, kept_by_perf, found, &unneeded);
    return true;
}

#include "symbols/locate.h"

#include "base/file.h"
#include "base/order.h"
#include "base/text.h"
#include "base/untrusted.h"
#include "binary/section.h"
#include "symbols/perf_cache.h"

#include <libdeflate.h>
#include <lzma.h>

#define DEBUG_FOLDER "/usr/lib/debug"
#define LARGEST_EMBEDDED_FILE (256 * MIB)
#define SYSROOT 0 /* among the roots */

/* The debug file that is sought, and the folders under which its paths are tried. */
struct wanted {
    const char *roots[3];
    const struct build_id *id;
    uint32_t crc;                 /* decides where there is no build ID */
    const struct image *not_this; /* the file that refers to it, which may have the same ID */
    bool is_package;              /* which has neither ID nor CRC */
};

static struct wanted wanted_under(const struct search *search, const char *root,
                                  const struct build_id *id, const struct image *not_this)
{
    return (struct wanted){
        .roots = {[SYSROOT] = search->sysroot, root, ""}, .id = id, .not_this = not_this};
}

static bool matches(const struct wanted *wanted, const struct image *image)
{
    if (image->status.st_ino == wanted->not_this->status.st_ino &&
        image->status.st_dev == wanted->not_this->status.st_dev)
        return false;
    if (wanted->is_package)
        return image_debug_section(image, "cu_index") != NULL;
    struct supplement_link link;
    if (image_supplement_link(image, &link) && link.is_supplement)
        return wanted->id->size && build_id_equal(wanted->id, &link.checksum);
    if (wanted->id->size)
        return build_id_equal(wanted->id, &image->build_id);
    return libdeflate_crc32(0, image->file.data, image->file.size) == wanted->crc;
}

/* Takes over `path`. */
static struct image *try_path(const struct wanted *wanted, char *path)
{
    struct image *found = NULL;

    for (size_t i = 0; i < COUNT_OF(wanted->roots) && !found; i++) {
        if (!wanted->roots[i])
            continue;
        AUTO_FREE char *full_path = format_text("%s%s", wanted->roots[i], path);
        found = image_open(full_path);
        /* Otherwise a user could supply the debug info of root's own libraries. */
        bool is_strangers = found && i != SYSROOT && is_other_users(found->status.st_uid) &&
                            found->status.st_uid != wanted->not_this->status.st_uid;
        if (found && (is_strangers || !matches(wanted, found)))
            image_cleanup(&found);
    }
    free(path);
    return found;
}

static struct image *try_build_id(const struct wanted *wanted)
{
    AUTO_FREE char *id = build_id_text(wanted->id);

    if (!*id)
        return NULL;
    return try_path(wanted, format_text(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id, id + 2));
}

static struct image *try_download(struct search *search, const struct wanted *wanted)
{
    struct image *found = download_debug_file(&search->downloader, wanted->id);

    if (found && !matches(wanted, found))
        image_cleanup(&found);
    return found;
}

static int folder_length(const char *path)
{
    return (int)(base_name(path) - path);
}

static struct image *try_debug_link(struct wanted *wanted, const struct image *module,
                                    const char *path)
{
    const struct section *link = image_section(module, ".gnu_debuglink");
    int folder = folder_length(path);

    if (!link)
        return NULL;
    struct cursor cursor = cursor_from(link->bytes, 0);
    const char *name = cursor_text(&cursor);
    cursor = cursor_from(link->bytes, (strlen(name) + 4) & ~(size_t)3);
    wanted->crc = cursor_u32(&cursor);

    struct image *found = try_path(wanted, format_text("%.*s%s", folder, path, name));
    if (!found)
        found = try_path(wanted, format_text("%.*s.debug/%s", folder, path, name));
    if (!found)
        found = try_path(wanted, format_text(DEBUG_FOLDER "%.*s%s", folder, path, name));
    return found;
}

struct image *locate_debug_file(struct search *search, const struct image *module, const char *root,
                                const char *path)
{
    struct wanted wanted = wanted_under(search, root, &module->build_id, module);
    struct image *found = try_build_id(&wanted);

    if (!found)
        found = try_debug_link(&wanted, module, path);
    return found || *path != '/' ? found : try_download(search, &wanted);
}

struct image *locate_shared_dwarf(struct search *search, const struct image *debug,
                                  const char *root, bool *is_needed)
{
    const struct section *gnu_link = image_section(debug, ".gnu_debugaltlink");
    struct supplement_link link = {0};

    *is_needed = gnu_link || image_supplement_link(debug, &link);
    if (gnu_link) {
        struct cursor cursor = cursor_from(gnu_link->bytes, 0);
        link.path = cursor_text(&cursor);
        build_id_set(&link.checksum, cursor.at, cursor.left);
    }
    if (!link.checksum.size)
        return NULL;

    /* A relative name starts from the debug file itself, not from a build-ID link to it. */
    AUTO_FREE char *real_path = realpath(debug->path, NULL);
    const char *from = real_path ? real_path : debug->path;
    struct wanted wanted = wanted_under(search, root, &link.checksum, debug);
    struct image *found =
        try_path(&wanted, format_text("%.*s%s", *link.path == '/' ? 0 : folder_length(from), from,
                                      link.path));
    if (!found)
        found = try_build_id(&wanted);
    return found ? found : try_download(search, &wanted);
}

struct image *locate_dwarf_package(struct search *search, const struct image *debug,
                                   const char *root, const char *path)
{
    struct wanted wanted = wanted_under(search, root, NULL, debug);

    wanted.is_package = true;
    struct image *found = try_path(&wanted, format_text("%s.dwp", path));
    if (!found && strcmp(path, debug->path) != 0)
        found = try_path(&wanted, format_text("%s.dwp", debug->path));
    return found;
}

static bool is_module(const struct image *image, const struct module_identity *identity)
{
    AUTO_FREE char *id = build_id_text(&image->build_id);

    if (strcmp(id, identity->build_id) != 0)
        return false;
    return *id || (image_size(image) == identity->size &&
                   modified_time(&image->status) == identity->modified);
}

/* The size that a profile remembers counts from the image's start, which may be inside the file. */
static struct image *open_module(const char *path, const struct module_identity *identity)
{
    struct stat status;
    AUTO_CLOSE int descriptor = open_untrusted(path, 0, &status);

    if (descriptor < 0)
        return NULL;
    uint64_t start_offset = saturating_sub((uint64_t)status.st_size, identity->size);
    if (!starts_with_elf_header(descriptor, start_offset))
        start_offset = 0;
    return image_at(descriptor, path, &status, start_offset);
}

struct image *locate_module(struct search *search, const struct module_identity *identity,
                            bool *has_changed)
{
    const char *roots[] = {search->sysroot, ""};

    *has_changed = false;
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        if (!roots[i])
            continue;
        AUTO_FREE char *path = format_text("%s%s", roots[i], identity->path);
        struct image *image =
            strcmp(path, "[vdso]") == 0 ? image_of_vdso() : open_module(path, identity);
        if (image && is_module(image, identity))
            return image;
        *has_changed |= image != NULL;
        image_destroy(image);
    }
    AUTO_FREE char *kept_by_perf = perf_cache_path(identity->build_id, "elf");
    struct image *copy = kept_by_perf ? open_module(kept_by_perf, identity) : NULL;
    if (copy && !is_module(copy, identity))
        image_cleanup(&copy);
    return copy;
}

struct image *unpack_embedded_symbols(const struct image *module)
{
    const struct section *section = image_section(module, ".gnu_debugdata");

    for (size_t room = section ? section->bytes.size * 8 : SIZE_MAX; room <= LARGEST_EMBEDDED_FILE;
         room *= 4) {
        uint64_t memory_limit = LARGEST_EMBEDDED_FILE;
        size_t consumed = 0;
        size_t size = 0;
        uint8_t *file = reallocate(NULL, room, 1);
        lzma_ret result =
            lzma_stream_buffer_decode(&memory_limit, 0, NULL, section->bytes.data, &consumed,
                                      section->bytes.size, file, &size, room);
        if (result == LZMA_OK)
            return image_adopt(file, size, module->path);
        free(file);
        if (result != LZMA_BUF_ERROR)
            break;
    }
    return NULL;
}

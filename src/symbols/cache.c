#include "symbols/cache.h"

#include "base/file.h"
#include "base/order.h"
#include "base/text.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#define SIZE_CAP (512 * MIB)
#define BATCH_SIZE (256 * KIB)
/* Raise this when the layout or meaning of any entry changes. */
#define SUFFIX ".names2"

struct entry_header {
    uint64_t key;
    uint64_t size;
    uint64_t checksum;
};

static char *cache_folder(void)
{
    const char *base = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");

    if (base && *base == '/')
        return format_text("%s/sonde", base);
    return home && *home == '/' ? format_text("%s/.cache/sonde", home) : NULL;
}

/* Entries are trusted once their checksum matches, so the file must be the user's own. */
static int open_own(const char *path, int flags, struct stat *status)
{
    int descriptor = open(path, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);

    if (descriptor >= 0 && (fstat(descriptor, status) != 0 || !S_ISREG(status->st_mode) ||
                            status->st_uid != geteuid()))
        close_descriptor(&descriptor);
    return descriptor;
}

void cache_init(struct cache *cache, const char *identity)
{
    AUTO_FREE char *folder = cache_folder();
    struct entry_header header;
    struct stat status;

    *cache = (struct cache){0};
    if (!folder)
        return;
    cache->path = format_text("%s/%s" SUFFIX, folder, identity);
    AUTO_CLOSE int descriptor = open_own(cache->path, O_RDONLY, &status);
    if (descriptor < 0)
        return;
    futimens(descriptor, NULL);
    for (uint64_t at = 0; at < (uint64_t)status.st_size; at += header.size) {
        bool has_header = pread(descriptor, &header, sizeof header, (off_t)at) == sizeof header;
        at += sizeof header;
        if (!has_header || at > (uint64_t)status.st_size || header.size > status.st_size - at) {
            unlink(cache->path); /* whatever came after could never be found */
            break;
        }
        size_t index = vector_push(
            &cache->entries,
            {.key = header.key, .size = header.size, .checksum = header.checksum, .offset = at});
        map_put(&cache->by_key, header.key, index + 1);
    }
}

bool cache_get(struct cache *cache, uint64_t key, byte_vector *value)
{
    uint32_t found = map_get(&cache->by_key, key);
    struct stat status;

    if (!found)
        return false;
    const struct cache_entry *entry = &cache->entries.items[found - 1];
    AUTO_CLOSE int descriptor = open_own(cache->path, O_RDONLY, &status);
    vector_reserve(value, entry->size);
    if (descriptor < 0 ||
        pread(descriptor, value->items, entry->size, (off_t)entry->offset) !=
            (ssize_t)entry->size ||
        XXH3_64bits_withSeed(value->items, entry->size, key) != entry->checksum)
        return false;
    value->count = entry->size;
    return true;
}

/* One write keeps a batch in one piece among those of other processes. */
bool cache_flush(struct cache *cache)
{
    AUTO_FREE char *folder = cache_folder();
    size_t size = cache->unwritten.count;
    struct error unneeded;
    struct stat status;

    cache->unwritten.count = 0;
    if (!size || !folder || (!cache->has_grown && !make_folders(folder, 0700, &unneeded)))
        return false;
    cache->has_grown = true;
    AUTO_CLOSE int descriptor = open_own(cache->path, O_WRONLY | O_APPEND | O_CREAT, &status);
    if (descriptor < 0 || (size_t)status.st_size + size > SIZE_CAP / 2)
        return false;
    if (write(descriptor, cache->unwritten.items, size) == (ssize_t)size)
        return lseek(descriptor, 0, SEEK_CUR) == (off_t)size;
    unlink(cache->path);
    return false;
}

void cache_put(struct cache *cache, uint64_t key, const byte_vector *value)
{
    if (!cache->path)
        return;
    if (cache->unwritten.count >= BATCH_SIZE)
        cache_flush(cache);
    struct entry_header header = {.key = key,
                                  .size = value->count,
                                  .checksum =
                                      XXH3_64bits_withSeed(value->items, value->count, key)};
    /* If memory runs out, it does so before half of an entry is in the batch. */
    vector_reserve(&cache->unwritten, cache->unwritten.count + sizeof header + value->count);
    vector_append(&cache->unwritten, &header, sizeof header);
    vector_append(&cache->unwritten, value->items, value->count);
}

struct cached_file {
    uint64_t used_ns; /* the key by which they are sorted */
    size_t size;
    char *name;
};

static void trim(void)
{
    AUTO_FREE char *path = cache_folder();
    AUTO_CLOSEDIR DIR *folder = path ? opendir(path) : NULL;
    AUTO_VECTOR VECTOR(struct cached_file) files = {0};
    size_t total = 0;
    struct stat status;

    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (strstr(entry->d_name, ".names") &&
            fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
            vector_push(&files, {.used_ns = modified_time(&status),
                                 .size = status.st_size,
                                 .name = copy_text(entry->d_name)});
            total += (size_t)status.st_size;
        }
    }
    vector_sort_by_key(&files);
    vector_each (file, &files) {
        if (total > SIZE_CAP && unlinkat(dirfd(folder), file->name, 0) == 0)
            total -= file->size;
        free(file->name);
    }
}

void cache_deinit(struct cache *cache)
{
    cache_flush(cache);
    if (cache->has_grown)
        trim();
    free(cache->path);
    vector_deinit(&cache->unwritten);
    vector_deinit(&cache->entries);
    map_deinit(&cache->by_key);
}

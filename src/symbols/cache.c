#include "symbols/cache.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/file_lock.h"
#include "base/order.h"
#include "base/text.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#define SIZE_CAP (512 * MIB)
#define BATCH_SIZE (256 * KIB)
/* A new time makes every node of a shared file system read the file again. */
#define TOUCH_INTERVAL_NS (3600 * SECOND)
/* For the lock, a millisecond apart. Others count on the process that began a file to fill it. */
#define USUAL_TRIES 5
#define BEGINNERS_TRIES 2000
/* Raise this when the layout or meaning of any entry changes. */
#define SUFFIX ".names3"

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

/* False at the end of the file, and at an entry that is not all there: its writer is at work, or
 * was killed. */
static bool read_header(int descriptor, uint64_t at, const struct stat *status,
                        struct entry_header *header)
{
    uint64_t size = (uint64_t)status->st_size;

    return at + sizeof *header <= size &&
           pread(descriptor, header, sizeof *header, (off_t)at) == sizeof *header &&
           header->checksum && header->size <= size - at - sizeof *header;
}

static bool is_indexed_file(const struct cache *cache, const struct stat *status)
{
    return !cache->indexed_end ||
           (status->st_ino == cache->inode && (uint64_t)status->st_size >= cache->indexed_end);
}

static void index_new_entries(struct cache *cache)
{
    struct stat status = {0};
    struct entry_header header;
    AUTO_CLOSE int descriptor = open_own(cache->path, O_RDONLY, &status);

    if (descriptor < 0 || !is_indexed_file(cache, &status)) {
        map_deinit(&cache->by_key);
        cache->entries.count = 0;
        cache->indexed_end = 0;
    }
    if (descriptor < 0)
        return;
    if (modified_time(&status) + TOUCH_INTERVAL_NS < read_clock(CLOCK_REALTIME))
        futimens(descriptor, NULL);
    cache->inode = status.st_ino;
    while (read_header(descriptor, cache->indexed_end, &status, &header)) {
        uint64_t offset = cache->indexed_end + sizeof header;
        size_t index = vector_push(&cache->entries, {.key = header.key,
                                                     .size = header.size,
                                                     .checksum = header.checksum,
                                                     .offset = offset});
        map_put(&cache->by_key, header.key, index + 1);
        cache->indexed_end = offset + header.size;
    }
}

void cache_init(struct cache *cache, const char *identity)
{
    AUTO_FREE char *folder = cache_folder();

    *cache = (struct cache){0};
    if (!folder)
        return;
    cache->path = format_text("%s/%s" SUFFIX, folder, identity);
    index_new_entries(cache);
}

static struct cache_entry *find_entry(const struct cache *cache, uint64_t key)
{
    uint32_t found = map_get(&cache->by_key, key);

    return found ? &cache->entries.items[found - 1] : NULL;
}

bool cache_get(struct cache *cache, uint64_t key, byte_vector *value)
{
    struct cache_entry *entry = find_entry(cache, key);
    struct stat status;

    if (!entry)
        return false;
    vector_reserve(value, entry->size);
    AUTO_CLOSE int descriptor = open_own(cache->path, O_RDONLY, &status);
    if (descriptor < 0)
        return false;
    entry->is_damaged = pread(descriptor, value->items, entry->size, (off_t)entry->offset) !=
                            (ssize_t)entry->size ||
                        XXH3_64bits_withSeed(value->items, entry->size, key) != entry->checksum;
    if (entry->is_damaged)
        return false;
    value->count = entry->size;
    return true;
}

/* The ranks of a job all work out the same entries at the same time. */
static void drop_what_others_wrote(struct cache *cache)
{
    byte_vector *batch = &cache->unwritten;
    struct entry_header header;
    size_t kept = 0;

    index_new_entries(cache);
    for (size_t at = 0; at < batch->count; at += sizeof header + header.size) {
        memcpy(&header, batch->items + at, sizeof header);
        const struct cache_entry *entry = find_entry(cache, header.key);
        if (entry && entry->checksum == header.checksum && !entry->is_damaged)
            continue;
        memmove(batch->items + kept, batch->items + at, sizeof header + header.size);
        kept += sizeof header + header.size;
    }
    batch->count = kept;
}

/* False if another writer is in the way, or has been since the file was indexed. The lock gives the
 * order, since NFS has no atomic append. Where there are no locks, writers that collide spoil
 * entries, which the checksums then show. */
static bool try_to_append(struct cache *cache)
{
    const byte_vector *batch = &cache->unwritten;
    off_t end = (off_t)cache->indexed_end;
    struct stat status;
    AUTO_CLOSE int descriptor = open_own(cache->path, O_RDWR | O_CREAT, &status);

    if (descriptor < 0 || end + batch->count > SIZE_CAP / 2)
        return true;
    if (!try_to_lock(descriptor) || fstat(descriptor, &status) != 0 ||
        !is_indexed_file(cache, &status) ||
        read_header(descriptor, end, &status, &(struct entry_header){0}))
        return false;
    if (status.st_size > end && ftruncate(descriptor, end) != 0)
        return true;
    cache->has_grown = true;
    if (pwrite(descriptor, batch->items, batch->count, end) == (ssize_t)batch->count)
        cache->has_begun_file |= end == 0;
    return true;
}

bool cache_flush(struct cache *cache)
{
    AUTO_FREE char *folder = cache->unwritten.count ? cache_folder() : NULL;
    bool can_write = folder && (cache->has_grown || make_folders(folder, 0700, &(struct error){0}));
    int tries = cache->has_begun_file ? BEGINNERS_TRIES : USUAL_TRIES;

    while (can_write && tries--) {
        drop_what_others_wrote(cache);
        if (!cache->unwritten.count || try_to_append(cache))
            break;
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    }
    cache->unwritten.count = 0;
    return cache->has_begun_file;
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

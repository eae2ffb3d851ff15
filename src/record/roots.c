#include "record/roots.h"

#include "base/descriptors.h"
#include "base/file.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>
#include <xxhash.h>

/* Zero if the thread has gone. */
static uint64_t identity_of(uint32_t tid)
{
    AUTO_FREE char *folder_link = format_text("/proc/%u/root", tid);
    AUTO_FREE char *namespace_link = format_text("/proc/%u/ns/mnt", tid);
    struct stat folder;
    struct stat mount_namespace;
    char place[PATH_MAX]; /* tells a bind mount from the folder itself */
    ssize_t length = readlink(folder_link, place, sizeof place);

    if (length < 0 || stat(folder_link, &folder) != 0 ||
        stat(namespace_link, &mount_namespace) != 0)
        return 0;
    uint64_t facts[] = {folder.st_dev, folder.st_ino, mount_namespace.st_ino,
                        XXH3_64bits(place, (size_t)length)};
    return XXH3_64bits(facts, sizeof facts);
}

static void close_root(struct root *root)
{
    close_descriptor(&root->folder);
    close_descriptor(&root->mount_namespace);
    snprintf(root->path, sizeof root->path, "/proc/%u/root", root->tid);
}

static void open_root(struct root *root)
{
    AUTO_FREE char *folder_link = format_text("/proc/%u/root", root->tid);
    AUTO_FREE char *namespace_link = format_text("/proc/%u/ns/mnt", root->tid);

    root->folder = open(folder_link, O_PATH | O_CLOEXEC);
    root->mount_namespace = open(namespace_link, O_RDONLY | O_CLOEXEC);
    snprintf(root->path, sizeof root->path, "/proc/self/fd/%d", root->folder);
    if (!may_hold_descriptor(root->mount_namespace))
        close_root(root);
}

static struct root *find_or_add(struct roots *roots, uint64_t identity)
{
    vector_each (root, &roots->all) {
        if ((*root)->identity == identity)
            return *root;
    }
    struct root *root = allocate(1, sizeof *root);
    *root = (struct root){.identity = identity, .folder = -1, .mount_namespace = -1};
    vector_push(&roots->all, root);
    return root;
}

struct root *roots_of_thread(struct roots *roots, uint32_t tid)
{
    /* A program's libraries come in a rush, and one answer serves for all. */
    if (tid == roots->tid_in_own_root)
        return NULL;
    uint64_t identity = identity_of(tid);
    if (!roots->own_identity)
        roots->own_identity = identity_of((uint32_t)getpid());
    if (!identity || identity == roots->own_identity) {
        roots->tid_in_own_root = tid;
        return NULL;
    }
    struct root *root = find_or_add(roots, identity);
    root->tid = tid;
    root->seemed_unused = false;
    if (root->folder < 0 && !root->users)
        open_root(root);
    return root;
}

void roots_expire(struct roots *roots)
{
    vector_each (entry, &roots->all) {
        struct root *root = *entry;
        if (root->folder < 0)
            continue;
        bool is_unused = !root->users && identity_of(root->tid) != root->identity;
        if (is_unused && root->seemed_unused)
            close_root(root);
        root->seemed_unused = is_unused;
    }
}

void roots_deinit(struct roots *roots)
{
    vector_each (root, &roots->all) {
        close_root(*root);
        free(*root);
    }
    vector_deinit(&roots->all);
}

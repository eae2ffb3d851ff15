#include "sources/preload/senders.h"

#include "base/text.h"
#include "target/procfs.h"

#include <unistd.h>

/* A recorder that starts its command adopts the orphans. */
static bool is_descendant(const struct preload_senders *senders, pid_t pid)
{
    while (pid > 0 && pid != senders->root && !map_get(&senders->members, (uint64_t)pid)) {
        pid = procfs_parent(pid);
        if (pid == getpid())
            return true;
    }
    return pid > 0;
}

bool preload_senders_has_channel(const struct preload_senders *senders, pid_t pid, pid_t tid)
{
    AUTO_VECTOR char_vector maps = {0};
    struct maps_line line;

    if (pid == getpid() || !procfs_read(tid, "maps", &maps))
        return false;
    for (char *rest = maps.items; procfs_next_mapping(&rest, &line);) {
        if (line.inode == senders->channel_inode && starts_with(line.path, "/memfd:"))
            return true;
    }
    return false;
}

static enum sender ask_kernel(struct preload_senders *senders, pid_t pid, pid_t tid)
{
    if (pid <= 0 || tid <= 0)
        return SENDER_STRANGER;
    bool thread_is_there = thread_exists(pid, tid);
    if (!thread_is_there && task_exists(tid))
        return SENDER_STRANGER;
    /* A detached recorder adopts no orphans. */
    if (!is_descendant(senders, pid) &&
        !preload_senders_has_channel(senders, pid, thread_is_there ? tid : pid))
        return procfs_status_number(pid, "Pid") > 0 ? SENDER_STRANGER : SENDER_GONE;
    map_put(&senders->members, (uint64_t)pid, true);
    return thread_is_there ? SENDER_MEMBER : SENDER_GONE;
}

enum sender preload_senders_check(struct preload_senders *senders, pid_t pid, pid_t tid)
{
    uint64_t key = pair_key((uint32_t)pid, (uint32_t)tid);

    if (map_get(&senders->member_threads, key))
        return SENDER_MEMBER;
    if (map_get(&senders->gone_threads, key))
        return SENDER_GONE;
    enum sender sender = ask_kernel(senders, pid, tid);
    if (sender != SENDER_STRANGER)
        map_put(sender == SENDER_MEMBER ? &senders->member_threads : &senders->gone_threads, key,
                true);
    return sender;
}

void preload_senders_end_round(struct preload_senders *senders)
{
    map_deinit(&senders->gone_threads);
}

void preload_senders_expire(struct preload_senders *senders)
{
    struct map old = senders->members;

    senders->members = (struct map){0};
    map_deinit(&senders->member_threads);
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.entries[i].value && task_exists((pid_t)old.entries[i].key))
            map_put(&senders->members, old.entries[i].key, true);
    }
    map_deinit(&old);
}

void preload_senders_deinit(struct preload_senders *senders)
{
    map_deinit(&senders->members);
    map_deinit(&senders->member_threads);
    map_deinit(&senders->gone_threads);
}

#include "sources/preload/senders.h"

#include "base/text.h"
#include "target/procfs.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

static bool exists(pid_t task)
{
    return kill(task, 0) == 0 || errno != ESRCH;
}

/* A recorder that starts its command adopts the orphans. */
static bool is_descendant(const struct preload_senders *senders, pid_t pid)
{
    while (pid > 0 && pid != senders->root && !map_get(&senders->members, (uint64_t)pid)) {
        pid = (pid_t)procfs_status_number(pid, "PPid");
        if (pid == getpid())
            return true;
    }
    return pid > 0;
}

/* A detached one does not. */
static bool shares_channel(const struct preload_senders *senders, pid_t pid, pid_t tid)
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

enum sender preload_senders_check(struct preload_senders *senders, pid_t pid, pid_t tid)
{
    if (pid <= 0 || tid <= 0)
        return SENDER_STRANGER;
    bool thread_is_there = tgkill(pid, tid, 0) == 0 || errno != ESRCH;
    if (!thread_is_there && exists(tid))
        return SENDER_STRANGER;
    if (!is_descendant(senders, pid) && !shares_channel(senders, pid, thread_is_there ? tid : pid))
        return procfs_status_number(pid, "Pid") > 0 ? SENDER_STRANGER : SENDER_GONE;
    map_put(&senders->members, (uint64_t)pid, true);
    return thread_is_there ? SENDER_MEMBER : SENDER_GONE;
}

void preload_senders_expire(struct preload_senders *senders)
{
    struct map old = senders->members;

    senders->members = (struct map){0};
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.entries[i].value && exists((pid_t)old.entries[i].key))
            map_put(&senders->members, old.entries[i].key, true);
    }
    map_deinit(&old);
}

void preload_senders_deinit(struct preload_senders *senders)
{
    map_deinit(&senders->members);
}

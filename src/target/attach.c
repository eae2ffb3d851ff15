#include "target/attach.h"

#include "base/console.h"
#include "base/file.h"
#include "base/map.h"
#include "target/machine.h"
#include "target/procfs.h"

#include <errno.h>
#include <unistd.h>

/* Tasks that are made without pause are never seen all at once; the newest ones inherit. */
#define MAX_SCANS 8
#define NO_ID UINT32_MAX

struct attachment {
    subject_opener *open_subject;
    void *context;
    struct map seen_threads;
    struct map sleep_counts; /* by thread, from before its process was first scanned */
    /* For each process that has been met: the task ID after which new tasks inherit its events, or
     * NO_ID if it has none. Processes that inherited theirs are never entered. */
    struct map newest_id_by_pid;
};

static void attachment_deinit(struct attachment *attachment)
{
    map_deinit(&attachment->seen_threads);
    map_deinit(&attachment->sleep_counts);
    map_deinit(&attachment->newest_id_by_pid);
}

/* IDs are given in rising order, and wrap round. */
static bool is_newer(uint32_t id, uint32_t than)
{
    uint32_t newest = procfs_newest_id();

    if (than == NO_ID || !newest)
        return false;
    return than <= newest ? than < id && id <= newest : than < id || id <= newest;
}

static void note_sleepers(struct attachment *attachment, pid_t pid)
{
    AUTO_VECTOR id_vector tids = {0};

    procfs_threads(pid, &tids);
    vector_each (tid, &tids) {
        uint32_t count = procfs_sleep_count((pid_t)*tid);
        if (count)
            map_put(&attachment->sleep_counts, *tid, count);
    }
}

/* Nothing says which thread made a task, but one that has slept all along has made none. */
static bool open_thread(struct attachment *attachment, struct subject subject, uint32_t *newest_id,
                        struct error *error)
{
    uint32_t sleep_count = map_get(&attachment->sleep_counts, subject.handle);

    if (!attachment->open_subject(attachment->context, subject, error))
        return false;
    uint32_t newest_now = procfs_newest_id();
    if (*newest_id == NO_ID || !sleep_count || sleep_count != procfs_sleep_count(subject.handle))
        *newest_id = newest_now ? newest_now : NO_ID;
    return true;
}

/* `*newest_id` is as for newest_id_by_pid; it is NO_ID before the first scan. The threads that were
 * awake go first, so that few tasks are born while it is unclear whether they inherit. */
static bool open_new_threads(struct attachment *attachment, pid_t pid, const id_vector *tids,
                             uint32_t *newest_id, struct error *error)
{
    uint32_t newest_before = *newest_id;

    for (int pass = 0; pass < 2; pass++) {
        vector_each (tid, tids) {
            bool waits_its_turn = pass == 0 && map_get(&attachment->sleep_counts, *tid);
            if (waits_its_turn || map_get(&attachment->seen_threads, *tid))
                continue;
            map_put(&attachment->seen_threads, *tid, true);
            struct subject subject = {.pid = pid, .handle = (pid_t)*tid};
            if (!is_newer(*tid, newest_before) &&
                !open_thread(attachment, subject, newest_id, error))
                return false;
        }
    }
    return true;
}

static bool open_process(struct attachment *attachment, pid_t pid, struct error *error)
{
    uint32_t newest_id = NO_ID;
    size_t seen_before = SIZE_MAX;

    note_sleepers(attachment, pid);
    for (int scan = 0; scan < MAX_SCANS && attachment->seen_threads.count != seen_before; scan++) {
        AUTO_VECTOR id_vector tids = {0};
        procfs_threads(pid, &tids);
        seen_before = attachment->seen_threads.count;
        if (!open_new_threads(attachment, pid, &tids, &newest_id, error))
            return false;
    }
    map_put(&attachment->newest_id_by_pid, pid, newest_id);
    return true;
}

static bool is_forbidden(pid_t pid)
{
    struct perf_event_attr attribute = {.size = sizeof attribute,
                                        .type = PERF_TYPE_SOFTWARE,
                                        .config = PERF_COUNT_SW_DUMMY,
                                        .disabled = true,
                                        .exclude_kernel = true,
                                        .exclude_hv = true};
    AUTO_CLOSE int trial = perf_open(&attribute, pid, -1, -1, 0);

    return trial < 0 && (errno == EACCES || errno == EPERM);
}

static void leave_out(struct attachment *attachment, pid_t pid)
{
    AUTO_VECTOR char_vector name = {0};

    say("process %d (%s) is left out, since this user may not measure it", pid,
        procfs_name(pid, &name) ? name.items : "ended");
    map_put(&attachment->newest_id_by_pid, pid, NO_ID);
}

struct family_link {
    pid_t pid;
    pid_t parent;
};

typedef VECTOR(struct family_link) family_links;

/* Sonde is left out, with what it starts: it may be a child of the shell that it attaches to. */
static void list_other_processes(family_links *links)
{
    AUTO_VECTOR id_vector pids = {0};

    procfs_processes(&pids);
    vector_each (pid, &pids) {
        if ((pid_t)*pid != getpid())
            vector_push(links, {.pid = (pid_t)*pid, .parent = procfs_parent((pid_t)*pid)});
    }
}

static bool open_children(struct attachment *attachment, const family_links *links,
                          struct error *error)
{
    vector_each (link, links) {
        uint32_t newest_id = map_get(&attachment->newest_id_by_pid, link->parent);
        if (!newest_id || map_get(&attachment->newest_id_by_pid, link->pid) ||
            is_newer(link->pid, newest_id))
            continue;
        if (is_forbidden(link->pid))
            leave_out(attachment, link->pid);
        else if (!open_process(attachment, link->pid, error))
            return false;
    }
    return true;
}

static bool open_descendants(struct attachment *attachment, struct error *error)
{
    const struct map *met = &attachment->newest_id_by_pid;
    size_t met_before_scan = SIZE_MAX;

    for (int scan = 0; scan < MAX_SCANS && met->count != met_before_scan; scan++) {
        AUTO_VECTOR family_links links = {0};
        met_before_scan = met->count;
        list_other_processes(&links);
        /* A child is listed before its parent if IDs wrapped round between them. */
        for (size_t met_before_pass = SIZE_MAX; met->count != met_before_pass;) {
            met_before_pass = met->count;
            if (!open_children(attachment, &links, error))
                return false;
        }
    }
    return true;
}

bool attach_to_processes(const struct target *target, subject_opener *open_subject, void *context,
                         struct error *error)
{
    CLEANUP(attachment_deinit)
    struct attachment attachment = {.open_subject = open_subject, .context = context};

    vector_each (pid, &target->pids) {
        AUTO_VECTOR id_vector tids = {0};
        if (!procfs_threads((pid_t)*pid, &tids))
            return fail(error, "there is no process %u", *pid);
        if (!open_process(&attachment, (pid_t)*pid, error))
            return false;
    }
    return target->without_children || open_descendants(&attachment, error);
}

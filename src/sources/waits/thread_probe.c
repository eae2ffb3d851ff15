#include "sources/waits/thread_probe.h"

#include "base/descriptors.h"
#include "base/file.h"
#include "base/order.h"
#include "target/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#define LARGEST_STACK (16 * MIB)
#define LARGEST_UNGUARDED_STACK (64 * KIB)

void thread_probe_deinit(struct thread_probe *probe)
{
    vector_deinit(&probe->regions);
}

void probe_close_files(struct thread_probe *probe, struct probed_thread *thread)
{
    for (size_t i = 0; i < THREAD_FILE_COUNT; i++)
        close_descriptor(&thread->files[i]);
    if (thread->keeps_files)
        probe->spare_keepers++;
    thread->keeps_files = false;
}

void probe_end_poll(struct thread_probe *probe, struct probed_thread *thread)
{
    if (!thread->keeps_files && probe->spare_keepers &&
        may_hold_descriptor(thread->files[FILE_SCHEDSTAT])) {
        probe->spare_keepers--;
        thread->keeps_files = true;
    }
    if (!thread->keeps_files)
        probe_close_files(probe, thread);
}

static bool read_thread_file(struct probed_thread *thread, enum thread_file which, char *text,
                             size_t size)
{
    static const char *const names[] = {[FILE_SCHEDSTAT] = "schedstat", [FILE_SYSCALL] = "syscall"};
    int *file = &thread->files[which];

    if (*file < 0) {
        snprintf(text, size, "/proc/%u/task/%u/%s", thread->pid, thread->tid, names[which]);
        *file = open(text, O_RDONLY | O_CLOEXEC);
    }
    ssize_t length = *file < 0 ? -1 : pread(*file, text, size - 1, 0);
    text[MAX(length, 0)] = '\0';
    return length > 0;
}

bool probe_counts(struct probed_thread *thread, struct scheduler_counts *counts)
{
    char text[96];
    char *rest = text;

    if (!read_thread_file(thread, FILE_SCHEDSTAT, text, sizeof text))
        return false;
    counts->cpu_ns = strtoull(rest, &rest, 10);
    counts->runnable_ns = strtoull(rest, &rest, 10);
    counts->arrivals = strtoull(rest, &rest, 10);
    return true;
}

bool probe_system_call(struct thread_probe *probe, struct probed_thread *thread,
                       struct system_call *call)
{
    char text[256];

    if (!read_thread_file(thread, FILE_SYSCALL, text, sizeof text))
        probe->was_denied |= errno == EPERM || errno == EACCES;
    return parse_system_call(text, call);
}

static void read_regions(struct thread_probe *probe, const struct probed_thread *thread)
{
    AUTO_VECTOR char_vector maps = {0};
    struct maps_line line;
    uint64_t guard_end = 0;

    probe->regions.count = 0;
    probe->regions_pid = thread->pid;
    if (!procfs_read((pid_t)thread->tid, "maps", &maps))
        return;
    for (char *rest = maps.items; procfs_next_mapping(&rest, &line);) {
        bool is_guarded = guard_end == line.start || strcmp(line.path, "[stack]") == 0;
        vector_push(&probe->regions,
                    {.start = line.start, .end = line.end, .is_guarded = is_guarded});
        guard_end = line.is_readable ? 0 : line.end;
    }
}

static struct memory_region find_stack(struct thread_probe *probe,
                                       const struct probed_thread *thread, uint64_t sp)
{
    if (probe->regions_pid != thread->pid)
        read_regions(probe, thread);
    const struct memory_region *region = vector_floor(&probe->regions, sp);
    return region && sp < region->end ? *region : (struct memory_region){.start = sp, .end = sp};
}

void probe_stack(struct thread_probe *probe, struct probed_thread *thread, uint64_t sp,
                 byte_vector *bytes)
{
    if (sp < thread->stack.start || sp >= thread->stack.end)
        thread->stack = find_stack(probe, thread, sp);
    /* A mapping with no guard below it is a heap that stacks are cut from, or several stacks. */
    size_t size = MIN(thread->stack.end - sp,
                      thread->stack.is_guarded ? LARGEST_STACK : LARGEST_UNGUARDED_STACK);
    vector_reserve(bytes, bytes->count + size);
    if (size)
        bytes->count += process_read((pid_t)thread->tid, sp, bytes->items + bytes->count, size);
}

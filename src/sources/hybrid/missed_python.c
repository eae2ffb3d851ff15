#include "sources/hybrid/missed_python.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#include <fnmatch.h>

/* Perf has the first few samples of any thread. */
#define NOTABLE_US 100000

enum python_state {
    PYTHON_NOT_ENTERED = 1,
    PYTHON_ENTERED,
};

void missed_python_deinit(struct missed_python *missed)
{
    map_deinit(&missed->processes);
    map_deinit(&missed->sampled_us);
}

void missed_python_hear_from(struct missed_python *missed, uint32_t pid)
{
    if (map_get(&missed->processes, pid))
        map_put(&missed->processes, pid, PYTHON_ENTERED);
}

static bool is_interpreter(const char *path)
{
    return fnmatch("?(lib)python[23].[0-9]*", base_name(path), FNM_EXTMATCH) == 0;
}

static void count_sample(struct missed_python *missed, const struct record *record,
                         const struct sink *sink)
{
    enum python_state state = map_get(&missed->processes, record->pid);
    uint64_t sum_us =
        map_get(&missed->sampled_us, record->tid) + record->sample->weight / MICROSECOND + 1;

    if (!state || record->sample->in_kernel)
        return;
    if (sum_us < NOTABLE_US) {
        map_put(&missed->sampled_us, record->tid, (uint32_t)sum_us);
        return;
    }
    AUTO_FREE char *text = format_text(
        "process %u is a Python that %s", record->pid,
        state == PYTHON_ENTERED
            ? "could not sample itself, as when it handles SIGURG. Try --engine preload"
            : "Sonde's hook did not reach, as when a shell gives it -I or a new PYTHONPATH. Try "
              "--engine hybrid");
    missed->was_told = true;
    deliver(sink, &(struct record){.kind = RECORD_PYTHON_REFUSAL,
                                   .time_ns = record->time_ns,
                                   .python_refusal = text});
}

static void inherit_state(struct missed_python *missed, uint32_t pid, uint32_t parent_pid)
{
    enum python_state state = map_get(&missed->processes, parent_pid);

    if (state)
        map_put(&missed->processes, pid, state);
    else
        map_remove(&missed->processes, pid);
}

void missed_python_observe(struct missed_python *missed, const struct record *record,
                           const struct sink *sink)
{
    if (record->kind == RECORD_MAPPING && is_interpreter(record->mapping.path))
        map_get_or_put(&missed->processes, record->pid, PYTHON_NOT_ENTERED);
    else if (record->kind == RECORD_BIRTH)
        inherit_state(missed, record->pid, record->parent.pid);
    else if (record->kind == RECORD_EXEC)
        map_remove(&missed->processes, record->pid);
    else if (record->kind == RECORD_SAMPLE && !missed->was_told)
        count_sample(missed, record, sink);
    if (record->kind == RECORD_EXEC || record->kind == RECORD_EXIT)
        map_remove(&missed->sampled_us, record->tid);
}

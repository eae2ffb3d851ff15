#include "runtimes/python_watch.h"

#include "base/clock.h"
#include "base/text.h"
#include "runtimes/python_reader.h"
#include "target/procfs.h"

#include <sys/param.h>
#include <sys/syscall.h>

/* A reading from later than this says too little about a sample's moment. */
#define LATEST_READING (500 * MICROSECOND)
/* The evaluator's own pointer is past the instruction, by its inline cache at most. */
#define LONGEST_INSTRUCTION 24
/* How far above an entry's address on the C stack the evaluator's variables may lie. */
#define EVALUATOR_FRAME_SIZE 512
#define LONGEST_SEARCH_PAUSE 64
/* A short loop is often at the same place in two readings by chance, and seldom in more. */
#define READINGS_THAT_SHOW_LASTING 4

struct watched_process {
    uint32_t pid;
    struct mapping_record candidate; /* its path is from malloc */
    bool was_examined;
    bool is_python;
    struct python_process python;
    python_thread_states states; /* at the last search */
};

struct python_thread {
    uint32_t tid;
    uint32_t own_tid; /* as its process knows it */
    /* Most threads with no Python frames never get any, so they are searched for ever less often.
     */
    unsigned search_pause;
    unsigned reads_until_search;
    struct python_trail trail;
    struct python_reading latest;
    /* How many frames each of the last readings shared with the one before it, newest first. */
    size_t shared_depths[READINGS_THAT_SHOW_LASTING - 1];
};

struct python_watch {
    VECTOR(struct watched_process) processes;
    VECTOR(struct python_thread) threads;
    struct map by_pid; /* both give an index plus one */
    struct map by_tid;
    uint32_t last_present_pid;
    char *refusal;
    struct python_reader reader;
    struct python_reading spare;
};

struct python_watch *python_watch_create(void)
{
    struct python_watch *watch = allocate(1, sizeof *watch);

    python_reader_init(&watch->reader);
    return watch;
}

static void forget_process(struct python_watch *watch, uint32_t pid)
{
    uint32_t number = map_get(&watch->by_pid, pid);

    if (!number)
        return;
    struct watched_process *process = &watch->processes.items[number - 1];
    free((char *)process->candidate.path);
    vector_deinit(&process->states);
    *process = watch->processes.items[--watch->processes.count];
    map_put(&watch->by_pid, process->pid, number);
    map_remove(&watch->by_pid, pid);
}

static void forget_thread(struct python_watch *watch, uint32_t tid)
{
    uint32_t number = map_get(&watch->by_tid, tid);

    if (!number)
        return;
    struct python_thread *thread = &watch->threads.items[number - 1];
    python_trail_deinit(&thread->trail);
    python_reading_deinit(&thread->latest);
    *thread = watch->threads.items[--watch->threads.count];
    map_put(&watch->by_tid, thread->tid, number);
    map_remove(&watch->by_tid, tid);
}

void python_watch_destroy(struct python_watch *watch)
{
    if (!watch)
        return;
    while (watch->processes.count)
        forget_process(watch, watch->processes.items[0].pid);
    while (watch->threads.count)
        forget_thread(watch, watch->threads.items[0].tid);
    vector_deinit(&watch->processes);
    vector_deinit(&watch->threads);
    map_deinit(&watch->by_pid);
    map_deinit(&watch->by_tid);
    python_reader_deinit(&watch->reader);
    python_reading_deinit(&watch->spare);
    free(watch->refusal);
    free(watch);
}

static struct watched_process *find_process(const struct python_watch *watch, uint32_t pid)
{
    uint32_t number = map_get(&watch->by_pid, pid);

    return number ? &watch->processes.items[number - 1] : NULL;
}

static void add_process(struct python_watch *watch, struct watched_process process)
{
    process.candidate.path = copy_text(process.candidate.path);
    process.candidate.build_id = (struct bytes){0};
    process.states = (python_thread_states){0};
    forget_process(watch, process.pid);
    map_put(&watch->by_pid, process.pid, vector_push(&watch->processes, process) + 1);
}

/* Where there is a libpython, the program only starts it. */
static void note_mapping(void *context, const struct record *record)
{
    struct python_watch *watch = context;
    const struct watched_process *known = find_process(watch, record->pid);

    if (may_be_python(record->mapping.path) &&
        (!known || (!known->is_python && !strstr(known->candidate.path, "/libpython3."))))
        add_process(watch,
                    (struct watched_process){.pid = record->pid, .candidate = record->mapping});
}

/* The stream gives an old process's mappings only once a stack needs them, too late for its frames.
 */
static void note_presence(struct python_watch *watch, const struct record *record)
{
    if (record->pid != watch->last_present_pid)
        deliver_python_mappings(record->pid, record->tid, &(struct sink){note_mapping, watch});
    watch->last_present_pid = record->pid;
}

static void note_birth(struct python_watch *watch, const struct record *record)
{
    forget_thread(watch, record->tid);
    if (record->parent.pid == record->pid)
        return;
    forget_process(watch, record->pid);
    const struct watched_process *parent = find_process(watch, record->parent.pid);
    if (parent) {
        struct watched_process child = *parent;
        child.pid = record->pid;
        add_process(watch, child);
    }
}

void python_watch_observe(struct python_watch *watch, const struct record *record)
{
    enum record_kind kind = record->kind;

    if (kind == RECORD_MAPPING)
        note_mapping(watch, record);
    if (kind == RECORD_PRESENCE)
        note_presence(watch, record);
    if (kind == RECORD_BIRTH)
        note_birth(watch, record);
    if (kind == RECORD_EXIT || kind == RECORD_EXEC)
        forget_thread(watch, record->tid);
    if (kind == RECORD_PROCESS_EXIT || kind == RECORD_EXEC ||
        (kind == RECORD_EXIT && !task_exists((pid_t)record->pid)))
        forget_process(watch, record->pid);
}

static void note_refusal(struct python_watch *watch, const struct watched_process *process,
                         enum python_access access)
{
    if (watch->refusal || access == PYTHON_READABLE || access == PYTHON_NOT_THERE)
        return;
    watch->refusal = format_text(
        "%s (pid %u) %s", base_name(process->candidate.path), process->pid,
        access == PYTHON_FORBIDDEN
            ? "may not be read by this user; see kernel.yama.ptrace_scope, or start it under Sonde"
            : "is a version that Sonde does not know");
}

const char *python_watch_refusal(const struct python_watch *watch)
{
    return watch->refusal;
}

/* NULL unless it runs a version of Python that can be read. */
static struct watched_process *python_process_of(struct python_watch *watch, uint32_t pid,
                                                 uint32_t tid)
{
    struct watched_process *process = find_process(watch, pid);

    if (process && !process->was_examined) {
        enum python_access access = python_process_init(&process->python, tid, &process->candidate);
        note_refusal(watch, process, access);
        process->is_python = access == PYTHON_READABLE;
        process->was_examined = process->is_python || task_exists((pid_t)tid);
    }
    return process && process->is_python ? process : NULL;
}

static struct python_thread *thread_of(struct python_watch *watch, uint32_t tid)
{
    uint32_t number = map_get_or_put(&watch->by_tid, tid, watch->threads.count + 1);

    if (number > watch->threads.count) {
        long own_tid = procfs_status_number((pid_t)tid, "NSpid");
        vector_push(&watch->threads, {.tid = tid, .own_tid = own_tid > 0 ? own_tid : tid});
    }
    return &watch->threads.items[number - 1];
}

static void forget_frames(struct python_reading *reading)
{
    reading->is_known = false;
    reading->raw.count = 0;
    reading->frames.count = 0;
}

/* A thread has a state for each interpreter that it has entered. Gives the one that was read. */
static uint64_t read_known_states(struct python_watch *watch, const struct watched_process *process,
                                  struct python_thread *thread, bool is_asleep,
                                  struct python_reading *reading)
{
    struct python_target target = {.process = &process->python,
                                   .tid = thread->tid,
                                   .is_asleep = is_asleep,
                                   .trail = &thread->trail};

    reading->time_ns = now();
    forget_frames(reading);
    vector_each (state, &process->states) {
        if (state->own_tid != thread->own_tid || reading->frames.count)
            continue;
        target.state = state->address;
        python_read(&watch->reader, &target, reading);
        /* The state may have been freed, and its place given to another thread's. */
        if (python_thread_id(target.process, target.tid, target.state) != thread->own_tid) {
            forget_frames(reading);
            target.state = 0;
        }
    }
    return target.state;
}

static uint64_t read_thread(struct python_watch *watch, struct watched_process *process,
                            struct python_thread *thread, bool is_asleep,
                            struct python_reading *reading)
{
    uint64_t state = read_known_states(watch, process, thread, is_asleep, reading);

    if (!reading->frames.count &&
        (!thread->reads_until_search-- ||
         python_has_new_thread(&process->python, thread->tid, &process->states))) {
        thread->reads_until_search = thread->search_pause;
        thread->search_pause = MIN(2 * thread->search_pause + 1, LONGEST_SEARCH_PAUSE);
        python_process_threads(&process->python, thread->tid, &process->states);
        state = read_known_states(watch, process, thread, is_asleep, reading);
    }
    if (reading->frames.count)
        thread->search_pause = thread->reads_until_search = 0;
    return state;
}

static struct python_stack stack_of(const struct python_reading *reading)
{
    return (struct python_stack){.frames = reading->frames.items,
                                 .count = reading->frames.count,
                                 .is_known = reading->is_known,
                                 .is_cut = reading->is_cut,
                                 .lacks_inner_frames = reading->lacks_inner_frames};
}

static struct counted_lock read_sleep(void *context, const struct probed_thread *probed,
                                      const struct system_call *call, struct sample_record *sample)
{
    struct python_watch *watch = context;
    struct watched_process *process = python_process_of(watch, probed->pid, probed->tid);
    struct counted_lock gil = {0};

    if (!process)
        return gil;
    uint64_t state =
        read_thread(watch, process, thread_of(watch, probed->tid), true, &watch->spare);
    sample->python = stack_of(&watch->spare);
    if (call->number == SYS_futex &&
        python_is_gil(&process->python, probed->tid, state, call->arguments[0], &gil))
        sample->wait.kind = WAIT_GIL;
    return gil;
}

struct sleep_reader python_watch_sleep_reader(struct python_watch *watch)
{
    return (struct sleep_reader){.read = read_sleep, .context = watch};
}

/* The evaluator keeps its place in the bytecode in a register, which the functions that it calls
 * save on the stack. So the sample itself can show that it was taken at a reading's instruction. */
static bool sample_confirms(const struct sample_record *sample,
                            const struct python_reading *reading)
{
    size_t size = sample->stack.size;

    if (!reading->instruction || reading->lacks_inner_frames)
        return false;
    for (int i = 0; i < REGISTER_COUNT; i++) {
        if (register_is_known(&sample->registers, i) &&
            sample->registers.values[i] - reading->instruction <= LONGEST_INSTRUCTION)
            return true;
    }
    vector_each (frame, &reading->frames) {
        if (frame->stack_address) {
            size = MIN(size, saturating_sub(frame->stack_address + EVALUATOR_FRAME_SIZE,
                                            sample->stack_address));
            break;
        }
    }
    for (size_t i = 0; i < size / sizeof(uint64_t); i++) {
        if (leading_u64(sample->stack.data, i, sizeof(uint64_t)) - reading->instruction <=
            LONGEST_INSTRUCTION)
            return true;
    }
    return false;
}

static void read_running_thread(struct python_watch *watch, struct watched_process *process,
                                struct python_thread *thread)
{
    struct python_reading before = thread->latest;
    size_t *depths = thread->shared_depths;

    read_thread(watch, process, thread, false, &watch->spare);
    thread->latest = watch->spare;
    watch->spare = before;
    memmove(depths + 1, depths, sizeof thread->shared_depths - sizeof *depths);
    depths[0] = python_shared_depth(before.raw.items, before.raw.count, thread->latest.raw.items,
                                    thread->latest.raw.count);
}

struct python_stack python_watch_read_sample(struct python_watch *watch,
                                             const struct record *record)
{
    struct watched_process *process = python_process_of(watch, record->pid, record->tid);

    if (!process)
        return (struct python_stack){0};
    struct python_thread *thread = thread_of(watch, record->tid);
    /* So the last reading is always after the sample, and those before it are before. */
    if (thread->latest.time_ns <= record->time_ns)
        read_running_thread(watch, process, thread);
    struct python_stack stack = stack_of(&thread->latest);
    stack.is_inferred = true;
    stack.lasting_count = stack.count;
    for (size_t i = 0; i < COUNT_OF(thread->shared_depths); i++)
        stack.lasting_count = MIN(stack.lasting_count, thread->shared_depths[i]);
    /* No reading is too late while the thread stays in one call. */
    bool is_prompt = thread->latest.time_ns - record->time_ns <= LATEST_READING ||
                     stack.lasting_count == stack.count;
    if (!stack.count || (is_prompt && sample_confirms(record->sample, &thread->latest)))
        return stack;
    stack.doubt = is_prompt && !procfs_sleep_count((pid_t)record->tid) ? PYTHON_MAY_HAVE_MOVED
                                                                       : PYTHON_TOO_LATE;
    return stack;
}

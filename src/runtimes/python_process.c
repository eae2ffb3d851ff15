#include "runtimes/python_process.h"

#include "base/file.h"
#include "base/text.h"
#include "base/untrusted.h"
#include "binary/exports.h"
#include "target/procfs.h"

#include <errno.h>

#define FINAL_RELEASE_OF(minor) (0x030000f0U | (minor) << 16)
#define FIRST_SELF_DESCRIBING_VERSION 13
#define MOST_STATES 65536

/* These offsets are the same in every version. */
#define STATE_NEXT 8
#define STATE_INTERPRETER 16
#define GIL_HOLDER 8 /* a word later without the GIL, which can be turned on again */
#define GIL_LOCKED 16
#define GIL_SWITCH_COUNT 24
#define LARGEST_GIL_SIZE 232

/* Of the thread's ID in glibc's struct pthread. */
#ifdef __aarch64__
#define PTHREAD_TID 208
#else
#define PTHREAD_TID 720
#endif

/* From 3.13 on, each number is where _PyRuntime's opening table has the offset. */
static const struct runtime_layout layouts[] = {
    [9] = {.first_interpreter = 32,
           .gil = 352,
           .interpreter.first_thread = 8,
           .thread.pthread = 176},
    [10] = {.first_interpreter = 32,
            .gil = 352,
            .interpreter.first_thread = 8,
            .thread.pthread = 176},
    [11] = {.first_interpreter = 40,
            .gil = 360,
            .interpreter.first_thread = 16,
            .thread.native_id = 160},
    [12] = {.first_interpreter = 40,
            .interpreter = {.first_thread = 72, .gil = 384},
            .thread.native_id = 144},
    [13] = {.first_interpreter = 40,
            .interpreter = {.next = 64, .first_thread = 72, .gil = 112},
            .thread.native_id = 200},
    [14] = {.first_interpreter = 40,
            .interpreter = {.next = 64, .first_thread = 72, .gil = 120},
            .thread.native_id = 224},
};

/* Zero if it is unreadable. */
static uint64_t read_word(uint32_t tid, uint64_t address)
{
    uint64_t word = 0;

    return process_read((pid_t)tid, address, &word, sizeof word) == sizeof word ? word : 0;
}

bool may_be_python(const char *path)
{
    return starts_with(base_name(path), "python") || starts_with(base_name(path), "libpython3");
}

void deliver_python_mappings(uint32_t pid, uint32_t tid, const struct sink *sink)
{
    AUTO_VECTOR char_vector maps = {0};
    struct maps_line line;

    if (!procfs_read_maps((pid_t)pid, (pid_t)tid, &maps))
        return;
    for (char *rest = maps.items; procfs_next_mapping(&rest, &line);) {
        struct record record = {.kind = RECORD_MAPPING,
                                .pid = pid,
                                .mapping = {.start = line.start,
                                            .size = line.end - line.start,
                                            .file_offset = line.file_offset,
                                            .path = line.path}};
        if (line.is_executable && may_be_python(line.path))
            deliver(sink, &record);
    }
}

static void note_found(void *context, const struct record *record)
{
    (void)record;
    *(bool *)context = true;
}

bool any_may_be_python(const id_vector *pids)
{
    bool is_found = false;

    vector_each (pid, pids)
        deliver_python_mappings(*pid, *pid, &(struct sink){note_found, &is_found});
    return is_found;
}

/* A program that has been upgraded since it began is still there as `exe`. */
static struct image *open_mapped(uint32_t tid, const char *path)
{
    AUTO_FREE char *in_their_root = starts_with(base_name(path), "lib")
                                        ? format_text("/proc/%u/root%s", tid, path)
                                        : format_text("/proc/%u/exe", tid);

    return image_open(in_their_root);
}

static bool exports(const struct image *image, const char *name)
{
    return image_find_export(image, name, &(Elf64_Sym){0});
}

/* Zero for a name that the image does not export. */
static uint64_t address_of(const struct image *image, uint64_t bias, const char *name)
{
    Elf64_Sym symbol;

    return image_find_export(image, name, &symbol) ? symbol.st_value + bias : 0;
}

/* Versions before 3.11 are known by the functions that they brought. */
static uint32_t version_of(const struct image *image, uint64_t bias, uint32_t tid)
{
    uint64_t stated = address_of(image, bias, "Py_Version");

    if (stated)
        return (uint32_t)read_word(tid, stated);
    if (exports(image, "Py_NewRef"))
        return FINAL_RELEASE_OF(10);
    return exports(image, "PyInterpreterState_Get") ? FINAL_RELEASE_OF(9) : 0;
}

static void look_up_offsets(struct python_process *process, uint32_t tid)
{
    struct runtime_layout *offsets = &process->offsets;
    uint32_t *const all[] = {&offsets->first_interpreter, &offsets->interpreter.next,
                             &offsets->interpreter.first_thread, &offsets->interpreter.gil,
                             &offsets->thread.native_id};

    for (size_t i = 0; i < COUNT_OF(all); i++)
        *all[i] = (uint32_t)read_word(tid, process->runtime + *all[i]);
}

enum python_access python_process_init(struct python_process *process, uint32_t tid,
                                       const struct mapping_record *mapping)
{
    AUTO_IMAGE struct image *image = open_mapped(tid, mapping->path);
    uint64_t link_start;

    if (!image || !image->is_native || !exports(image, "_PyEval_EvalFrameDefault") ||
        !image_link_address(image, mapping->file_offset, mapping->size, &link_start))
        return PYTHON_NOT_THERE;
    if (!process_read((pid_t)tid, mapping->start, &(char){0}, 1))
        return errno == EPERM || errno == ENOSYS ? PYTHON_FORBIDDEN : PYTHON_NOT_THERE;
    uint64_t bias = mapping->start - link_start;
    const struct cpython_layout *layout =
        cpython_layout_of(version_of(image, bias, tid), exports(image, "_Py_DecRefShared"));
    if (!layout || layout->minor_version >= COUNT_OF(layouts))
        return PYTHON_OTHER_VERSION;
    *process = (struct python_process){.layout = layout,
                                       .offsets = layouts[layout->minor_version],
                                       .runtime = address_of(image, bias, "_PyRuntime"),
                                       .code_type = address_of(image, bias, "PyCode_Type")};
    if (layout->minor_version >= FIRST_SELF_DESCRIBING_VERSION)
        look_up_offsets(process, tid);
    return PYTHON_READABLE;
}

uint32_t python_thread_id(const struct python_process *process, uint32_t tid, uint64_t state)
{
    const struct runtime_layout *offsets = &process->offsets;

    if (offsets->thread.native_id)
        return (uint32_t)read_word(tid, state + offsets->thread.native_id);
    return (uint32_t)read_word(tid, read_word(tid, state + offsets->thread.pthread) + PTHREAD_TID);
}

/* The lists may change as they are read, and then lead anywhere. */
void python_process_threads(const struct python_process *process, uint32_t tid,
                            python_thread_states *states)
{
    const struct runtime_layout *offsets = &process->offsets;
    uint64_t interpreter = read_word(tid, process->runtime + offsets->first_interpreter);
    size_t steps = 0;

    states->count = 0;
    for (; interpreter && steps++ < MOST_STATES;
         interpreter = read_word(tid, interpreter + offsets->interpreter.next)) {
        for (uint64_t state = read_word(tid, interpreter + offsets->interpreter.first_thread);
             state && steps++ < MOST_STATES; state = read_word(tid, state + STATE_NEXT))
            vector_push(states,
                        {.own_tid = python_thread_id(process, tid, state), .address = state});
    }
}

bool python_has_new_thread(const struct python_process *process, uint32_t tid,
                           const python_thread_states *states)
{
    uint64_t interpreter = read_word(tid, process->runtime + process->offsets.first_interpreter);
    uint64_t newest = read_word(tid, interpreter + process->offsets.interpreter.first_thread);

    return !states->count || states->items[0].address != newest ||
           states->items[0].own_tid != python_thread_id(process, tid, newest);
}

bool python_is_gil(const struct python_process *process, uint32_t tid, uint64_t state,
                   uint64_t futex, struct counted_lock *lock)
{
    const struct runtime_layout *offsets = &process->offsets;
    uint64_t gil = process->runtime + offsets->gil;

    if (!offsets->gil) {
        uint64_t interpreter = read_word(
            tid, state ? state + STATE_INTERPRETER : process->runtime + offsets->first_interpreter);
        gil = read_word(tid, interpreter + offsets->interpreter.gil);
    }
    if (futex - gil >= LARGEST_GIL_SIZE)
        return false;
    uint64_t fields = gil + (process->layout->is_free_threaded ? sizeof(uint64_t) : 0);
    lock->count_address = fields + GIL_SWITCH_COUNT;
    lock->count = read_word(tid, lock->count_address);
    uint64_t holders_state = read_word(tid, fields + GIL_HOLDER);
    bool is_held = (int32_t)read_word(tid, fields + GIL_LOCKED) > 0 && holders_state != state;
    lock->holder = is_held ? python_thread_id(process, tid, holders_state) : 0;
    return true;
}

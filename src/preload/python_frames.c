/* Takes the calling thread's Python frames for a sample, and tells the recorder of their code. */
#include "preload/python.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define MOST_FRAMES 32768
#define SMALLEST_PAGE_SHIFT 12
#define REMEMBERED_PAGES 256
#define REMEMBERED_CODES 32768
#define REMEMBERED_ADDRESSES 16

/* Every version exports these. They are null in other programs. */
extern const char *Py_GetVersion(void) __attribute__((weak));
extern void *PyGILState_GetThisThreadState(void) __attribute__((weak));
extern char PyCode_Type __attribute__((weak));
/* Only builds without the GIL have this. */
extern char _Py_DecRefShared __attribute__((weak));

/* A thread's, since its stack may have little room. Only the pages in use take memory. */
struct workspace {
    volatile bool is_in_use; /* by code that a signal has interrupted */
    bool is_cut;
    size_t count;
    /* These two hold for one gathering. */
    uint64_t readable_pages[REMEMBERED_PAGES];
    struct known_code {
        uint64_t address;
        uint64_t id;
    } codes[REMEMBERED_ADDRESSES];
    struct cpython_frame frames[MOST_FRAMES];
};

static const struct cpython_layout *layout;
static struct workspace *workspaces[MOST_THREADS]; /* by slot */
/* The IDs that the recorder has had from this process or from those that it was forked from. */
static _Atomic uint64_t sent_codes[REMEMBERED_CODES];

enum python_finding find_python(void)
{
    if (!Py_GetVersion || !PyGILState_GetThisThreadState || !&PyCode_Type)
        return PYTHON_ABSENT;
    layout = cpython_layout_of(cpython_parse_version(Py_GetVersion()), &_Py_DecRefShared != NULL);
    return layout ? PYTHON_KNOWN : PYTHON_UNKNOWN;
}

/* Gives the end of the part. */
static void *add_part(struct message *message, size_t index, const void *data, size_t size)
{
    unsigned char *end = message_payload(message);

    for (size_t i = 0; i < index; i++)
        end += message->part_sizes[i];
    memcpy(end, data, size);
    message->part_sizes[index] = size;
    return end + size;
}

void send_python_refusal(enum python_refusal refusal)
{
    const char *version = Py_GetVersion();
    size_t length = strcspn(version, " ");
    struct message *message = message_begin(MESSAGE_PYTHON_REFUSAL, LONGEST_PYTHON_VERSION);

    if (!message)
        return;
    system_call(SYS_prctl, PR_GET_NAME, message->name);
    message->exec.cause = refusal;
    add_part(message, 0, version,
             length < LONGEST_PYTHON_VERSION ? length : LONGEST_PYTHON_VERSION);
    message_send(message);
}

/* The kernel reads the set before it finds that the request is wrong. No call is cheaper. */
static bool is_readable(uint64_t page)
{
    const int no_request = -1;

    return system_call(SYS_rt_sigprocmask, no_request, page << SMALLEST_PAGE_SHIFT, NULL,
                       sizeof(uint64_t)) == -EINVAL;
}

/* While a frame is pushed or popped, a link can lead anywhere, as to memory that was just
 * unmapped. */
static const void *view_own_memory(void *context, uint64_t address, size_t size)
{
    uint64_t *readable = ((struct workspace *)context)->readable_pages;
    uint64_t first = address >> SMALLEST_PAGE_SHIFT;
    uint64_t last = (address + size - 1) >> SMALLEST_PAGE_SHIFT;

    if (!first || last < first)
        return NULL;
    for (uint64_t page = first; page <= last; page++) {
        if (readable[page % REMEMBERED_PAGES] != page && !is_readable(page))
            return NULL;
        readable[page % REMEMBERED_PAGES] = page;
    }
    return (const void *)address;
}

static bool send_code(const struct cpython_code *code)
{
    const struct python_code_part head = {.first_line = code->first_line,
                                          .minor_version = code->minor_version,
                                          .name_width = code->name.width,
                                          .file_width = code->file.width};
    struct message *message =
        message_begin(MESSAGE_PYTHON_CODE,
                      sizeof head + code->name.size + code->file.size + code->line_table.size);

    if (!message)
        return false;
    add_part(message, 0, &head, sizeof head);
    add_part(message, 1, code->name.data, code->name.size);
    add_part(message, 2, code->file.data, code->file.size);
    add_part(message, 3, code->line_table.data, code->line_table.size);
    message_send(message);
    return true;
}

/* Each ID has two places, so that two which share one do not keep pushing each other out. */
static void send_code_if_new(const struct cpython_code *code, uint64_t id)
{
    _Atomic uint64_t *first = &sent_codes[(id >> 16) % REMEMBERED_CODES];
    _Atomic uint64_t *second = &sent_codes[(id >> 40) % REMEMBERED_CODES];

    if (*first == id || *second == id || !send_code(code))
        return;
    *(*first ? second : first) = id;
}

/* Zero if the code cannot be read. */
static uint64_t identify_code(const struct cpython_reader *reader, uint64_t address)
{
    const size_t alignment = 16;
    struct workspace *workspace = reader->context;
    struct known_code *known = &workspace->codes[address / alignment % REMEMBERED_ADDRESSES];
    struct cpython_code code;

    if (known->address == address)
        return known->id;
    if (!cpython_read_code(reader, address, &code))
        return 0;
    *known = (struct known_code){.address = address, .id = cpython_code_id(&code)};
    send_code_if_new(&code, known->id);
    return known->id;
}

static bool read_frames(struct workspace *workspace)
{
    const struct cpython_reader reader = {.layout = layout,
                                          .code_type = (uintptr_t)&PyCode_Type,
                                          .view = view_own_memory,
                                          .context = workspace};
    struct cpython_stack stack = {.frames = workspace->frames, .capacity = MOST_FRAMES};
    /* The thread's own state, whoever holds the GIL. This only reads a thread-specific value. */
    uintptr_t thread_state = (uintptr_t)PyGILState_GetThisThreadState();

    memset(workspace->readable_pages, 0, sizeof workspace->readable_pages);
    memset(workspace->codes, 0, sizeof workspace->codes);
    enum cpython_ending ending =
        thread_state ? cpython_walk(&reader, thread_state, &stack) : CPYTHON_WHOLE;
    for (size_t i = 0; i < stack.count; i++)
        stack.frames[i].code = identify_code(&reader, stack.frames[i].code);
    workspace->count = stack.count;
    workspace->is_cut = ending == CPYTHON_CUT;
    return ending != CPYTHON_BROKEN;
}

size_t gather_python_stack(void)
{
    if (!layout || !self.tid)
        return 0;
    if (!workspaces[self.slot])
        workspaces[self.slot] = map_memory(sizeof(struct workspace), PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    struct workspace *workspace = workspaces[self.slot];
    if (!workspace || workspace->is_in_use)
        return 0;
    workspace->is_in_use = true;
    atomic_signal_fence(memory_order_seq_cst);
    if (read_frames(workspace))
        return sizeof(struct python_stack_part) + workspace->count * sizeof *workspace->frames;
    workspace->is_in_use = false;
    return 0;
}

void attach_python_stack(struct message *message)
{
    struct workspace *workspace = workspaces[self.slot];
    const struct python_stack_part head = {.is_cut = workspace->is_cut};
    size_t size = workspace->count * sizeof *workspace->frames;

    if (message) {
        memcpy(add_part(message, PYTHON_PART, &head, sizeof head), workspace->frames, size);
        message->part_sizes[PYTHON_PART] += size;
    }
    atomic_signal_fence(memory_order_seq_cst);
    workspace->is_in_use = false;
}

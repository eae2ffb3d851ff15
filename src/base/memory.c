#include "base/memory.h"

#include <fcntl.h>
#include <malloc.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#define EXIT_OUT_OF_MEMORY 125
#define HUGE_PAGE_WORTHWHILE (8 * MIB)
/* A huge page is fresh memory, which under a hypervisor can take milliseconds to touch. */
#define SMALL_HEAP_SIZE (16 * MIB)
#define DENSE_HEAP_SIZE (32 * MIB)
/* Under a lower limit, the address space that a fast heap reserves is better kept for data. */
#define ROOMY_LIMIT (2048 * MIB)
#define SPARE_SIZE MIB
#define BYTES_BETWEEN_CHECKS (2 * MIB)

/* The fields of /proc/self/statm, which count pages. */
enum {
    STATM_ADDRESS_SPACE = 0,
    STATM_DATA = 5,
    STATM_FIELD_COUNT,
};

struct attempt {
    jmp_buf way_out;
    enum memory_priority priority;
};

static _Thread_local struct attempt *current_attempt;
static _Thread_local size_t bytes_since_check;

static struct {
    void (*hook)(void *context);
    void *context;
    void *spare; /* freed for the hook to use */
} last_resort;

void on_out_of_memory(void (*hook)(void *context), void *context)
{
    free(last_resort.spare);
    last_resort.hook = hook;
    last_resort.context = context;
    last_resort.spare = hook ? malloc(SPARE_SIZE) : NULL;
}

void out_of_memory(void)
{
    static atomic_flag is_ending = ATOMIC_FLAG_INIT;
    static _Thread_local bool is_in_hook;

    if (current_attempt)
        longjmp(current_attempt->way_out, 1);
    if (is_in_hook)
        _exit(EXIT_OUT_OF_MEMORY);
    while (atomic_flag_test_and_set(&is_ending))
        pause(); /* another thread is running the hook */
    is_in_hook = true;
    fputs("sonde: out of memory\n", stderr);
    free(last_resort.spare);
    if (last_resort.hook)
        last_resort.hook(last_resort.context);
    _exit(EXIT_OUT_OF_MEMORY);
}

static size_t limit_on(int resource)
{
    struct rlimit limit;

    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

/* Leaves zeroes if it cannot tell. It allocates nothing. */
static void read_usage(size_t bytes[STATM_FIELD_COUNT])
{
    int descriptor = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    char text[128] = "";
    char *rest = text;

    if (descriptor < 0)
        return;
    if (read(descriptor, text, sizeof text - 1) > 0) {
        for (size_t i = 0; i < STATM_FIELD_COUNT; i++)
            bytes[i] = strtoull(rest, &rest, 10) * (size_t)getpagesize();
    }
    close(descriptor);
}

static bool fits(size_t size, size_t limit, enum memory_priority priority)
{
    return size <= limit - limit / (priority == PRIORITY_DEBUG_INFO ? 4 : 16);
}

bool memory_has_room(size_t size, enum memory_priority priority)
{
    size_t address_space_limit = limit_on(RLIMIT_AS);
    size_t data_limit = limit_on(RLIMIT_DATA);
    size_t used[STATM_FIELD_COUNT] = {0};

    if (address_space_limit == RLIM_INFINITY && data_limit == RLIM_INFINITY)
        return true;
    read_usage(used);
    return fits(used[STATM_ADDRESS_SPACE] + size, address_space_limit, priority) &&
           fits(used[STATM_DATA] + size, data_limit, priority);
}

bool try_within_memory(enum memory_priority priority, void (*work)(void *context), void *context)
{
    struct attempt *outer = current_attempt;
    struct attempt attempt;

    attempt.priority = priority;
    if (setjmp(attempt.way_out)) {
        current_attempt = outer;
        return false;
    }
    current_attempt = &attempt;
    work(context);
    current_attempt = outer;
    return true;
}

/* Ends optional work before it takes the room that it must leave. */
static void check_room(size_t size)
{
    if (!current_attempt)
        return;
    bytes_since_check += size;
    if (bytes_since_check < BYTES_BETWEEN_CHECKS)
        return;
    bytes_since_check = 0;
    if (!memory_has_room(size, current_attempt->priority))
        out_of_memory();
}

static void *require(void *memory)
{
    if (!memory)
        out_of_memory();
    return memory;
}

/* Page faults are most of the cost of filling a large table. */
static void *prefer_huge_pages(void *memory, size_t size)
{
    if (size >= HUGE_PAGE_WORTHWHILE) {
        size_t misalignment = (uintptr_t)memory % (size_t)getpagesize();
        madvise((char *)memory - misalignment, size + misalignment, MADV_HUGEPAGE);
    }
    return memory;
}

void prefer_dense_heap(void)
{
    char *old_end = sbrk(0);

    if (MIN(limit_on(RLIMIT_AS), limit_on(RLIMIT_DATA)) < ROOMY_LIMIT) {
        mallopt(M_ARENA_MAX, 1); /* each further one reserves 64 MiB */
        return;
    }
    mallopt(M_MMAP_THRESHOLD, MIB); /* so that a large vector grows with no copy left behind */
    mallopt(M_TRIM_THRESHOLD, 2 * DENSE_HEAP_SIZE);
    mallopt(M_TOP_PAD, DENSE_HEAP_SIZE);
    void *volatile growth = malloc(MIB / 2);
    free(growth);
    char *new_end = sbrk(0);
    if (new_end > old_end + SMALL_HEAP_SIZE)
        prefer_huge_pages(old_end + SMALL_HEAP_SIZE, (size_t)(new_end - old_end) - SMALL_HEAP_SIZE);
}

void *allocate(size_t count, size_t size)
{
    check_room(count * size);
    return prefer_huge_pages(require(calloc(count ? count : 1, size ? size : 1)), count * size);
}

void *reallocate(void *memory, size_t count, size_t size)
{
    check_room(count * size);
    return prefer_huge_pages(require(reallocarray(memory, count ? count : 1, size)), count * size);
}

void *allocate_touched(size_t count, size_t size)
{
    return memset(reallocate(NULL, count, size), 0, count * size);
}

void *copy_bytes(const void *bytes, size_t size)
{
    void *copy = reallocate(NULL, size, 1);

    return size ? memcpy(copy, bytes, size) : copy;
}

char *copy_text(const char *text)
{
    return require(strdup(text));
}

char *format_text_from(const char *format, va_list arguments)
{
    char *text = NULL;

    return require(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *format_text(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = format_text_from(format, arguments);
    va_end(arguments);
    return text;
}

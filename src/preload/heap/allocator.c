/* Finds the allocator that the wrappers pass their calls on to, and follows the recording's start
 * and end. */
#include "preload/heap/heap.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define FIND(name) next_allocator.name = dlsym(RTLD_NEXT, #name)

static atomic_bool is_recorded;
static atomic_bool may_start_library = true;
static struct address_span allocators_code;

/* dlsym gets by without the memory that it asks for. */

static void *first_malloc(size_t size)
{
    return find_allocator() ? next_allocator.malloc(size) : NULL;
}

static void first_free(void *block)
{
    if (block && find_allocator())
        next_allocator.free(block);
}

static void *first_calloc(size_t count, size_t size)
{
    return find_allocator() ? next_allocator.calloc(count, size) : NULL;
}

static void *first_realloc(void *block, size_t size)
{
    return find_allocator() ? next_allocator.realloc(block, size) : NULL;
}

struct allocator next_allocator = {
    .malloc = first_malloc, .free = first_free, .calloc = first_calloc, .realloc = first_realloc};

bool find_allocator(void)
{
    static atomic_bool is_found;
    static _Thread_local volatile bool is_searching __attribute__((tls_model("initial-exec")));

    if (is_found || is_searching)
        return is_found;
    is_searching = true;
    FIND(mmap);
    FIND(munmap);
    FIND(mremap);
    FIND(posix_memalign);
    FIND(aligned_alloc);
    FIND(memalign);
    FIND(valloc);
    FIND(pvalloc);
    FIND(free);
    FIND(realloc);
    FIND(calloc);
    FIND(malloc);
    is_searching = false;
    is_found = true;
    return true;
}

static const struct link_map *file_of(uintptr_t address)
{
    struct link_map *file = NULL;
    Dl_info unused;

    return dladdr1((void *)address, &unused, (void **)&file, RTLD_DL_LINKMAP) ? file : NULL;
}

static bool is_libc(const struct link_map *file)
{
    return file == file_of((uintptr_t)dlsym(RTLD_NEXT, "gnu_get_libc_version"));
}

static int find_code_around(struct dl_phdr_info *file, size_t size, void *address)
{
    (void)size;
    for (size_t i = 0; i < file->dlpi_phnum; i++) {
        uintptr_t start = file->dlpi_addr + file->dlpi_phdr[i].p_vaddr;
        struct address_span segment = {.low = start, .high = start + file->dlpi_phdr[i].p_memsz};
        if (file->dlpi_phdr[i].p_type == PT_LOAD && span_contains(segment, (uintptr_t)address))
            allocators_code = segment;
    }
    return allocators_code.high != 0;
}

bool is_allocators_code(uintptr_t address)
{
    return span_contains(allocators_code, address);
}

static void send_bypassed(const char *path)
{
    struct {
        struct heap_call call;
        char name[NAME_MAX];
    } details = {.call.kind = HEAP_BYPASSED};

    for (const char *slash; (slash = strchr(path, '/'));)
        path = slash + 1;
    size_t length = strlen(path) < NAME_MAX ? strlen(path) : NAME_MAX;
    memcpy(details.name, path, length);
    send_call_note(CALLS_HEAP, &details, sizeof details.call + length);
}

/* A program that is not position-independent has a stub for each function whose address it takes.
 * The stub's symbol is not a definition. */
static void check_first_malloc(void)
{
    void *first = dlsym(RTLD_DEFAULT, "malloc");
    const ElfW(Sym) *symbol = NULL;
    Dl_info place;

    if (file_of((uintptr_t)first) != file_of((uintptr_t)&next_allocator) &&
        dladdr1(first, &place, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
        symbol->st_shndx != SHN_UNDEF)
        send_bypassed(place.dli_fname);
}

static void start(void)
{
    bool was_busy = heap_thread.is_busy;

    heap_thread.is_busy = true;
    find_allocator();
    check_first_malloc();
    const struct link_map *allocator = file_of((uintptr_t)next_allocator.malloc);
    if (allocator && !is_libc(allocator)) {
        dl_iterate_phdr(find_code_around, next_allocator.malloc);
        if (!wrap_extensions(allocator))
            send_bypassed(allocator->l_name);
    }
    heap_thread.is_busy = was_busy;
    is_recorded = true;
}

/* libc and the loader may hold locks that starting needs. */
static void start_library_for(uintptr_t caller)
{
    heap_thread.is_busy = true;
    const struct link_map *file = file_of(caller);
    if (file && !is_libc(file) && file != file_of(getauxval(AT_BASE)) &&
        file != file_of((uintptr_t)next_allocator.malloc)) {
        may_start_library = false;
        start_library();
    }
    heap_thread.is_busy = false;
}

/* The library's own constructor has its turn at about this time. */
__attribute__((constructor)) static void end_early_phase(void)
{
    find_allocator();
    may_start_library = false;
}

bool is_heap_recorded(uintptr_t caller)
{
    if (heap_thread.is_busy)
        return false;
    if (may_start_library && caller && environ)
        start_library_for(caller);
    return is_recorded && !process.has_retired && !process.channel->is_closed;
}

void tell_heap_wrappers(enum occasion occasion)
{
    if (occasion == OCCASION_START && process.channel)
        start();
    if (occasion == OCCASION_END || !process.channel)
        is_recorded = false;
    /* Or the child would pick the same calls as its parent. */
    if (occasion == OCCASION_FORK)
        heap_thread = (struct heap_thread){0};
}

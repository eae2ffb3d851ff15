/* The recorder looks up a process's code when a sample first meets it, which is too late for a
 * library that has been unloaded. So before dlclose it is told of each library that is new since
 * the last time, and afterwards of those that have gone. That comes from the loader's list, since
 * the kernel's has every mapping and can be a thousand times as long. */
#include "preload/library.h"

#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MOST_LIBRARIES 16384
#define MAPPING_LINKS "/proc/self/map_files/"

WRAPPED(dlclose)

struct known_library {
    struct address_span span;
    uint64_t name_hash; /* tells it from one that has taken its place */
};

/* Those that the recorder has been told of, in the loader's order. The loader's lock guards this.
 */
static struct {
    struct known_library *items;
    size_t count;
    unsigned long long loads; /* the loader's counts at the last update */
    unsigned long long unloads;
} known;

/* A walk along the loader's list, which only loses entries and gains them at its end. */
struct walk {
    size_t old_count;
    size_t compared; /* of the old entries */
    bool needs_whole_maps;
};

static struct known_library describe(const struct dl_phdr_info *library)
{
    struct known_library described = {.span.low = UINTPTR_MAX};
    const uintptr_t in_page = (uintptr_t)getpagesize() - 1;

    for (const Elf64_Phdr *segment = library->dlpi_phdr;
         segment < library->dlpi_phdr + library->dlpi_phnum; segment++) {
        uintptr_t start = library->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD)
            continue;
        if (start < described.span.low)
            described.span.low = start & ~in_page;
        described.span.high = (start + segment->p_memsz + in_page) & ~in_page;
    }
    for (const char *letter = library->dlpi_name; *letter; letter++)
        described.name_hash = described.name_hash * 131 + (unsigned char)*letter;
    return described;
}

static char *append_hexadecimal(char *end, uintptr_t number)
{
    for (int shift = (63 - __builtin_clzl(number | 1)) / 4 * 4; shift >= 0; shift -= 4)
        *end++ = "0123456789abcdef"[number >> shift & 15];
    return end;
}

/* False if the segment is no longer one mapping of a file that has a name. */
static bool send_segment(const struct dl_phdr_info *library, const Elf64_Phdr *segment)
{
    const uintptr_t in_page = (uintptr_t)getpagesize() - 1;
    uintptr_t start = (library->dlpi_addr + segment->p_vaddr) & ~in_page;
    uintptr_t end =
        (library->dlpi_addr + segment->p_vaddr + segment->p_filesz + in_page) & ~in_page;
    char link[sizeof MAPPING_LINKS + 4 * sizeof start + 1] = "";
    char path[PATH_MAX];

    append_hexadecimal(stpcpy(append_hexadecimal(stpcpy(link, MAPPING_LINKS), start), "-"), end);
    long length = system_call(SYS_readlinkat, AT_FDCWD, link, path, sizeof path - 1);
    path[length > 0 ? length : 0] = '\0';
    uint64_t inode = inode_of(path);
    struct message *message = inode ? message_begin(MESSAGE_LOADED, (size_t)length) : NULL;
    if (message) {
        message->code.start = start;
        message->code.size = end - start;
        message->code.file_offset = segment->p_offset & ~in_page;
        message->code.inode = inode;
        message->part_sizes[0] = (uint32_t)length;
        memcpy(message_payload(message), path, (size_t)length);
        message_send(message);
    }
    return inode != 0;
}

static void send_unloaded(struct address_span span)
{
    struct message *message = message_begin(MESSAGE_UNLOADED, 0);

    if (message) {
        message->code.start = span.low;
        message->code.size = span.high - span.low;
        message_send(message);
    }
}

static int visit_library(struct dl_phdr_info *library, size_t size, void *context)
{
    struct walk *walk = context;
    struct known_library described = describe(library);

    (void)size;
    while (walk->compared < walk->old_count) {
        struct known_library old = known.items[walk->compared++];
        if (old.span.low == described.span.low && old.name_hash == described.name_hash) {
            known.items[known.count++] = old;
            return 0;
        }
        send_unloaded(old.span);
    }
    if (known.count == MOST_LIBRARIES) {
        walk->needs_whole_maps = true;
        return 1;
    }
    known.items[known.count++] = described;
    /* The program and the vDSO have no path here, and were sent as the program started. */
    for (size_t i = 0; i < library->dlpi_phnum && strchr(library->dlpi_name, '/'); i++) {
        const Elf64_Phdr *segment = &library->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            walk->needs_whole_maps |= !send_segment(library, segment);
    }
    return 0;
}

/* Called for the first library alone, so as to hold the loader's lock throughout. */
static int update_known(struct dl_phdr_info *first, size_t size, void *context)
{
    struct walk *walk = context;

    (void)size;
    if (first->dlpi_adds == known.loads && first->dlpi_subs == known.unloads)
        return 1;
    if (!known.items)
        known.items = map_memory(MOST_LIBRARIES * sizeof *known.items, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (!known.items) {
        walk->needs_whole_maps = true;
        return 1;
    }
    known.loads = first->dlpi_adds;
    known.unloads = first->dlpi_subs;
    walk->old_count = known.count;
    known.count = 0;
    dl_iterate_phdr(visit_library, walk);
    while (walk->compared < walk->old_count)
        send_unloaded(known.items[walk->compared++].span);
    return 1;
}

static void send_changes(bool is_in_other_namespace)
{
    struct walk walk = {.needs_whole_maps = is_in_other_namespace};

    if (!begin_system_calls())
        return;
    self.is_in_own_work = true;
    dl_iterate_phdr(update_known, &walk);
    if (walk.needs_whole_maps)
        send_maps(MESSAGE_MAPS);
    self.is_in_own_work = false;
    end_system_calls();
}

EXPORTED int dlclose(void *handle)
{
    Lmid_t namespace = LM_ID_BASE;

    if (!is_in_own_process() || is_beside_perf())
        return real_dlclose()(handle);
    /* The list that we can walk lacks the libraries of dlmopen. */
    dlinfo(handle, RTLD_DI_LMID, &namespace);
    send_changes(namespace != LM_ID_BASE);
    int result = real_dlclose()(handle);
    send_changes(namespace != LM_ID_BASE);
    return result;
}

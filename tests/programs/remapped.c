/* Runs code that its mapping's path does not lead to. Each scenario lingers a moment at its end, so
 * that a recorder on a busy machine still finds its memory. */
#include "common.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#define LINGER_US 100000

typedef void plugin_function(double milliseconds);

SPINNER(heavy)
SPINNER(light)

static void copy_file(int to, const char *from)
{
    int source = open(from, O_RDONLY);

    CHECK(to >= 0 && sendfile(to, source, NULL, 1 << 30) > 0);
    close(source);
}

static void run_plugin(void *library)
{
    CHECK(library);
    ((plugin_function *)dlsym(library, "plugin_a"))(200);
    usleep(LINGER_US);
}

static void load_and_close(int file, const char *from)
{
    char path[32];

    copy_file(file, from);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    void *library = dlopen(path, RTLD_NOW);
    close(file);
    run_plugin(library);
}

/* As Java's and Python's bundles do with their libraries. */
SCENARIO(deleted)
{
    char name[] = "XXXXXX-unpacked.so";
    int file = mkstemps(name, strlen("-unpacked.so"));

    unlink(name);
    load_and_close(file, arguments[0]);
}

SCENARIO(memfd)
{
    load_and_close(memfd_create("unpacked.so", 0), arguments[0]);
}

/* A loader for a library that needs no relocation. It maps the segments from an offset of the file,
 * or reads them into anonymous memory as a packer does. */
static void load_by_hand(const char *path, off_t start, int is_mapped)
{
    const size_t page = (size_t)getpagesize();
    char *base = mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int file = open(path, O_RDONLY);
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;

    CHECK(pread(file, &header, sizeof header, start) == sizeof header);
    for (size_t i = 0; i < header.e_phnum; i++) {
        off_t place = start + (off_t)(header.e_phoff + i * sizeof segment);
        CHECK(pread(file, &segment, sizeof segment, place) == sizeof segment);
        if (segment.p_type != PT_LOAD)
            continue;
        size_t before = segment.p_vaddr % page;
        size_t size = before + segment.p_filesz;
        char *at = base + segment.p_vaddr - before;
        off_t offset = start + (off_t)(segment.p_offset - before);
        int protection = PROT_READ | (segment.p_flags & PF_X ? PROT_EXEC : 0);
        if (is_mapped) {
            CHECK(mmap(at, size, protection, MAP_PRIVATE | MAP_FIXED, file, offset) == at);
        } else {
            CHECK(mprotect(at, size, PROT_READ | PROT_WRITE) == 0 &&
                  pread(file, at, size, offset) > 0 && mprotect(at, size, protection) == 0);
        }
    }
    close(file);
    FOR_MILLISECONDS(150)((void (*)(void))(base + header.e_entry))();
}

/* The file, and then the offset of each library in it. */
SCENARIO(archive)
{
    for (char **offset = arguments + 1; *offset; offset++)
        load_by_hand(arguments[0], strtol(*offset, NULL, 10), 1);
}

SCENARIO(packed)
{
    load_by_hand(arguments[0], 0, 0);
    usleep(LINGER_US);
}

/* Puts anonymous memory with the same bytes in the place of a range, as loaders of huge pages do.
 */
static void move_to_anonymous(char *start, size_t size)
{
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    memcpy(copy, start, size);
    __builtin___clear_cache(copy, copy + size);
    CHECK(mprotect(copy, size, PROT_READ | PROT_EXEC) == 0 &&
          mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start);
    /* The kernel reports no mremap, but it does report these. */
    CHECK(mprotect(start, size, PROT_READ | PROT_WRITE | PROT_EXEC) == 0 &&
          mprotect(start, size, PROT_READ | PROT_EXEC) == 0);
}

static int move_code(struct dl_phdr_info *module, size_t info_size, void *name)
{
    (void)info_size;
    for (size_t i = 0; strcmp(module->dlpi_name, name) == 0 && i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        size_t before = segment->p_vaddr % (size_t)getpagesize();
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
            move_to_anonymous((char *)module->dlpi_addr + segment->p_vaddr - before,
                              before + segment->p_filesz);
    }
    return 0;
}

/* With an argument, it says when it has moved, and goes on until it is killed. */
SCENARIO(huge_text)
{
    dl_iterate_phdr(move_code, "");
    CHECK(!arguments[0] || write(STDOUT_FILENO, "moved\n", strlen("moved\n")) > 0);
    for (int round = 0; round < 10 || arguments[0]; round++) {
        heavy(30);
        light(10);
    }
}

SCENARIO(huge_library)
{
    void *library = dlopen(arguments[0], RTLD_NOW);

    dl_iterate_phdr(move_code, arguments[0]);
    run_plugin(library);
}

/* Each argument is a library, all of which are loaded before any is run. */
SCENARIO(many_libraries)
{
    for (char **path = arguments; *path; path++)
        CHECK(dlopen(*path, RTLD_NOW));
    for (char **path = arguments; *path; path++)
        ((plugin_function *)dlsym(dlopen(*path, RTLD_NOW), "plugin_a"))(10);
}

MAIN(ENTRY(deleted), ENTRY(memfd), ENTRY(archive), ENTRY(packed), ENTRY(huge_text),
     ENTRY(huge_library), ENTRY(many_libraries))

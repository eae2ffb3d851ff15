#include "channel/loadable.h"

#include "channel/python_path.h"
#include "channel/raw_files.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#if defined(__x86_64__)
#define OWN_MACHINE EM_X86_64
#define SYSTEM_LOADER "/lib64/ld-linux-x86-64.so.2"
#else
#define OWN_MACHINE EM_AARCH64
#define SYSTEM_LOADER "/lib/ld-linux-aarch64.so.1"
#endif

/* The library needs no symbol that is newer than this, or than the glibc that it was built with. */
#define NEWEST_NEEDED_VERSION "GLIBC_2.34"
#define BUILT_WITH_OLDER_GLIBC (!__GLIBC_PREREQ(2, 34))
#define DEFAULT_SEARCH_PATH "/bin:/usr/bin"
#define FIRST_LINE_SIZE 256 /* as much of a script as the kernel reads */
#define MOST_INTERPRETERS 5
#define MOST_DYNAMIC_ENTRIES 4096
#define LONGEST_LOADER_STRINGS 16384
#define LONGEST_PROGRAM_STRINGS ((size_t)256 << 10)
#define LONGEST_SOUGHT_STRING 24
#define BATCH 16

const char *skip_reason(enum skip_cause cause)
{
    static const char *const reasons[SKIP_CAUSE_COUNT] = {
        [SKIP_NONE] = "sampled",
        [SKIP_NOT_FOUND] = "not where it was looked for",
        [SKIP_UNREADABLE] = "not readable as a program or a script",
        [SKIP_OTHER_ABI] = "built for another ABI",
        [SKIP_STATIC] = "statically linked",
        [SKIP_OTHER_LIBC] = "built for musl or an older glibc",
        [SKIP_PRIVILEGED] = "setuid, setgid or given file capabilities",
        [SKIP_OUT_OF_REACH] = "out of reach, as another user or in another root or namespace",
        [SKIP_TRACED] = "run by a debugger or a tracer",
        [SKIP_OTHER_RECORDING] = "part of another recording",
        [SKIP_HUGE_ENVIRONMENT] = "given too large an environment",
        [SKIP_NOT_STARTED] = "one in which the library did not start",
        [SKIP_SANDBOXED] = "sandboxed by a seccomp filter",
        [SKIP_NO_TIMER] = "out of timers or counters",
        [SKIP_UNSEEN_START] = "started in a way that the library cannot see",
        [SKIP_UNSEEN_THREAD] = "a thread that signals do not reach, as in libc's own threads",
        [SKIP_UNSAMPLED_PARENT] = "started by a program that is not sampled",
        [SKIP_NOT_PYTHON] = "not Python",
    };

    return reasons[cause];
}

/* An ELF file of this machine's ABI. Offsets are zero for what it lacks. */
struct elf_file {
    int descriptor;
    Elf64_Ehdr header;
    uint64_t interpreter_offset;
    uint64_t strings_offset;
    uint64_t strings_size;
    uint64_t first_needed; /* among the strings */
    bool is_library;
};

/* The first segment of a type; for PT_LOAD, the one that holds `address`. All zeroes for none. */
static Elf64_Phdr find_segment(const struct elf_file *file, uint32_t type, uint64_t address)
{
    Elf64_Phdr batch[BATCH];

    for (size_t i = 0; i < file->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &batch[i % BATCH];
        if (i % BATCH == 0)
            read_at(file->descriptor, batch, sizeof batch,
                    file->header.e_phoff + i * sizeof *batch);
        if (segment->p_type == type &&
            (type != PT_LOAD || address - segment->p_vaddr < segment->p_filesz))
            return *segment;
    }
    return (Elf64_Phdr){0};
}

static void read_dynamic_section(struct elf_file *file)
{
    Elf64_Phdr dynamic = find_segment(file, PT_DYNAMIC, 0);
    Elf64_Dyn batch[4 * BATCH];
    const size_t batch_count = sizeof batch / sizeof *batch;

    for (size_t i = 0; i < dynamic.p_filesz / sizeof *batch && i < MOST_DYNAMIC_ENTRIES; i++) {
        const Elf64_Dyn *entry = &batch[i % batch_count];
        if (i % batch_count == 0)
            read_at(file->descriptor, batch, sizeof batch, dynamic.p_offset + i * sizeof *batch);
        if (entry->d_tag == DT_NEEDED && !file->first_needed) {
            file->first_needed = entry->d_un.d_val;
        } else if (entry->d_tag == DT_STRSZ) {
            file->strings_size = entry->d_un.d_val;
        } else if (entry->d_tag == DT_SONAME) {
            file->is_library = true;
        } else if (entry->d_tag == DT_STRTAB) {
            Elf64_Phdr segment = find_segment(file, PT_LOAD, entry->d_un.d_ptr);
            file->strings_offset = entry->d_un.d_ptr - segment.p_vaddr + segment.p_offset;
        }
    }
}

/* False for any other kind of file. */
static bool read_elf_file(int descriptor, struct elf_file *file)
{
    *file = (struct elf_file){.descriptor = descriptor};
    read_at(descriptor, &file->header, sizeof file->header, 0);
    if (!has_prefix((const char *)file->header.e_ident, ELFMAG) ||
        file->header.e_ident[EI_CLASS] != ELFCLASS64 || file->header.e_machine != OWN_MACHINE)
        return false;
    file->interpreter_offset = find_segment(file, PT_INTERP, 0).p_offset;
    read_dynamic_section(file);
    return true;
}

/* Whether the first `limit` bytes of the names of its symbols, versions and libraries have either
 * text in them. */
static bool has_dynamic_string(const struct elf_file *file, size_t limit, const char *first,
                               const char *second)
{
    char text[1024];
    const size_t step = sizeof text - LONGEST_SOUGHT_STRING;

    for (size_t at = 0; at < file->strings_size && at < limit; at += step) {
        read_text_at(file->descriptor, text, sizeof text, file->strings_offset + at);
        for (size_t i = 0; i < step; i++) {
            if ((text[i] == *first && has_prefix(text + i, first)) ||
                (text[i] == *second && has_prefix(text + i, second)))
                return true;
        }
    }
    return false;
}

/* A loader names the versions of the glibc that it belongs to. Old ones name too few to be told
 * apart, so of those only the system's is trusted. */
static bool is_suitable_loader(const struct elf_file *loader, bool is_systems)
{
    bool may_be_old = BUILT_WITH_OLDER_GLIBC && is_systems;
    const char *wanted = may_be_old ? "GLIBC_PRIVATE" : NEWEST_NEEDED_VERSION;

    return has_dynamic_string(loader, LONGEST_LOADER_STRINGS, wanted, wanted);
}

/* Python's own program exports its functions, or else names their library. */
static bool has_python(const struct elf_file *program)
{
    return has_dynamic_string(program, LONGEST_PROGRAM_STRINGS, "Py_GetVersion", "libpython");
}

static enum skip_cause check_interpreter(const struct elf_file *program)
{
    char path[2 * FIRST_LINE_SIZE];
    struct elf_file loader;

    read_text_at(program->descriptor, path, sizeof path, program->interpreter_offset);
    int descriptor = open_to_read(AT_FDCWD, path);
    if (descriptor < 0)
        return SKIP_NOT_FOUND;
    bool is_suitable = read_elf_file(descriptor, &loader) &&
                       is_suitable_loader(&loader, has_prefix(path, SYSTEM_LOADER));
    system_call(SYS_close, descriptor);
    return is_suitable ? SKIP_NONE : SKIP_OTHER_LIBC;
}

/* The loader then ignores LD_PRELOAD. */
static bool runs_with_privileges(int descriptor, const struct stat *status)
{
    uid_t user = (uid_t)system_call(SYS_getuid);
    gid_t group = (gid_t)system_call(SYS_getgid);
    struct statfs mount = {0};

    if (user != system_call(SYS_geteuid) || group != system_call(SYS_getegid))
        return true;
    bool asks_for_them =
        ((status->st_mode & S_ISUID) && status->st_uid != user) ||
        ((status->st_mode & S_ISGID) && status->st_gid != group) ||
        (user && system_call(SYS_fgetxattr, descriptor, "security.capability", NULL, 0) > 0);
    if (asks_for_them)
        system_call(SYS_fstatfs, descriptor, &mount);
    return asks_for_them && !(mount.f_flags & ST_NOSUID);
}

/* AddressSanitizer refuses to run unless its runtime is the first library, and ThreadSanitizer
 * would hold our signals back if it came after us. */
static void find_runtime(const struct elf_file *program, struct loadability *result)
{
    static const char *const prefixes[] = {"libasan.", "libtsan.", "liblsan.", "libhwasan.",
                                           "libclang_rt."};
    char *name = result->runtime;

    read_text_at(program->descriptor, name, sizeof result->runtime,
                 program->strings_offset + program->first_needed);
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
        if (has_prefix(name, prefixes[i]))
            return;
    }
    *name = '\0';
}

/* "ld.so [--option value]... program". With an option that has no value, such as --list, nothing is
 * found, and the library stays out. */
static const char *program_of_loader(char *const *arguments)
{
    char *const *word = arguments[0] ? arguments + 1 : arguments;

    while (word[0] && has_prefix(word[0], "--"))
        word += word[1] ? 2 : 1;
    return word[0] ? word[0] : "/";
}

/* One file on the way from a command to the program that runs. */
struct step {
    char *const *arguments;
    const char *next; /* the file that decides instead; NULL if this one has */
    char first_line[FIRST_LINE_SIZE];
    struct loadability result;
};

static enum skip_cause check_elf_file(int descriptor, const struct stat *status, struct step *step)
{
    struct elf_file program;

    if (!read_elf_file(descriptor, &program))
        return SKIP_OTHER_ABI;
    if (runs_with_privileges(descriptor, status))
        return SKIP_PRIVILEGED;
    if (program.interpreter_offset) {
        find_runtime(&program, &step->result);
        step->result.is_python = has_python(&program);
        return check_interpreter(&program);
    }
    if (!program.is_library)
        return SKIP_STATIC;
    if (!is_suitable_loader(&program, false))
        return SKIP_OTHER_LIBC;
    step->next = step->arguments ? program_of_loader(step->arguments) : NULL;
    return SKIP_NONE;
}

static enum skip_cause check_open_file(int descriptor, const struct stat *status, struct step *step)
{
    char *line = step->first_line;
    size_t size = read_at(descriptor, line, sizeof step->first_line - 1, 0);

    if (has_prefix(line, ELFMAG))
        return check_elf_file(descriptor, status, step);
    step->arguments = NULL;
    if (has_prefix(line, "#!")) {
        for (line += 2; *line == ' ' || *line == '\t';)
            line++;
        line[strcspn(line, " \t\n")] = '\0';
        step->next = line;
    } else if (size && strlen(line) == size) {
        step->next = "/bin/sh"; /* which execvp gives any text to */
    }
    step->result.uses_python_path |= script_uses_python_path(descriptor);
    return step->next ? SKIP_NONE : SKIP_UNREADABLE;
}

static enum skip_cause check_file(int folder, const char *path, struct step *step)
{
    struct stat status = {0};

    step->next = NULL;
    if (!is_regular(folder, path, &status))
        return SKIP_NOT_FOUND;
    int descriptor = *path ? open_to_read(folder, path) : folder;
    if (descriptor < 0)
        return SKIP_UNREADABLE;
    enum skip_cause cause = check_open_file(descriptor, &status, step);
    if (descriptor != folder)
        system_call(SYS_close, descriptor);
    return cause;
}

struct loadability check_program(int folder, const char *path, char *const *arguments)
{
    struct step step = {.arguments = arguments};

    step.result.cause = check_file(folder, path, &step);
    if (!step.result.cause && arguments && arguments[0])
        step.result.uses_python_path |= command_uses_python_path(path, arguments);
    for (int depth = 0; step.next && depth < MOST_INTERPRETERS; depth++)
        step.result.cause = check_file(AT_FDCWD, step.next, &step);
    if (step.next)
        step.result.cause = SKIP_UNREADABLE;
    return step.result;
}

struct loadability check_command(const char *name, const char *search_path, char *const *arguments)
{
    if (strchr(name, '/'))
        return check_program(AT_FDCWD, name, arguments);
    for (const char *folder = search_path ? search_path : DEFAULT_SEARCH_PATH;; folder++) {
        size_t length = strcspn(folder, ":");
        struct stat status = {0};
        if (length + strlen(name) >= PATH_MAX)
            break;
        char path[length + strlen(name) + sizeof "./"];
        memcpy(path, folder, length);
        stpcpy(stpcpy(path + length, length ? "/" : "./"), name);
        if (is_regular(AT_FDCWD, path, &status) &&
            system_call(SYS_faccessat, AT_FDCWD, path, X_OK) == 0)
            return check_program(AT_FDCWD, path, arguments);
        folder += length;
        if (!*folder)
            break;
    }
    return (struct loadability){.cause = SKIP_NOT_FOUND};
}

size_t preload_setting_size(const char *others, const char *runtime, const char *library)
{
    return sizeof PRELOAD_VARIABLE "=:" RUNTIME_JOINT + strlen(others ? others : "") +
           strlen(runtime) + strlen(library);
}

/* Ours goes last, since one of the others may have to be first. The build that wraps malloc must
 * come before another allocator, though, unless that is a sanitizer's. */
void write_preload_setting(char *setting, const char *others, const char *runtime,
                           const char *library)
{
    char *end = stpcpy(setting, PRELOAD_VARIABLE "=");

    if (others && *others && !*runtime && has_part(library, "/sonde/memory") &&
        !has_part(others, "san.") && !has_part(others, "clang_rt")) {
        stpcpy(stpcpy(stpcpy(end, library), ":"), others);
        return;
    }
    if (others)
        end = stpcpy(stpcpy(end, others), ":");
    if (*runtime)
        end = stpcpy(stpcpy(end, runtime), RUNTIME_JOINT);
    stpcpy(end, library);
}

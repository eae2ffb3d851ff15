#include "cli/input.h"

#include "analysis/disassembly.h"
#include "analysis/names.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/figures.h"
#include "formats/format.h"
#include "profile/merge.h"
#include "profile/reader.h"
#include "record/perf_import.h"
#include "sources/perf_data.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define PROFILE_SUFFIX ".sonde"

struct file_contents {
    struct bytes bytes;
    bool is_mapped;
    struct stat status;
};

static void contents_deinit(struct file_contents *contents)
{
    if (contents->is_mapped)
        munmap((void *)contents->bytes.data, contents->bytes.size);
    else
        free((void *)contents->bytes.data);
}

/* A pipe is welcome, as in `sonde report <(zcat stacks.gz)`. */
static bool contents_init(struct file_contents *contents, const char *path, struct error *error)
{
    AUTO_CLOSE int file =
        open(strcmp(path, "-") ? path : "/dev/stdin", O_RDONLY | O_CLOEXEC | O_NOCTTY);
    char_vector piped = {0};

    if (file < 0 && errno == ENOENT)
        return fail(error, "%s does not exist", path);
    if (file < 0 || fstat(file, &contents->status) != 0)
        return fail(error, "cannot open %s: %s", path, strerror(errno));
    if (S_ISFIFO(contents->status.st_mode)) {
        read_rest(file, &piped);
        contents->bytes = (struct bytes){(uint8_t *)piped.items, piped.count};
    } else if (!S_ISREG(contents->status.st_mode)) {
        return fail(error, "%s is not a file", path);
    } else if (contents->status.st_size) {
        void *data = mmap(NULL, (size_t)contents->status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
        if (data == MAP_FAILED)
            return fail(error, "cannot read %s: %s", path, strerror(errno));
        contents->bytes = (struct bytes){data, (size_t)contents->status.st_size};
        contents->is_mapped = true;
    }
    return contents->bytes.size || fail(error, "%s is empty", path);
}

static bool parse_contents(struct profile *profile, const struct foreign_file *file,
                           const struct search *search, struct error *error)
{
    if (is_sonde_file(file->contents))
        return profile_read(profile, file->contents, error);
    if (is_perf_data(file->contents))
        return import_perf_data(profile, file->contents, search->sysroot, error);
    for (const struct format *const *format = formats; *format; format++) {
        if ((*format)->recognize && (*format)->recognize(file->contents))
            return (*format)->import(profile, file, error);
    }
    if (file->contents.size >= SELFMAG && memcmp(file->contents.data, ELFMAG, SELFMAG) == 0)
        return fail(error, "is a program, not a profile; to profile it: sonde record -- %s",
                    file->path);
    return fail(error,
                "is not a profile: it is in neither Sonde's format nor another that Sonde reads");
}

static bool read_profile(struct profile *profile, const char *path, const struct search *search,
                         struct error *error)
{
    CLEANUP(contents_deinit) struct file_contents contents = {0};

    if (!contents_init(&contents, path, error))
        return false;
    if (!parse_contents(
            profile, &(struct foreign_file){contents.bytes, path, modified_time(&contents.status)},
            search, error))
        return fail(error, "%s %s", path, error->message);
    profile_scale_multiplexed(profile);
    vector_each (run, &profile->runs) {
        if (!(run->flags & RUN_FINISHED)) {
            say("%s is unfinished: it is still being recorded, its recorder was killed, or it was "
                "cut short. "
                "It covers the first %s",
                path, time_figure(run->elapsed, run->elapsed).text);
            break;
        }
    }
    return true;
}

static bool is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void keep_matching(const char *folder, const name_list *names, bool wants_flat_files,
                          name_list *paths)
{
    vector_each (name, names) {
        if (wants_flat_files ? strstr(*name, ".hpcrun-flat.") != NULL
                             : ends_with(*name, PROFILE_SUFFIX))
            vector_push(paths,
                        format_text("%s%s%s", folder, ends_with(folder, "/") ? "" : "/", *name));
    }
}

/* Flat files count only where there is no profile, which would hold the same samples. */
static bool list_profiles(const char *folder, name_list *paths, struct error *error)
{
    CLEANUP(name_list_deinit) name_list names = list_folder(folder);

    if (errno)
        return fail(error, "cannot open %s: %s", folder, strerror(errno));
    keep_matching(folder, &names, false, paths);
    if (!paths->count)
        keep_matching(folder, &names, true, paths);
    return paths->count ||
           fail(error, "there is no profile in %s; make one with: sonde record -- COMMAND",
                strcmp(folder, ".") ? folder : "this folder");
}

static char *newest_profile(struct error *error)
{
    CLEANUP(name_list_deinit) name_list paths = {0};
    const char *newest = NULL;
    uint64_t newest_time = 0;
    struct stat status;

    if (!list_profiles(".", &paths, error))
        return NULL;
    vector_each (path, &paths) {
        uint64_t time = stat(*path, &status) == 0 ? modified_time(&status) : 0;
        if (time >= newest_time) {
            newest = *path;
            newest_time = time;
        }
    }
    return copy_text(base_name(newest));
}

static bool add_file(struct profile *whole, const char *path, const struct search *search,
                     struct error *error)
{
    CLEANUP(profile_deinit) struct profile part;

    profile_init(&part);
    if (!read_profile(&part, path, search, error))
        return false;
    profile_merge(whole, &part);
    return true;
}

/* One bad file in a folder does not cost the user the others. */
static bool add_folder(struct profile *whole, const char *path, const struct search *search,
                       struct error *error)
{
    CLEANUP(name_list_deinit) name_list files = {0};
    size_t read = 0;

    if (!list_profiles(path, &files, error))
        return false;
    vector_each (file, &files) {
        if (add_file(whole, *file, search, error))
            read++;
        else
            say("left out: %s", error->message);
    }
    return read || fail(error, "none of the profiles in %s can be read", path);
}

bool read_profiles(struct profile *profile, const char *const *paths, size_t count,
                   struct search *search, struct error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (!(is_folder(paths[i]) ? add_folder
              : count == 1        ? read_profile
                                  : add_file)(profile, paths[i], search, error))
            return false;
    }
    name_all_locations(profile, search);
    return true;
}

static bool load(struct input *input, const char *const *paths, size_t count,
                 struct input_options *options, struct error *error)
{
    *input = (struct input){0};
    profile_init(&input->profile);
    if (count > 1)
        input->label = format_text("%s and %zu more", paths[0], count - 1);
    else
        input->label = count ? copy_text(paths[0]) : newest_profile(error);
    if (!input->label)
        return false;
    if (!count)
        say("reading %s", input->label);
    if (!read_profiles(&input->profile, count ? paths : (const char *[]){input->label},
                       count ? count : 1, &options->search, error))
        return false;
    if (options->filter.with_loops) {
        struct disassembler *disassembler = disassembler_create(&input->profile, &options->search);
        disassembler_find_loops(disassembler, &input->profile);
        disassembler_destroy(disassembler);
    }
    vector_each (formula, &options->formulas) {
        if (!derived_list_add(&input->derived, &input->profile, *formula, error))
            return false;
    }
    return selection_init(&input->selection, &input->profile, &options->filter, error);
}

bool input_open(struct input *input, struct input_options *options, struct error *error)
{
    return load(input, options->paths.items, options->paths.count, options, error);
}

bool input_load_pair(struct input sides[2], struct input_options *options, struct error *error)
{
    const struct profile *first = &sides[0].profile;

    if (!load(&sides[0], &options->paths.items[0], 1, options, error))
        return false;
    options->filter.metric =
        profile_text(first, first->metrics.items[sides[0].selection.metric].name);
    return load(&sides[1], &options->paths.items[1], 1, options, error);
}

void input_deinit(struct input *input)
{
    selection_deinit(&input->selection);
    profile_deinit(&input->profile);
    derived_list_deinit(&input->derived);
    free(input->label);
}

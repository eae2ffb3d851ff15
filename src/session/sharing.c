#include "session/sharing.h"

#include "analysis/matching.h"
#include "base/console.h"
#include "base/file.h"
#include "base/text.h"
#include "formats/page.h"
#include "profile/privacy.h"
#include "report/efficiency_text.h"
#include "report/overview.h"
#include "session/destination.h"

#include <spawn.h>
#include <unistd.h>

#define MOST_THREAD_TRACKS 256

struct export
{
    const struct format *format;
    struct export_request request;
};

static bool export_to_stream(FILE *stream, void *context, struct error *error)
{
    struct export *export = context;

    export->request.stream = stream;
    return export->format->export(&export->request, error);
}

bool write_export(struct share_request *request, const struct format *format, struct error *error)
{
    CLEANUP(input_deinit) struct input input;
    struct output_rules rules = {.format = format, .inputs = &request->input.paths};
    struct export export = {.format = format,
                            .request = {.selection = &input.selection,
                                        .tasks = request->tasks,
                                        .search = &request->input.search,
                                        .inputs = &request->input.paths,
                                        .folder = request->output ? request->output : "."}};

    request->input.needs_only_stacks = format->needs_only_stacks && !request->tasks;
    request->input.filter.with_interpreter |= format->needs_instructions;
    request->input.filter.with_loops |= format->needs_loops;
    if (!input_open(&input, &request->input, error))
        return false;
    if (!request->with_arguments)
        profile_forget_arguments(&input.profile);
    if (format->is_several_files)
        return make_folders(export.request.folder, 0777, error) &&
               format->export(&export.request, error);
    return write_destination(request->output, &rules, export_to_stream, &export, error);
}

/* Both inputs of a comparison, or only the first. */
struct view {
    struct input sides[SIDE_COUNT];
    struct page_request page;
};

static void view_deinit(struct view *view)
{
    input_deinit(&view->sides[BEFORE]);
    input_deinit(&view->sides[AFTER]);
    vector_deinit(&view->page.embedded_files);
}

static void describe(FILE *stream, const struct input *input, const char *side)
{
    const struct profile *profile = &input->profile;
    const struct run *run = profile->runs.items;
    struct census census = take_census(profile);

    fputs(side, stream);
    print_run_line(stream, profile, &census);
    if (!*side) {
        print_times_line(stream, &census);
        print_usage_line(stream, &census);
        print_efficiency_line(stream, &input->selection);
    }
    print_samples_line(stream, &census);
    if (run->host)
        print_line(stream, "%s, %s, %s", profile_text(profile, run->host),
                   profile_text(profile, run->processor), profile_text(profile, run->system));
    if (input->selection.is_partial)
        print_line(stream, "Filtered: shares are of what the filters kept");
}

/* The first side becomes a profile of both. Arguments are forgotten last, since filters read them.
 */
static bool join_sides(struct view *view, const struct filter *filter, struct error *error)
{
    struct input *both = &view->sides[BEFORE];

    view->page.runs_before = both->profile.runs.count;
    view->page.with_code = false;
    selection_deinit(&both->selection);
    join_profiles(&both->profile, &view->sides[AFTER].profile);
    return selection_init(&both->selection, &both->profile, filter, error);
}

/* The caller frees the result. */
static char *make_heading(struct view *view, const struct view_request *request)
{
    char *heading = NULL;
    size_t size;
    FILE *stream = open_memstream(&heading, &size);

    for (enum side side = BEFORE; side <= (request->is_diff ? AFTER : BEFORE); side++) {
        struct profile *profile = &view->sides[side].profile;
        if (!request->share.with_arguments)
            profile_forget_run_arguments(profile);
        describe(stream, &view->sides[side],
                 !request->is_diff ? ""
                 : side == BEFORE  ? "Before: "
                                   : "After: ");
    }
    fclose(stream);
    return heading;
}

static unsigned default_tracks(const struct profile *profile)
{
    struct census census = take_census(profile);

    if (census.ranks > 1)
        return BY_RANK;
    return census.threads > MOST_THREAD_TRACKS && census.processes > 1 ? BY_PROCESS : BY_THREAD;
}

static char *default_path(const struct view_request *request)
{
    AUTO_FREE char *read = realpath(*vector_last(&request->share.input.paths), NULL);
    char *name = read ? (char *)base_name(read) : NULL;

    if (name && ends_with(name, ".sonde"))
        *strrchr(name, '.') = '\0';
    return format_text("%s%s.sonde.html", name ? name : "profile", request->is_diff ? "-diff" : "");
}

static bool page_to_stream(FILE *stream, void *context, struct error *error)
{
    (void)error;
    write_page(stream, context);
    return true;
}

static void announce(const struct page_request *page, const char *path)
{
    say("wrote %s%s", path,
        page->embedded_files.count ? ", with source from these files (--no-source leaves it out):"
                                   : "");
    vector_each (file, &page->embedded_files)
        print_line(stderr, "  %s", profile_text(page->selection->profile, *file));
}

static void open_in_browser(const char *path)
{
    AUTO_FREE char *whole_path = realpath(path, NULL);
    pid_t opener;

    if (whole_path && isatty(STDERR_FILENO) && (getenv("DISPLAY") || getenv("WAYLAND_DISPLAY")))
        posix_spawnp(&opener, "xdg-open", NULL, NULL, (char *[]){"xdg-open", whole_path, NULL},
                     environ);
}

bool write_view(struct view_request *request, struct error *error)
{
    struct input_options *options = &request->share.input;
    CLEANUP(view_deinit)
    struct view view = {.page = {.selection = &view.sides[BEFORE].selection,
                                 .with_code = request->with_code,
                                 .derived = &view.sides[BEFORE].derived,
                                 .search = &options->search,
                                 .source_maps = &options->source_maps}};
    struct profile *profile = &view.sides[BEFORE].profile;

    if (!(request->is_diff ? input_load_pair : input_open)(view.sides, options, error))
        return false;
    AUTO_FREE char *heading = make_heading(&view, request);
    if (request->is_diff && !join_sides(&view, &options->filter, error))
        return false;
    if (!request->share.with_arguments)
        profile_forget_arguments(profile);
    view.page.heading = heading;
    view.page.tracks = request->share.tasks ? request->share.tasks : default_tracks(profile);

    const char *output = request->share.output;
    AUTO_FREE char *path = output ? copy_text(output) : default_path(request);
    if (!write_destination(path, &(struct output_rules){.inputs = &options->paths}, page_to_stream,
                           &view.page, error))
        return false;
    announce(&view.page, path);
    if (request->opens_page)
        open_in_browser(path);
    return true;
}

#include "base/text.h"
#include "cli/input_options.h"
#include "formats/page.h"
#include "profile/figures.h"
#include "profile/merge.h"
#include "report/overview.h"
#include "session/destination.h"

#include <spawn.h>
#include <unistd.h>

#define MOST_THREAD_TRACKS 256

enum {
    OPTION_DIFF = 0x100,
    OPTION_NO_SOURCE,
    OPTION_NO_OPEN,
    OPTION_BY
};

struct view {
    struct input_options options;
    const char *path;
    bool is_diff;
    bool opens_page;
    struct input sides[2];
    struct page_request request;
};

static const struct argp_option options[] = {
    {"output", 'o', "PAGE", 0, "Write here, not as FILE.sonde.html", 0},
    {"diff", OPTION_DIFF, NULL, 0, "Compare two profiles: BEFORE and AFTER", 0},
    {"by", OPTION_BY, "TASK", 0,
     "Give the timeline a track for each thread, process, command or rank", 0},
    {"no-source", OPTION_NO_SOURCE, NULL, 0, "Leave source and instructions out of the page", 0},
    {"no-open", OPTION_NO_OPEN, NULL, 0, "Do not start a browser", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct view *view = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &view->options;
        break;
    case 'o':
        view->path = text;
        break;
    case OPTION_DIFF:
        view->is_diff = true;
        break;
    case OPTION_BY:
        view->request.tracks = parse_grouping(state, text) & GROUPS_TASKS;
        break;
    case OPTION_NO_SOURCE:
        view->request.with_code = false;
        break;
    case OPTION_NO_OPEN:
        view->opens_page = false;
        break;
    case ARGP_KEY_END:
        if (view->is_diff && view->options.paths.count != 2)
            usage_error(state, "--diff takes two profiles or folders: BEFORE and AFTER");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "[FILE...]\n--diff BEFORE AFTER",
    .doc = "Writes one HTML page that needs no server or network, and opens it if there is a "
           "desktop.\v"
           "Examples:\n"
           "  sonde view\n"
           "  sonde view --loops -o page.html first.sonde",
    .children = (const struct argp_child[]){{.argp = &input_parser}, {0}},
};

static void describe(FILE *stream, const struct input *input, const char *side)
{
    const struct profile *profile = &input->profile;
    const struct run *run = profile->runs.items;
    struct census census = take_census(profile);

    fputs(side, stream);
    print_run_line(stream, profile, &census);
    if (!*side)
        print_times_line(stream, &census);
    print_samples_line(stream, &census);
    if (run->host)
        print_line(stream, "%s, %s, %s", profile_text(profile, run->host),
                   profile_text(profile, run->processor), profile_text(profile, run->system));
    if (input->selection.is_partial)
        print_line(stream, "Filtered: shares are of what the filters kept");
}

/* Makes the first side a profile of both, in which functions of one name are one function. */
static bool join_sides(struct view *view, struct error *error)
{
    struct profile *profile = &view->sides[0].profile;

    view->request.runs_before = profile->runs.count;
    view->request.with_code = false;
    selection_deinit(&view->sides[0].selection);
    profile_merge(profile, &view->sides[1].profile);
    AUTO_FREE uint32_t *first_of_name =
        allocate(profile->strings.texts.count, sizeof *first_of_name);
    vector_each (frame, &profile->frames) {
        uint32_t *first = &first_of_name[profile->functions.items[frame->function].name];
        frame->function = *first = *first ? *first : frame->function;
    }
    return selection_init(&view->sides[0].selection, profile, &view->options.filter, error);
}

static bool write_view(FILE *stream, void *context, struct error *error)
{
    (void)error;
    write_page(stream, context);
    return true;
}

static void announce(const struct view *view, const char *path)
{
    const id_vector *files = &view->request.embedded_files;
    AUTO_FREE char *whole_path = realpath(path, NULL);
    pid_t opener;

    say("wrote %s%s", path,
        files->count ? ", with source from these files (--no-source leaves it out):" : "");
    vector_each (file, files)
        print_line(stderr, "  %s", profile_text(&view->sides[0].profile, *file));
    if (view->opens_page && whole_path && isatty(STDERR_FILENO) &&
        (getenv("DISPLAY") || getenv("WAYLAND_DISPLAY")))
        posix_spawnp(&opener, "xdg-open", NULL, NULL, (char *[]){"xdg-open", whole_path, NULL},
                     environ);
}

static char *default_path(const struct view *view)
{
    AUTO_FREE char *read = realpath(view->options.paths.count ? *vector_last(&view->options.paths)
                                                              : view->sides[0].label,
                                    NULL);
    char *name = read ? (char *)base_name(read) : NULL;

    if (name && ends_with(name, ".sonde"))
        *strrchr(name, '.') = '\0';
    return format_text("%s%s.sonde.html", name ? name : "profile", view->is_diff ? "-diff" : "");
}

static bool make_page(struct view *view, struct error *error)
{
    AUTO_FREE char *heading = NULL;
    size_t size;

    if (!(view->is_diff ? input_load_pair : input_open)(view->sides, &view->options, error))
        return false;
    FILE *stream = open_memstream(&heading, &size);
    describe(stream, &view->sides[0], view->is_diff ? "Before: " : "");
    if (view->is_diff)
        describe(stream, &view->sides[1], "After: ");
    fclose(stream);
    if (view->is_diff && !join_sides(view, error))
        return false;

    struct census census = take_census(&view->sides[0].profile);
    AUTO_FREE char *path = view->path ? copy_text(view->path) : default_path(view);
    if (!view->request.tracks)
        view->request.tracks = census.ranks > 1 ? BY_RANK
                               : census.threads > MOST_THREAD_TRACKS && census.processes > 1
                                   ? BY_PROCESS
                                   : BY_THREAD;
    view->request.heading = heading;
    if (!write_output(path, write_view, &view->request, error))
        return false;
    announce(view, path);
    return true;
}

int command_view(int count, char **arguments)
{
    struct view view = {.opens_page = true,
                        .request = {.selection = &view.sides[0].selection,
                                    .with_code = true,
                                    .derived = &view.sides[0].derived,
                                    .search = &view.options.search,
                                    .source_maps = &view.options.source_maps}};
    struct error error;

    argp_parse(&parser, count, arguments, 0, NULL, &view);
    bool is_done = make_page(&view, &error);
    input_deinit(&view.sides[0]);
    input_deinit(&view.sides[1]);
    vector_deinit(&view.request.embedded_files);
    input_options_deinit(&view.options);
    return is_done ? EXIT_SUCCESS : report_failure(&error);
}

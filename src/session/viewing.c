#include "session/viewing.h"

#include "base/console.h"
#include "base/file.h"
#include "base/text.h"
#include "formats/page.h"
#include "formats/reading.h"
#include "profile/figures.h"
#include "profile/privacy.h"
#include "report/efficiency_text.h"
#include "report/heap_summary.h"
#include "report/overview.h"
#include "session/destination.h"

#include <spawn.h>
#include <unistd.h>

#define MOST_THREAD_TRACKS 4096
#define MOST_NAMED_RANKS 20

static const char *const side_prefixes[] = {[BEFORE] = "Before: ", [AFTER] = "After: "};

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

/* What `print` says of an input. The caller frees the result. */
static char *printed(void (*print)(FILE *, const struct input *, const char *side),
                     const struct input *input, const char *side)
{
    char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    print(stream, input, side);
    fclose(stream);
    return text;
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

/* A comparison has a title, and then each side on a line. The caller frees the result. */
static char *make_heading(const struct page_request *page)
{
    const struct profile *last = &page->sides[page->side_count - 1].profile;
    char_vector heading = {0};

    if (page->side_count == 1)
        return printed(describe, page->sides, "");
    AUTO_FREE char *program = printable(profile_text(last, last->runs.items[0].command));
    text_format(&heading, "%s, before and after\n", program);
    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        AUTO_FREE char *lines = printed(describe, &page->sides[side], side_prefixes[side]);
        for (char *rest = lines; rest && *rest;) {
            const char *line = strsep(&rest, "\n");
            text_format(&heading, "%s%s", line, rest && *rest ? "; " : "\n");
        }
    }
    return heading.items;
}

static void warn_of_unfinished(FILE *stream, const struct profile *profile, const char *side)
{
    AUTO_VECTOR char_vector ranks = {0};
    size_t count = 0;

    vector_each (run, &profile->runs) {
        if (!(run->flags & RUN_FINISHED) && count++ < MOST_NAMED_RANKS &&
            (run->flags & RUN_HAS_RANK))
            text_format(&ranks, "%s%u", ranks.count ? ", " : "", run->rank);
    }
    if (ranks.count)
        print_line(stream, "%sRanks that are unfinished, so that their costs are too low: %s%s.",
                   side, ranks.items, count > MOST_NAMED_RANKS ? " and more" : "");
    else if (count)
        print_line(stream, "%s%s unfinished, so its end is missing.", side,
                   profile->runs.count > 1 ? "A run is" : "The recording is");
}

/* Whoever is sent the page has not seen what reading said on stderr. */
static void warn(FILE *stream, const struct input *input, const char *side)
{
    AUTO_FREE char *missing = missing_ranks(&input->profile);

    if (missing)
        print_line(stream, "%sRanks that are missing: %s.", side, missing);
    warn_of_unfinished(stream, &input->profile, side);
    if (input->files_left_out)
        print_line(stream, "%s%s could not be read.", side,
                   counted(input->files_left_out, "file", "files").text);
    if (input->selection.heap_peaks_us)
        print_heap_warnings(stream, &input->profile);
}

/* The caller frees the result. */
static char *make_warnings(const struct page_request *page)
{
    if (page->side_count == 1)
        return printed(warn, page->sides, "");
    AUTO_FREE char *before = printed(warn, &page->sides[BEFORE], side_prefixes[BEFORE]);
    AUTO_FREE char *after = printed(warn, &page->sides[AFTER], side_prefixes[AFTER]);
    return format_text("%s%s", before, after);
}

static unsigned default_tracks(const struct profile *profile)
{
    struct census census = take_census(profile);

    if (census.threads <= MOST_THREAD_TRACKS || census.processes == 1)
        return BY_THREAD;
    return census.ranks > 1 ? BY_RANK : BY_PROCESS;
}

static bool keeps_any(const struct selection *selection)
{
    vector_each (sample, &selection->profile->samples) {
        if (selection_step(selection, sample) != DROPPED_STACK)
            return true;
    }
    return !selection->is_partial;
}

static const char *unit_of(const struct input *input)
{
    return profile_text(&input->profile,
                        input->profile.metrics.items[input->selection.metric].unit);
}

static bool check_sides(const struct page_request *page, struct error *error)
{
    const struct input *first = &page->sides[BEFORE];
    const struct input *last = &page->sides[page->side_count - 1];

    if (strcmp(unit_of(first), unit_of(last)) != 0)
        return fail(error, "the first profile counts in '%s' and the second in '%s'",
                    unit_of(first), unit_of(last));
    return keeps_any(&first->selection) || keeps_any(&last->selection) ||
           fail(error, "the filters keep nothing, so no page was written");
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
        print_line(stderr, "  %s", *file);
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
    struct view view = {.page = {.sides = view.sides,
                                 .side_count = request->is_diff ? SIDE_COUNT : 1,
                                 .with_code = request->with_code,
                                 .search = &options->search,
                                 .source_maps = &options->source_maps}};

    if (!(request->is_diff ? input_load_pair : input_open)(view.sides, options, error) ||
        !check_sides(&view.page, error))
        return false;
    /* Not sooner, since filters read them. */
    for (size_t side = 0; side < view.page.side_count && !request->share.with_arguments; side++)
        profile_forget_arguments(&view.sides[side].profile);
    AUTO_FREE char *heading = make_heading(&view.page);
    AUTO_FREE char *warnings = make_warnings(&view.page);
    view.page.heading = heading;
    view.page.warnings = warnings;
    view.page.tracks =
        request->share.tasks ? request->share.tasks : default_tracks(&view.sides[BEFORE].profile);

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

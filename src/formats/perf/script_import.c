#include "base/console.h"
#include "base/text.h"
#include "formats/perf/script.h"
#include "formats/perf/script_rows.h"
#include "formats/perf/script_stack.h"
#include "profile/figures.h"
#include "profile/limits.h"

#define OTHER_RECORD "PERF_RECORD_"
#define LOST_RECORD "PERF_RECORD_LOST lost "

enum place {
    BETWEEN_SAMPLES,
    AFTER_HEADER,
    IN_STACK,          /* it has had a frame on a line of its own */
    AFTER_OTHER_RECORD /* as --show-mmap-events prints, perhaps on several lines */
};

struct reader {
    struct profile *profile;
    struct cursor text;
    struct script_rows rows;
    struct script_stack stack;
    enum place place;
    struct script_header header;
    bool has_headers;
    size_t line_number;
    size_t stray_lines;
    size_t first_stray_line;
};

static void reader_deinit(struct reader *reader)
{
    script_rows_deinit(&reader->rows);
    script_stack_deinit(&reader->stack);
}

static bool begins_with(struct slice slice, const char *prefix)
{
    return slice_length(slice) >= strlen(prefix) &&
           memcmp(slice.start, prefix, strlen(prefix)) == 0;
}

/* A stack is looked for first: a tracepoint's fields may look like a frame. */
static void take_sampled_frame(struct reader *reader)
{
    struct script_frame frame;

    if (reader->place == AFTER_HEADER && !reader->stack.frames.count &&
        parse_sampled_frame(&reader->header, &frame))
        script_stack_add_frame(&reader->stack, &frame);
}

static void end_sample(struct reader *reader)
{
    struct profile *profile = reader->profile;

    if (reader->place == AFTER_HEADER || reader->place == IN_STACK) {
        struct sample sample = script_rows_sample(&reader->rows, &reader->header);
        bool has_stack = reader->place == IN_STACK;
        take_sampled_frame(reader);
        uint32_t root = has_stack ? 0 : profile_marker_node(profile, 0, MARKER_TRUNCATED);
        sample.quality =
            !has_stack && reader->stack.frames.count ? QUALITY_NO_STACK : QUALITY_IMPORTED;
        sample.stack = reader->stack.frames.count
                           ? script_stack_take(&reader->stack, root)
                           : profile_marker_node(profile, root, MARKER_UNKNOWN);
        vector_push(&profile->samples, sample);
    }
    reader->place = BETWEEN_SAMPLES;
}

static void begin_sample(struct reader *reader, const struct script_header *header)
{
    struct slice rest = {.start = trimmed_start(header->rest.start, header->rest.end),
                         .end = header->rest.end};

    end_sample(reader);
    reader->header = *header;
    reader->has_headers = true;
    reader->place = AFTER_HEADER;
    if (!begins_with(rest, OTHER_RECORD) && !begins_with(header->event, OTHER_RECORD))
        return;
    reader->place = AFTER_OTHER_RECORD;
    if (begins_with(rest, LOST_RECORD)) {
        AUTO_FREE char *count = strndup(rest.start, slice_length(rest));
        profile_edit_run(reader->profile, 0)->lost +=
            count ? (uint32_t)strtoul(count + strlen(LOST_RECORD), NULL, 10) : 0;
    }
}

/* `perf script --header` prints these. */
static void take_comment(struct reader *reader, struct slice line)
{
    struct run *run = profile_edit_run(reader->profile, 0);
    const struct {
        const char *prefix;
        uint32_t *text;
    } facts[] = {{"# hostname : ", &run->host},
                 {"# os release : ", &run->system},
                 {"# cpudesc : ", &run->processor},
                 {"# cmdline : ", &run->command}};

    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        if (!begins_with(line, facts[i].prefix))
            continue;
        line.start += strlen(facts[i].prefix);
        *facts[i].text = intern_bytes(&reader->profile->strings, line.start,
                                      strnlen(line.start, slice_length(line)));
        return;
    }
}

/* With `-F ip,sym` there are no headers. Then stacks are indented by a tab, and any other frame is
 * a sample of its own. */
static bool take_frame_with_no_header(struct reader *reader, struct slice line)
{
    struct script_frame frame;

    if (!parse_script_frame(line, &frame))
        return false;
    if (reader->place != IN_STACK)
        end_sample(reader);
    parse_bare_header((struct slice){.start = line.end, .end = line.end}, &reader->header);
    reader->place = *line.start == '\t' ? IN_STACK : AFTER_HEADER;
    return script_stack_add_line(&reader->stack, line);
}

static bool take_frame(struct reader *reader, struct slice line)
{
    if (!reader->has_headers)
        return take_frame_with_no_header(reader, line);
    if (reader->place == BETWEEN_SAMPLES || !script_stack_add_line(&reader->stack, line))
        return false;
    reader->place = IN_STACK;
    return true;
}

static bool take_source(struct reader *reader, struct slice line)
{
    struct script_source source;

    if (!parse_script_source(line, &source))
        return false;
    take_sampled_frame(reader);
    if (reader->stack.frames.count)
        script_stack_add_source(&reader->stack, &source);
    return reader->stack.frames.count;
}

static bool is_before_stack(const struct reader *reader)
{
    struct cursor ahead = reader->text;

    return ahead.left && has_perfs_indent(next_line(&ahead));
}

/* False if it is of no known kind. */
static bool take_line(struct reader *reader, struct slice line)
{
    struct script_header header;

    if (!slice_length(line)) {
        end_sample(reader);
    } else if (*line.start == '#') {
        take_comment(reader, line);
    } else if (*line.start == '\t' && reader->place != AFTER_OTHER_RECORD) {
        return take_frame(reader, line);
    } else if (parse_script_header(line, &header)) {
        begin_sample(reader, &header);
    } else if (reader->place == AFTER_OTHER_RECORD || begins_with(line, OTHER_RECORD)) {
        return true;
    } else if (reader->place == BETWEEN_SAMPLES && is_before_stack(reader)) {
        parse_bare_header(line, &header);
        begin_sample(reader, &header);
    } else {
        return take_source(reader, line) || take_frame(reader, line);
    }
    return true;
}

/* The text may have been cut, and begin within a stack. */
static bool has_header_soon(struct cursor text)
{
    struct script_header header;

    for (size_t i = 0; text.left && i < LINES_SEARCHED; i++) {
        struct slice line = next_line(&text);
        if (!begins_with(line, "#") && parse_script_header(line, &header))
            return true;
    }
    return false;
}

bool import_perf_script(struct profile *profile, const struct foreign_file *file,
                        struct error *error)
{
    CLEANUP(reader_deinit)
    struct reader reader = {.profile = profile,
                            .text = cursor_from(without_byte_order_mark(file->contents), 0),
                            .rows.profile = profile,
                            .stack.profile = profile};

    reader.has_headers = has_header_soon(reader.text);
    vector_push(&profile->runs, {.engine = profile_string(profile, "perf-script"),
                                 .command = profile_string(profile, base_name(file->path)),
                                 .flags = RUN_FINISHED});
    while (reader.text.left && profile->metrics.count <= MAX_METRICS) {
        reader.line_number++;
        if (!take_line(&reader, next_line(&reader.text)) && !reader.stray_lines++)
            reader.first_stray_line = reader.line_number;
    }
    end_sample(&reader);
    if (reader.stray_lines > reader.line_number / 2)
        return fail(error,
                    "looks like the text of perf script, but most lines, the first of them line "
                    "%zu, are neither a sample nor a frame",
                    reader.first_stray_line);
    if (!profile->samples.count)
        return fail(error, "is the text of perf script, with no samples");
    if (reader.stray_lines)
        say("%s: left out %s that cannot be a sample or a frame, from line %zu on", file->path,
            counted(reader.stray_lines, "line", "lines").text, reader.first_stray_line);
    script_rows_finish(&reader.rows);
    return true;
}

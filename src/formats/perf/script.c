#include "formats/perf/script.h"

#include "base/text.h"
#include "formats/perf/script_line.h"

/* A log may have times and events too, and folded stacks an address and then a number. */
static bool is_plainly_perfs(struct slice line)
{
    struct script_header header;
    struct script_frame frame;
    bool is_header = parse_script_header(line, &header);

    if (is_header && header.has_time && header.has_tid && slice_length(header.event))
        return true;
    if (!(is_header ? parse_sampled_frame(&header, &frame) : parse_script_frame(line, &frame)))
        return false;
    return frame.has_module || (slice_length(frame.symbol) && !is_digit(*frame.symbol.start));
}

static bool recognize(struct bytes contents)
{
    struct cursor text = cursor_from(without_byte_order_mark(contents), 0);

    for (size_t searched = 0; text.left && searched < LINES_SEARCHED;) {
        struct slice line = next_line(&text);
        if (!slice_length(line) || *line.start == '#')
            continue;
        if (memchr(line.start, '\0', slice_length(line)))
            return false;
        if (is_plainly_perfs(line))
            return true;
        searched++;
    }
    return false;
}

/* An export begins with a header, which has both IDs and no CPU. */
static bool is_from_other_tool(struct bytes contents)
{
    struct cursor text = cursor_from(contents, 0);
    struct script_header header;

    return !parse_script_header(next_line(&text), &header) || !header.has_pid || header.has_cpu;
}

const struct format perf_script_format = {
    .name = "perf-script",
    .description = "each sample, as perf script prints it",
    .export = export_perf_script,
    .recognize = recognize,
    .import = import_perf_script,
    .is_from_other_tool = is_from_other_tool,
};

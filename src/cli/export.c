#include "base/file.h"
#include "base/text.h"
#include "cli/input_options.h"
#include "formats/format.h"
#include "session/destination.h"

#include <unistd.h>

enum {
    OPTION_BY = 0x100
};

struct export_options {
    struct input_options input;
    const struct format *format;
    const char *path;
    struct export_request request;
};

static const struct argp_option options[] = {
    {"format", 'f', "FORMAT", 0, "One of those below", 0},
    {"output", 'o', "PATH", 0,
     "Write here instead of to stdout; a folder, for a format of several files", 0},
    {"by", OPTION_BY, "TASK", 0,
     "Keep each thread, process, command or rank apart, as a root frame", 0},
    {0},
};

static const struct format *parse_format(const struct argp_state *state, const char *text)
{
    const char *names[32] = {0};

    for (size_t i = 0; formats[i]; i++)
        names[i] = formats[i]->name;
    return formats[parse_choice(state, "-f", text, names)];
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct export_options *export = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &export->input;
        break;
    case 'f':
        export->format = parse_format(state, text);
        break;
    case 'o':
        export->path = text;
        break;
    case OPTION_BY:
        export->request.tasks |= parse_grouping(state, text) & GROUPS_TASKS;
        break;
    case ARGP_KEY_END:
        if (!export->format)
            usage_error(state, "export needs a format, as in -f folded");
        if (export->input.formulas.count)
            usage_error(state, "--derive is for report, annotate and view");
        if (export->format->is_binary && !export->path && isatty(STDOUT_FILENO))
            usage_error(state, "%s is not text; name a file with -o", export->format->name);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static char *list_formats(int key, const char *text, void *input)
{
    char_vector help = {0};

    (void)input;
    if (key != ARGP_KEY_HELP_POST_DOC)
        return (char *)text;
    text_append(&help, "Formats:\n");
    for (const struct format *const *format = formats; *format; format++)
        text_format(&help, "  %-20s %s\n", (*format)->name, (*format)->description);
    text_format(&help, "\n%s", text);
    return help.items;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "-f FORMAT [FILE]",
    .doc = "Writes a profile in another tool's format, with the filters applied.\v"
           "Examples:\n"
           "  sonde export -f folded --no-inline -o stacks.txt\n"
           "  sonde export -f pprof -o profile.pb.gz first.sonde",
    .children = (const struct argp_child[]){{.argp = &input_parser}, {0}},
    .help_filter = list_formats,
};

static bool write_format(FILE *stream, void *context, struct error *error)
{
    struct export_options *export = context;

    export->request.stream = stream;
    return export->format->export(&export->request, error);
}

static bool export_to_folder(struct export_options *export, struct error *error)
{
    export->request.folder = export->path ? export->path : ".";
    return make_folders(export->request.folder, 0777, error) &&
           export->format->export(&export->request, error);
}

int command_export(int count, char **arguments)
{
    struct export_options chosen = {0};
    CLEANUP(input_deinit) struct input input;
    struct error error;

    argp_parse(&parser, count, arguments, 0, NULL, &chosen);
    chosen.input.needs_only_stacks = chosen.format->needs_only_stacks && !chosen.request.tasks;
    chosen.request.selection = &input.selection;
    chosen.request.search = &chosen.input.search;
    bool is_done = input_open(&input, &chosen.input, &error) &&
                   (chosen.format->is_several_files
                        ? export_to_folder(&chosen, &error)
                        : write_output(chosen.path, write_format, &chosen, &error));
    input_options_deinit(&chosen.input);
    return is_done ? EXIT_SUCCESS : report_failure(&error);
}

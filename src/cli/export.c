#include "base/text.h"
#include "cli/input_options.h"
#include "session/sharing.h"

#include <unistd.h>

enum {
    OPTION_BY = 0x100,
    OPTION_ARGUMENTS,
};

struct export_options {
    struct share_request share;
    const struct format *format;
};

static const struct argp_option options[] = {
    {"format", 'f', "FORMAT", 0, "One of those below", 0},
    {"output", 'o', "PATH", 0,
     "Write here instead of to stdout; a folder, for a format of several files", 0},
    {"by", OPTION_BY, "TASK", 0,
     "Keep each thread, process, command or rank apart, as a root frame; or each io-file, as a "
     "leaf",
     0},
    {"arguments", OPTION_ARGUMENTS, NULL, 0, "Keep command-line arguments, which may be private",
     0},
    {0},
};

static const struct format *parse_format(const struct argp_state *state, const char *text)
{
    AUTO_VECTOR VECTOR(const struct format *) written = {0};
    AUTO_VECTOR text_vector names = {0};

    for (const struct format *const *format = formats; *format; format++) {
        if ((*format)->export) {
            vector_push(&written, *format);
            vector_push(&names, (*format)->name);
        }
    }
    vector_push(&names, NULL);
    return written.items[parse_choice(state, "-f", text, names.items)];
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct export_options *export = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &export->share.input;
        break;
    case 'f':
        export->format = parse_format(state, text);
        break;
    case 'o':
        export->share.output = text;
        break;
    case OPTION_BY:
        export->share.tasks |= parse_kept_apart(state, text, &export->share.input.filter);
        break;
    case OPTION_ARGUMENTS:
        export->share.with_arguments = true;
        break;
    case ARGP_KEY_END:
        if (!export->format)
            usage_error(state, "export needs a format, as in -f folded");
        if (export->share.input.formulas.count)
            usage_error(state, "--derive is for report, annotate and view");
        if (export->format->is_binary && !export->share.output && isatty(STDOUT_FILENO))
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
    for (const struct format *const *format = formats; *format; format++) {
        if ((*format)->export)
            text_format(&help, "  %-20s %s\n", (*format)->name, (*format)->description);
    }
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

int command_export(int count, char **arguments)
{
    struct export_options chosen = {0};
    struct error error;

    argp_parse(&parser, count, arguments, 0, NULL, &chosen);
    bool is_done = write_export(&chosen.share, chosen.format, &error);
    input_options_deinit(&chosen.share.input);
    return is_done ? EXIT_SUCCESS : report_failure(&error);
}

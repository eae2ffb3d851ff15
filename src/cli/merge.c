#include "cli/merge.h"

enum {
    OPTION_SYSROOT = 0x100,
    OPTION_KALLSYMS,
    OPTION_VMLINUX,
};

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0, "The profile to write; it replaces only an earlier merge", 0},
    {"sysroot", OPTION_SYSROOT, "FOLDER", 0,
     "Look for binaries and debug files under this folder first", 0},
    {"kallsyms", OPTION_KALLSYMS, "FILE", 0,
     "Name perf.data's kernel frames by this copy of /proc/kallsyms", 0},
    {"vmlinux", OPTION_VMLINUX, "FILE", 0, "Name perf.data's kernel frames by this kernel", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct merge_request *merge = state->input;

    if (key == 'o')
        merge->output = text;
    else if (key == OPTION_SYSROOT)
        merge->search.sysroot = text;
    else if (key == OPTION_KALLSYMS)
        merge->search.kallsyms = text;
    else if (key == OPTION_VMLINUX)
        merge->search.vmlinux = text;
    else if (key == ARGP_KEY_ARG)
        vector_push(&merge->paths, text);
    else if (key == ARGP_KEY_END && (!merge->output || !merge->paths.count))
        usage_error(state, "merge takes -o OUT and the profiles or folders to join");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const char description[] =
    "Joins profiles into one file, keeping their runs, processes and threads apart. A run counts "
    "once, however many of them hold it. Also "
    "converts perf.data, pprof, folded and flat files, with their names looked up.\v"
    "Examples:\n"
    "  sonde merge -o both.sonde first.sonde second.sonde\n"
    "  sonde merge -o converted.sonde perf.data";

struct merge_request parse_merge_options(int count, char **arguments, const char *help)
{
    const struct argp parser = {
        .options = options, .parser = parse_option, .args_doc = "-o OUT FILE...", .doc = help};
    struct merge_request request = {0};

    argp_parse(&parser, count, arguments, 0, NULL, &request);
    return request;
}

int command_merge(int count, char **arguments)
{
    CLEANUP(merge_request_deinit)
    struct merge_request request = parse_merge_options(count, arguments, description);
    struct error error;

    if (!merge_request_list(&request, &error) || !merge_files(&request, &error))
        return report_failure(&error);
    return EXIT_SUCCESS;
}

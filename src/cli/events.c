#include "report/events.h"

#include "cli/cli.h"
#include "events/installed.h"

enum {
    OPTION_PMU = 0x100,
    OPTION_ENCODE,
    OPTION_EVENT_FILE,
    OPTION_METRICS,
    OPTION_JSON
};

struct events_options {
    struct event_listing listing;
    text_vector lists;
    text_vector files;
    bool wants_metrics;
};

static const struct argp_option options[] = {
    {"pmu", OPTION_PMU, "NAME", 0,
     "Only this PMU, table or family, whether or not this machine has it", 0},
    {"encode", OPTION_ENCODE, "LIST", 0, "Give each event's code, and assign counters", 0},
    {"event-file", OPTION_EVENT_FILE, "PATH", 0,
     "More events and metrics: a file or folder of Intel's perfmon or of perf; repeatable", 0},
    {"metric-file", 0, NULL, OPTION_ALIAS, NULL, 0},
    {"metrics", OPTION_METRICS, NULL, 0, "List the metrics of `sonde stat -M` instead", 0},
    {"long", 'l', NULL, 0, "Show unit masks, as a PATTERN or --pmu also does", 0},
    {"json", OPTION_JSON, NULL, 0, "Write JSON", 0},
    {0},
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct events_options *chosen = state->input;

    switch (key) {
    case OPTION_PMU:
        chosen->listing.pmu = text;
        break;
    case OPTION_ENCODE:
        vector_push(&chosen->lists, text);
        break;
    case OPTION_EVENT_FILE:
        vector_push(&chosen->files, text);
        break;
    case OPTION_METRICS:
        chosen->wants_metrics = true;
        break;
    case 'l':
        chosen->listing.with_masks = true;
        break;
    case OPTION_JSON:
        chosen->listing.as_json = true;
        break;
    case ARGP_KEY_ARG:
        if (chosen->listing.pattern)
            usage_error(state, "give one pattern; quote it if it has spaces");
        chosen->listing.pattern = text;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static const struct argp parser = {
    .options = options,
    .parser = parse_option,
    .args_doc = "[PATTERN]",
    .doc = "Lists events, and says which of them this user can count on this machine. PATTERN is a "
           "part of a name or description, and may have * and ?.\v"
           "Examples:\n"
           "  sonde events cache\n"
           "  sonde events --pmu skl L2_RQSTS\n"
           "  sonde events --pmu p6 --encode 'L2_LD:M:E;FLOPS'",
};

int command_events(int count, char **arguments)
{
    struct events_options chosen = {0};
    struct error error;

    argp_parse(&parser, count, arguments, 0, NULL, &chosen);
    CLEANUP(catalog_cleanup)
    struct catalog *catalog = open_catalog(chosen.listing.pmu, &chosen.files, &error);
    bool is_done = false;
    if (catalog && chosen.lists.count)
        is_done = print_event_codes(catalog, &chosen.lists, chosen.listing.as_json, &error);
    else if (catalog && chosen.wants_metrics)
        is_done = print_metrics(catalog, &chosen.listing, &error);
    else if (catalog)
        is_done = print_events(catalog, &chosen.listing, &error);
    vector_deinit(&chosen.lists);
    vector_deinit(&chosen.files);
    return is_done ? EXIT_SUCCESS : report_failure(&error);
}

#include "events/generic.h"

#include <stdio.h>
#include <strings.h>

#define CLOCK(kind) "clock", kind, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK
#define SOFTWARE(name) "software", EVENT_COUNTER, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name
#define HARDWARE(name) "hardware", EVENT_COUNTER, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define PRESET(name) "papi", EVENT_COUNTER, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define CACHE_CONFIG(cache, operation, result) ((cache) | (operation) << 8 | (result) << 16)

struct generic_event {
    const char *name;
    const char *aliases; /* separated by spaces */
    const char *family;
    enum event_kind kind;
    uint32_t type;
    uint64_t config;
    const char *description;
};

static const struct generic_event named_events[] = {
    {"CPUTIME", "cpu-time", CLOCK(EVENT_CPU_TIME), "Time on a CPU"},
    {"REALTIME", "WALLCLOCK FWALLCLOCK wall-time", CLOCK(EVENT_WALL_TIME),
     "Time on a CPU or waiting"},
    {"MEMLEAK", "", "calls", EVENT_MEMORY, 0, 0, "The heap, as with record --memory"},
    {"IO", "", "calls", EVENT_IO, 0, 0, "Bytes read and written, as with record --io"},

    {"cpu-clock", "", SOFTWARE(CPU_CLOCK), "Nanoseconds on a CPU, as a count"},
    {"task-clock", "", SOFTWARE(TASK_CLOCK), "Nanoseconds that a task ran, as a count"},
    {"page-faults", "faults", SOFTWARE(PAGE_FAULTS), "Page faults"},
    {"minor-faults", "", SOFTWARE(PAGE_FAULTS_MIN), "Page faults that needed no I/O"},
    {"major-faults", "", SOFTWARE(PAGE_FAULTS_MAJ), "Page faults that waited for I/O"},
    {"context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES), "Times that a thread left its CPU"},
    {"cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS), "Moves to another CPU"},
    {"alignment-faults", "", SOFTWARE(ALIGNMENT_FAULTS),
     "Unaligned accesses that the kernel fixed"},
    {"emulation-faults", "", SOFTWARE(EMULATION_FAULTS), "Instructions that the kernel emulated"},

    {"cycles", "cpu-cycles", HARDWARE(CPU_CYCLES), "Core clock cycles"},
    {"instructions", "", HARDWARE(INSTRUCTIONS), "Instructions retired"},
    {"branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS), "Branches retired"},
    {"branch-misses", "", HARDWARE(BRANCH_MISSES), "Mispredicted branches"},
    {"cache-references", "", HARDWARE(CACHE_REFERENCES),
     "Cache accesses, usually of the last level"},
    {"cache-misses", "", HARDWARE(CACHE_MISSES), "Cache misses, usually of the last level"},
    {"bus-cycles", "", HARDWARE(BUS_CYCLES), "Bus clock cycles"},
    {"ref-cycles", "", HARDWARE(REF_CPU_CYCLES),
     "Cycles at a rate that frequency scaling leaves alone"},
    {"stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND),
     "Cycles with no instruction issued"},
    {"stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND),
     "Cycles with no instruction retired"},

    {"PAPI_TOT_CYC", "", PRESET(CPU_CYCLES), "Core clock cycles, as cycles"},
    {"PAPI_REF_CYC", "", PRESET(REF_CPU_CYCLES), "Constant-rate cycles, as ref-cycles"},
    {"PAPI_TOT_INS", "", PRESET(INSTRUCTIONS), "Instructions retired, as instructions"},
    {"PAPI_BR_INS", "", PRESET(BRANCH_INSTRUCTIONS), "Branches retired, as branches"},
    {"PAPI_BR_MSP", "", PRESET(BRANCH_MISSES), "Mispredicted branches, as branch-misses"},
    {"PAPI_RES_STL", "", PRESET(STALLED_CYCLES_BACKEND), "Stalls, as stalled-cycles-backend"},
    {"PAPI_STL_ICY", "", PRESET(STALLED_CYCLES_FRONTEND), "Stalls, as stalled-cycles-frontend"},
};

struct label {
    const char *name;
    const char *words;
};

/* In the order of the kernel's numbers. */
static const struct label caches[] = {
    {"L1-dcache", "the level 1 data cache"},
    {"L1-icache", "the level 1 instruction cache"},
    {"LLC", "the last-level cache"},
    {"dTLB", "the data TLB"},
    {"iTLB", "the instruction TLB"},
    {"branch", "the branch predictor"},
    {"node", "local memory"},
};
static const struct label operations[][2] = {
    {{"loads", "Loads from"}, {"load-misses", "Loads that missed"}},
    {{"stores", "Stores to"}, {"store-misses", "Stores that missed"}},
    {{"prefetches", "Prefetches into"}, {"prefetch-misses", "Prefetches that missed"}},
};

/* Calls `visit` for each event until it returns true, and tells whether it did. */
static bool generic_each(bool (*visit)(const struct generic_event *event, void *context),
                         void *context)
{
    char name[64];
    char description[96];
    struct generic_event event = {.name = name,
                                  .aliases = "",
                                  .family = "cache",
                                  .kind = EVENT_COUNTER,
                                  .type = PERF_TYPE_HW_CACHE,
                                  .config = 0,
                                  .description = description};

    for (size_t i = 0; i < COUNT_OF(named_events); i++) {
        if (visit(&named_events[i], context))
            return true;
    }
    for (size_t cache = 0; cache < COUNT_OF(caches); cache++) {
        for (size_t i = 0; i < COUNT_OF(operations) * 2; i++) {
            const struct label *operation = &operations[i / 2][i % 2];
            snprintf(name, sizeof name, "%s-%s", caches[cache].name, operation->name);
            snprintf(description, sizeof description, "%s %s", operation->words,
                     caches[cache].words);
            event.config = CACHE_CONFIG(cache, i / 2, i % 2);
            if (visit(&event, context))
                return true;
        }
    }
    return false;
}

static bool has_name(const struct generic_event *event, const char *name)
{
    for (const char *alias = event->aliases; *alias; alias += strspn(alias, " ")) {
        size_t length = strcspn(alias, " ");
        if (length == strlen(name) && strncasecmp(alias, name, length) == 0)
            return true;
        alias += length;
    }
    return strcasecmp(event->name, name) == 0;
}

struct search {
    const char *name;
    struct event *event;
};

static bool resolve_if_named(const struct generic_event *generic, void *context)
{
    const struct search *search = context;
    struct event *event = search->event;

    if (!has_name(generic, search->name))
        return false;
    event->kind = generic->kind;
    event->description = copy_text(generic->description);
    event_add_code(event, (struct event_code){.type = generic->type, .config = {generic->config}});
    event->needs_kernel =
        generic->type == PERF_TYPE_SOFTWARE && (generic->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                                generic->config == PERF_COUNT_SW_CPU_MIGRATIONS);
    return true;
}

bool generic_resolve(const char *name, struct event *event)
{
    return generic_each(resolve_if_named, &(struct search){.name = name, .event = event});
}

struct naming {
    uint32_t type;
    uint64_t config;
    char *name;
};

static bool name_if_coded(const struct generic_event *generic, void *context)
{
    struct naming *naming = context;

    if (generic->kind == EVENT_COUNTER && generic->type == naming->type &&
        generic->config == naming->config)
        naming->name = copy_text(generic->name);
    return naming->name != NULL;
}

char *generic_name(uint32_t type, uint64_t config)
{
    struct naming naming = {.type = type, .config = config};

    generic_each(name_if_coded, &naming);
    return naming.name;
}

struct listing {
    const char *family;
    const struct event_visitor *visitor;
    bool found;
};

static bool list_if_wanted(const struct generic_event *generic, void *context)
{
    struct listing *listing = context;
    AUTO_FREE char *description = format_text("%s%s%s", generic->description,
                                              *generic->aliases ? "; also " : "", generic->aliases);

    if (!listing->family || strcasecmp(listing->family, generic->family) == 0) {
        listing->visitor->visit(listing->visitor->context,
                                &(struct listed_event){.pmu = generic->family,
                                                       .name = generic->name,
                                                       .description = description});
        listing->found = true;
    }
    return false;
}

bool generic_list(const char *family, const struct event_visitor *visitor)
{
    struct listing listing = {.family = family, .visitor = visitor, .found = false};

    generic_each(list_if_wanted, &listing);
    return listing.found;
}

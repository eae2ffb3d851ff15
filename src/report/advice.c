#include "report/advice.h"

#include "analysis/names.h"
#include "analysis/scope_label.h"
#include "base/console.h"
#include "base/text.h"
#include "profile/figures.h"
#include "report/hybrid_gain.h"
#include "report/overview.h"

#include <fnmatch.h>
#include <sys/param.h>

#define MICROSECONDS_A_SECOND 1000000
#define USUAL_RATE 997
/* Enough to see threads that live for a fraction of a millisecond, at a cost of some percent. */
#define HIGH_RATE 4999
/* A blind spot is worth a line if it has both this share and this much time. */
#define NOTABLE_SHARE 0.05
#define NOTABLE_US 20000
/* Accounting and sampling disagree by less than this share unless a whole program was missed. */
#define MISSED_PROGRAM_SHARE 0.25
#define LONGEST_TICK_US 10000
#define SPARE_PERIODS 5
#define MOST_NAMED 3
#define LEAST_PART_DIVISOR 10
#define JAVA_FLAGS "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer"
#define NODE_FLAGS "--perf-basic-prof --interpreted-frames-native-stack"

struct situation {
    const struct profile *profile;
    const struct census *census;
    const struct run *sums;
    const struct tree *flat; /* NULL for the hints on having no samples */
    uint32_t metric;
    uint32_t module; /* for the hints on names: the module at hand */
    uint64_t unnamed_cost;
    struct hybrid_gain hybrid_gain;
};

struct hint {
    bool (*applies)(const struct situation *);
    const char *text;
    /* Optional: makes the text for a %s. */
    char *(*detail)(const struct situation *);
};

static bool has_engine(const struct situation *situation, const char *name)
{
    return strcmp(profile_text(situation->profile, situation->profile->runs.items[0].engine),
                  name) == 0;
}

static bool has_perf(const struct situation *situation)
{
    return has_engine(situation, "perf") || has_engine(situation, "hybrid");
}

static bool is_timed(const struct situation *situation)
{
    return metric_is_time(situation->profile, situation->metric);
}

/* Only then can the user start it again with other options. */
static bool is_command(const struct situation *situation)
{
    return situation->sums->flags & RUN_HAS_STATUS;
}

static uint64_t cpu_time_us(const struct situation *situation)
{
    return situation->sums->user_us + situation->sums->system_us;
}

static uint64_t period_of(const struct situation *situation)
{
    return situation->profile->metrics.items[situation->metric].period;
}

static uint64_t marker_cost(const struct situation *situation, enum marker marker)
{
    for (uint32_t row = 1; row < situation->flat->nodes.count; row++) {
        if (function_is_marker(
                &situation->profile->functions.items[tree_scope(situation->flat, row)->function],
                marker))
            return tree_self(situation->flat, row);
    }
    return 0;
}

static bool has_share(const struct situation *situation, uint64_t cost, double share)
{
    return (double)cost > share * (double)tree_whole(situation->flat) &&
           (!is_timed(situation) || cost > NOTABLE_US);
}

/* Whether this is more CPU time than the threads could have spent between two samples. */
static bool is_beyond_short_threads(const struct situation *situation, uint64_t time_us)
{
    return is_timed(situation) && time_us / MAX(period_of(situation), LONGEST_TICK_US) >
                                      situation->census->threads + SPARE_PERIODS;
}

static bool may_raise_rate(const struct situation *situation)
{
    return has_perf(situation) && is_timed(situation) &&
           period_of(situation) > 2 * MICROSECONDS_A_SECOND / HIGH_RATE;
}

/* The option that multiplies the number of samples by `factor`. */
static char *rate_option(const struct situation *situation, double factor)
{
    const struct metric *metric = &situation->profile->metrics.items[situation->metric];
    double period = (double)metric->period;

    if (!is_timed(situation) && metric->period)
        return format_text("-e %s@%.0f", profile_text(situation->profile, metric->name),
                           MAX(period / factor, 1));
    double rate = metric->period ? MICROSECONDS_A_SECOND / period : USUAL_RATE;
    return format_text("-F %.0f", MAX(rate * factor, 1));
}

static char *high_rate_option(const struct situation *situation)
{
    (void)situation;
    return format_text("-F %d", HIGH_RATE);
}

static char *shorter_period_option(const struct situation *situation)
{
    return rate_option(situation, 100);
}

/* Half of the rate that was kept up with. */
static char *lower_rate_option(const struct situation *situation)
{
    double samples = (double)census_samples(situation->census) + 1;

    return rate_option(situation, samples / (samples + (double)situation->sums->lost) / 2);
}

/* Whether the hybrid engine is worth suggesting, and this part of its gain worth naming. */
static bool hybrid_would_place(const struct situation *situation, uint64_t part)
{
    const struct hybrid_gain *gain = &situation->hybrid_gain;
    uint64_t all = gain->system_time + gain->cut_stacks + gain->unsampled;

    return has_share(situation, all, NOTABLE_SHARE) && part > all / LEAST_PART_DIVISOR;
}

static bool stacks_were_cut(const struct situation *situation)
{
    return hybrid_would_place(situation, situation->hybrid_gain.cut_stacks);
}

/* Beside perf, the library leaves other events to it. */
static bool stacks_of_event_were_cut(const struct situation *situation)
{
    const struct census *census = situation->census;

    return !is_timed(situation) && has_perf(situation) &&
           situation->sums->flags & RUN_ALLOWS_HYBRID &&
           census->by_quality[QUALITY_STACK_CUT] > 2 &&
           (double)census->by_quality[QUALITY_STACK_CUT] *
                   share_on_libc(situation->profile, situation->metric) >
               NOTABLE_SHARE * (double)census_samples(census);
}

static char *cut_share(const struct situation *situation)
{
    return copy_text(share_figure(situation->census->by_quality[QUALITY_STACK_CUT],
                                  census_samples(situation->census))
                         .text);
}

static bool has_kernel_without_callers(const struct situation *situation)
{
    return has_share(situation,
                     bare_marker_cost(situation->profile, situation->metric, MARKER_KERNEL),
                     NOTABLE_SHARE);
}

static bool hybrid_would_place_kernel(const struct situation *situation)
{
    return hybrid_would_place(situation, situation->hybrid_gain.system_time);
}

static bool perf_hid_kernel(const struct situation *situation)
{
    return has_engine(situation, "perf") &&
           (has_kernel_without_callers(situation) || hybrid_would_place_kernel(situation));
}

static char *kernel_remedy(const struct situation *situation)
{
    return copy_text(hybrid_would_place_kernel(situation)
                         ? " To see it under its callers: --engine hybrid"
                         : "");
}

static bool ticks_missed_kernel(const struct situation *situation)
{
    return has_engine(situation, "hybrid") && has_kernel_without_callers(situation);
}

static bool hybrid_would_sample_skipped(const struct situation *situation)
{
    return hybrid_would_place(situation, situation->hybrid_gain.unsampled);
}

static bool has_unsampled_time(const struct situation *situation)
{
    return is_timed(situation) &&
           has_share(situation, marker_cost(situation, MARKER_UNSAMPLED), NOTABLE_SHARE);
}

static bool was_throttled(const struct situation *situation)
{
    return situation->sums->throttled && (!is_timed(situation) || has_unsampled_time(situation));
}

static bool perf_missed_program(const struct situation *situation)
{
    uint64_t unsampled = marker_cost(situation, MARKER_UNSAMPLED);

    return has_perf(situation) && !situation->sums->throttled &&
           has_share(situation, unsampled, MISSED_PROGRAM_SHARE) &&
           is_beyond_short_threads(situation, unsampled);
}

/* A thread leaves less than a period unsampled on each CPU that it ran on. */
static bool threads_were_short(const struct situation *situation)
{
    size_t threads = situation->census->threads;

    return may_raise_rate(situation) && !situation->sums->throttled && threads > 1 &&
           has_unsampled_time(situation) &&
           marker_cost(situation, MARKER_UNSAMPLED) <
               threads * SPARE_PERIODS * period_of(situation);
}

static bool skipped_programs(const struct situation *situation)
{
    return situation->sums->unsampled_programs && !has_perf(situation);
}

static bool library_stayed_out(const struct situation *situation)
{
    return situation->sums->unsampled_programs && has_perf(situation);
}

char *describe_skipped_program(const struct profile *profile, const struct skipped_program *program)
{
    char_vector text = {0};

    text_append(&text, profile_text(profile, program->name));
    if (program->count > 1)
        text_format(&text, " (%s times)", count_figure(program->count).text);
    else if (program->pid)
        text_format(&text, " (pid %u)", program->pid);
    text_format(&text, ": %s", profile_text(profile, program->reason));
    return text.items;
}

static char *skipped_program_list(const struct situation *situation)
{
    size_t count = situation->profile->skipped_programs.count;
    char_vector text = {0};

    text_format(
        &text, has_perf(situation) ? "The library stayed out of %s" : "%s could not be sampled",
        counted(situation->sums->unsampled_programs, "program or thread", "programs or threads")
            .text);
    if (!count)
        text_append(&text, " (" UNSAMPLED_CAUSES ")");
    for (size_t i = 0; i < MIN(count, MOST_NAMED); i++) {
        AUTO_FREE char *entry = describe_skipped_program(
            situation->profile, &situation->profile->skipped_programs.items[i]);
        text_format(&text, "%s%s", i ? "; " : " (", entry);
    }
    if (count > MOST_NAMED)
        text_format(&text, "; `sonde info` lists %zu more", count - MOST_NAMED);
    text_append(&text, count ? ")" : "");
    return text.items;
}

static bool refused_python(const struct situation *situation)
{
    return situation->sums->python_refusal;
}

static char *python_refusal(const struct situation *situation)
{
    return copy_text(profile_text(situation->profile, situation->sums->python_refusal));
}

static bool signal_missed_time(const struct situation *situation)
{
    return has_engine(situation, "preload") && !skipped_programs(situation) &&
           has_unsampled_time(situation) &&
           is_beyond_short_threads(situation, marker_cost(situation, MARKER_UNSAMPLED));
}

/* Lost time is under a marker. Of lost events there is only their count. */
static bool lost_samples(const struct situation *situation)
{
    if (is_timed(situation))
        return situation->sums->lost &&
               has_share(situation, marker_cost(situation, MARKER_LOST), NOTABLE_SHARE);
    return (double)situation->sums->lost >
           NOTABLE_SHARE * (double)census_samples(situation->census);
}

/* An idle helper thread or a shell that waits for its children is blocked too, and tells nothing.
 * Waiting matters if nothing could run for much of the time, or if threads took turns. */
static bool mostly_waited(const struct situation *situation)
{
    double cpu = (double)cpu_time_us(situation);
    double blocked = (double)situation->sums->blocked_us;
    double elapsed = (double)situation->sums->elapsed_us * (double)MAX(situation->census->ranks, 1);
    double threads_at_once = (cpu + (double)situation->sums->runnable_us) / elapsed;
    bool is_one_process = situation->census->processes == situation->profile->runs.count;
    uint32_t wall;
    struct error unused;

    /* What a skipped program did is not known, and --wall would not show it either. */
    if (!(situation->sums->flags & RUN_HAS_TIMES) || skipped_programs(situation) ||
        !(is_command(situation) || is_one_process) || situation->sums->blocked_us <= NOTABLE_US ||
        blocked < 1.5 * cpu || find_metric(situation->profile, WALL_TIME_METRIC, &wall, &unused))
        return false;
    bool took_turns = is_one_process && threads_at_once < 1.5 && !situation->census->ranks &&
                      (double)situation->sums->busiest_us < 0.45 * cpu;
    return threads_at_once < 0.6 || took_turns;
}

static char *command_to_repeat(const struct situation *situation)
{
    const char *command =
        profile_text(situation->profile, situation->profile->runs.items[0].command);
    bool is_quotable =
        is_command(situation) && !situation->census->ranks && strlen(command) <= LONGEST_COMMAND;

    return is_quotable ? format_text(" -- %s", command) : copy_text("");
}

/* All that apply are given. */
static const struct hint blind_spots[] = {
    {.applies = stacks_were_cut,
     .text = "%s of stacks went beyond the kernel's copy. For whole stacks: --engine hybrid",
     .detail = cut_share},
    {.applies = stacks_of_event_were_cut,
     .text = "%s of stacks went beyond the kernel's copy. For whole stacks: --engine preload",
     .detail = cut_share},
    {.applies = perf_hid_kernel,
     .text = "[kernel] is system time that perf hid.%s",
     .detail = kernel_remedy},
    {.applies = ticks_missed_kernel,
     .text = "[kernel] with no caller is system time that the library did not see, as in starting "
             "and ending processes."},
    {.applies = was_throttled,
     .text = "The kernel throttled sampling, and what it skipped is [unsampled]. To lose less: %s",
     .detail = lower_rate_option},
    {.applies = perf_missed_program,
     .text = "[unsampled] is time that perf did not see, as in setuid programs and those with file "
             "capabilities."},
    {.applies = threads_were_short,
     .text = "[unsampled] is mostly threads and processes too short for a sample. To sample more "
             "of them: %s",
     .detail = high_rate_option},
    {.applies = skipped_programs,
     .text = "%s; the time is under [unsampled].",
     .detail = skipped_program_list},
    {.applies = refused_python, .text = "No Python frames: %s.", .detail = python_refusal},
    {.applies = hybrid_would_sample_skipped, .text = "To have perf sample those: --engine hybrid"},
    {.applies = library_stayed_out,
     .text = "%s; only perf's samples show what ran there.",
     .detail = skipped_program_list},
    {.applies = signal_missed_time,
     .text = "[unsampled] is time that the timer's signal missed, as in libc's own threads or in "
             "work between ticks."},
    {.applies = lost_samples,
     .text = "Samples came faster than they were read, and are [lost]. To lose fewer: %s",
     .detail = lower_rate_option},
    {.applies = mostly_waited,
     .text = "Threads were blocked for most of the run. To see where: sonde record --wall%s",
     .detail = command_to_repeat},
};

static const struct module *module_at_hand(const struct situation *situation)
{
    return &situation->profile->modules.items[situation->module];
}

static bool is_jit(const struct situation *situation)
{
    return module_at_hand(situation)->kind == MODULE_JIT;
}

static bool program_is(const struct situation *situation, const char *file_pattern)
{
    const struct profile *profile = situation->profile;
    const char *command = profile_text(profile, profile->runs.items[0].command);
    AUTO_FREE char *program = format_text("%.*s", (int)strcspn(command, " "), command);

    return fnmatch(file_pattern, base_name(program), FNM_EXTMATCH) == 0;
}

/* A runtime's own code may be in no stack, and then only the command tells that it is there. */
static bool is_jit_of(const struct situation *situation, const char *file_pattern)
{
    const struct profile *profile = situation->profile;
    bool is_there = program_is(situation, file_pattern);

    for (uint32_t module = 1; module < profile->modules.count; module++)
        is_there |= fnmatch(file_pattern, module_label(profile, module), FNM_EXTMATCH) == 0;
    return is_jit(situation) && is_there;
}

static bool is_java(const struct situation *situation)
{
    return is_jit_of(situation, "@(java|libjvm.so)");
}

static bool is_java_that_exited(const struct situation *situation)
{
    return is_java(situation) && is_command(situation);
}

static bool is_node(const struct situation *situation)
{
    return is_jit_of(situation, "@(node|nodejs|libnode.so*)");
}

/* Under a script or a build tool, only the environment reaches the runtime. */
static char *java_flags(const struct situation *situation)
{
    return copy_text(program_is(situation, "java") ? "java " JAVA_FLAGS
                                                   : "JAVA_TOOL_OPTIONS='" JAVA_FLAGS "'");
}

static char *node_flags(const struct situation *situation)
{
    bool is_direct = is_command(situation) && program_is(situation, "@(node|nodejs)");

    return copy_text(is_direct ? "node " NODE_FLAGS : "NODE_OPTIONS='" NODE_FLAGS "'");
}

static bool is_kernel(const struct situation *situation)
{
    return module_at_hand(situation)->kind == MODULE_KERNEL;
}

static bool file_has_changed(const struct situation *situation)
{
    return module_at_hand(situation)->names == NAMES_FILE_CHANGED;
}

static bool file_is_missing(const struct situation *situation)
{
    return module_at_hand(situation)->names == NAMES_FILE_MISSING;
}

static bool file_is_stripped(const struct situation *situation)
{
    return module_at_hand(situation)->kind == MODULE_FILE &&
           module_at_hand(situation)->names != NAMES_NOT_SOUGHT;
}

static char *unnamed_share(const struct situation *situation)
{
    return copy_text(share_figure(situation->unnamed_cost, tree_whole(situation->flat)).text);
}

static char *module_and_share(const struct situation *situation)
{
    AUTO_FREE char *share = unnamed_share(situation);

    return format_text("%s (%s)", module_label(situation->profile, situation->module), share);
}

static char *module_without_symbols(const struct situation *situation)
{
    AUTO_FREE char *share = unnamed_share(situation);

    return format_text("%s has no symbols for %s",
                       module_label(situation->profile, situation->module), share);
}

static char *share_and_java_flags(const struct situation *situation)
{
    AUTO_FREE char *share = unnamed_share(situation);
    AUTO_FREE char *flags = java_flags(situation);

    return format_text("%s. For names and whole stacks: %s", share, flags);
}

static char *share_and_node_flags(const struct situation *situation)
{
    AUTO_FREE char *share = unnamed_share(situation);
    AUTO_FREE char *flags = node_flags(situation);

    return format_text("%s. For names and whole stacks%s: %s", share,
                       is_command(situation) ? "" : ", start it again with", flags);
}

#define UNNAMED_JIT "JIT code with no names has %s"

/* For each module with much unnamed code, the first that applies is given. */
static const struct hint missing_names[] = {
    {.applies = is_java_that_exited, .text = UNNAMED_JIT, .detail = share_and_java_flags},
    {.applies = is_java,
     .text = UNNAMED_JIT ". Stacks are surest if the JVM starts with -XX:+PreserveFramePointer. "
                         "For names, just before you record: jcmd PID Compiler.perfmap",
     .detail = unnamed_share},
    {.applies = is_node, .text = UNNAMED_JIT, .detail = share_and_node_flags},
    {.applies = is_jit,
     .text = UNNAMED_JIT ". Have its runtime write a perf map or a jitdump file.",
     .detail = unnamed_share},
    {.applies = is_kernel,
     .text = "Kernel code with no names has %s. /proc/kallsyms must be readable.",
     .detail = unnamed_share},
    {.applies = file_has_changed,
     .text = "%s has no names: the file there now does not match the one that ran.",
     .detail = module_and_share},
    {.applies = file_is_missing,
     .text = "%s has no names: its file was deleted or cannot be read.",
     .detail = module_and_share},
    {.applies = file_is_stripped,
     .text = "%s of the profile. Build it with -g and do not strip it, install its debug package, "
             "or set DEBUGINFOD_URLS.",
     .detail = module_without_symbols},
};

/* All of the functions that V8 interprets run in this one, unless it is told to copy it for each.
 */
static bool has_unnamed_javascript(const struct situation *situation)
{
    const struct profile *profile = situation->profile;

    for (uint32_t row = 1; row < situation->flat->nodes.count; row++) {
        uint32_t name = profile->functions.items[tree_scope(situation->flat, row)->function].name;
        if (ends_with(profile_text(profile, name), "InterpreterEntryTrampoline") &&
            has_share(situation, tree_total(situation->flat, row), MISSED_PROGRAM_SHARE))
            return true;
    }
    return false;
}

static const struct hint unnamed_javascript = {
    .applies = has_unnamed_javascript,
    .text = "Interpreted JavaScript has no names. For those, start it with: %s",
    .detail = node_flags};

static bool was_paused(const struct situation *situation)
{
    return situation->sums->paused_us;
}

static bool counts_rare_event(const struct situation *situation)
{
    return !is_timed(situation) && period_of(situation) > 1;
}

static bool counts_event(const struct situation *situation)
{
    return !is_timed(situation);
}

static bool ran_unseen(const struct situation *situation)
{
    return is_beyond_short_threads(situation, situation->sums->user_us);
}

static bool always(const struct situation *situation)
{
    (void)situation;
    return true;
}

/* The first that applies is given. */
static const struct hint no_samples[] = {
    {.applies = skipped_programs, .text = "No samples: the program could not be sampled."},
    {.applies = was_paused,
     .text = "No samples: sampling was off. A program turns it on with sonde_start()."},
    {.applies = counts_rare_event,
     .text = "No samples: the event happened less often than its period. For a shorter one: %s",
     .detail = shorter_period_option},
    {.applies = counts_event, .text = "No samples: the event did not happen often enough."},
    {.applies = ran_unseen, .text = "No samples: the time is under [unsampled]."},
    {.applies = may_raise_rate,
     .text = "No samples: the time on a CPU was too short for any. Give it more work, or sample "
             "more often: %s",
     .detail = high_rate_option},
    {.applies = always,
     .text = "No samples: the time on a CPU was too short for any. Give it more work."},
};

static bool offer(FILE *stream, const struct hint *hint, const struct situation *situation)
{
    if (!hint->applies(situation))
        return false;
    AUTO_FREE char *detail = hint->detail ? hint->detail(situation) : NULL;
    print_line(stream, hint->text, detail);
    return true;
}

static void offer_first(FILE *stream, const struct hint *hints, size_t count,
                        const struct situation *situation)
{
    for (size_t i = 0; i < count && !offer(stream, &hints[i], situation); i++)
        continue;
}

static void advise_on_names(FILE *stream, struct situation situation)
{
    const struct profile *profile = situation.profile;
    AUTO_FREE uint64_t *unnamed_costs = allocate(profile->modules.count, sizeof *unnamed_costs);
    uint32_t first_jit = 0;
    size_t named = 0;

    for (uint32_t row = 1; row < situation.flat->nodes.count; row++) {
        const struct function *function =
            &profile->functions.items[tree_scope(situation.flat, row)->function];
        uint32_t module = function->module;
        /* Each process may have a module for its JIT code, and one hint serves them all. */
        if (profile->modules.items[module].kind == MODULE_JIT)
            module = first_jit = first_jit ? first_jit : module;
        /* JIT code's callers are no help, so what it calls needs its names as much as it does. */
        if (function->kind == FUNCTION_UNNAMED && module == first_jit)
            unnamed_costs[module] = MAX(unnamed_costs[module], tree_total(situation.flat, row));
        else if (function->kind == FUNCTION_UNNAMED)
            unnamed_costs[module] += tree_self(situation.flat, row);
    }
    situation.module = first_jit;
    if (!has_share(&situation, unnamed_costs[first_jit], NOTABLE_SHARE))
        offer(stream, &unnamed_javascript, &situation);
    for (situation.module = 1; situation.module < profile->modules.count && named < MOST_NAMED;
         situation.module++) {
        situation.unnamed_cost = unnamed_costs[situation.module];
        if (!has_share(&situation, situation.unnamed_cost, NOTABLE_SHARE))
            continue;
        offer_first(stream, missing_names, COUNT_OF(missing_names), &situation);
        named++;
    }
}

static void note_multiplexing(FILE *stream, const struct profile *profile)
{
    const uint32_t million = 1000000;

    vector_each (metric, &profile->metrics) {
        if (metric->unscheduled > million / 1000)
            print_line(stream,
                       "%s had a counter for %s of the time; its costs are scaled up to match.",
                       profile_text(profile, metric->name),
                       share_figure(million - metric->unscheduled, million).text);
    }
}

void print_advice(FILE *stream, const struct tree *flat, const struct census *census)
{
    struct situation situation = {.profile = flat->selection->profile,
                                  .census = census,
                                  .sums = &census->sums,
                                  .flat = flat,
                                  .metric = flat->selection->metric};

    situation.hybrid_gain = estimate_hybrid_gain(situation.profile, census, situation.metric);
    advise_on_names(stream, situation);
    note_multiplexing(stream, situation.profile);
    for (size_t i = 0; i < COUNT_OF(blind_spots); i++)
        offer(stream, &blind_spots[i], &situation);
}

void print_no_samples(FILE *stream, const struct profile *profile, const struct census *census)
{
    struct situation situation = {.profile = profile, .census = census, .sums = &census->sums};

    offer_first(stream, no_samples, COUNT_OF(no_samples), &situation);
}

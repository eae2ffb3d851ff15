#include "report/overview.h"

#include "analysis/names.h"
#include "analysis/scope_label.h"
#include "base/console.h"
#include "base/text.h"
#include "profile/figures.h"

#include <sys/param.h>

#define LONGEST_COMMAND 60
/* A blind spot below this share is not worth a line. */
#define NOTABLE_DIVISOR 20
#define NOTABLE_MICROSECONDS 20000
#define MOST_MODULES_NAMED 3
#define LONGEST_TICK_MICROSECONDS 10000
#define SPARE_PERIODS 5

static char *abbreviated(const char *text)
{
    AUTO_FREE char *safe = printable(text);
    size_t length = text_fitting(safe, LONGEST_COMMAND);

    return format_text("%.*s%s", (int)length, safe, safe[length] ? "…" : "");
}

void print_run_line(FILE *stream, const struct profile *profile, const struct census *census)
{
    const struct run *run = profile->runs.items;
    AUTO_FREE char *command = abbreviated(profile_text(profile, run->command));
    AUTO_VECTOR char_vector line = {0};
    struct figure elapsed = time_figure(census->sums.elapsed, census->sums.elapsed);

    text_append(&line, command);
    if (census->ranks)
        text_format(&line, " on %s for %s", counted(census->ranks, "rank", "ranks").text,
                    elapsed.text);
    else if (profile->runs.count > 1 && census->sums.elapsed)
        text_format(&line, ", %zu runs in %s", profile->runs.count, elapsed.text);
    else if (run->flags & RUN_HAS_STATUS)
        text_format(&line, " %s after %s", outcome_figure((int)run->wait_status).text,
                    elapsed.text);
    else if (census->sums.elapsed)
        text_format(&line, " for %s", elapsed.text);
    if (census->processes > 1)
        text_format(&line, ", %s", counted(census->processes, "process", "processes").text);
    if (census->threads > census->processes || census->processes == 1)
        text_format(&line, ", %s", counted(census->threads, "thread", "threads").text);
    print_line(stream, "%s", line.items);
}

void print_times_line(FILE *stream, const struct census *census)
{
    const struct run *sums = &census->sums;
    uint64_t cpu = sums->user + sums->system_time;

    if (!(sums->flags & RUN_HAS_TIMES))
        return;
    fprintf(stream, "CPU %s (user %s, system %s)   blocked %s   waiting for a CPU %s\n",
            time_figure(cpu, cpu).text, time_figure(sums->user, cpu).text,
            time_figure(sums->system_time, cpu).text,
            time_figure(sums->blocked, sums->blocked).text,
            time_figure(sums->runnable, sums->runnable).text);
    if (sums->paused)
        fprintf(stream, "Sampling was off for %s of that CPU time.\n",
                time_figure(sums->paused, sums->paused).text);
}

void print_samples_line(FILE *stream, const struct census *census)
{
    uint64_t samples = census_samples(census);
    uint64_t inferred = census->by_quality[QUALITY_INFERRED];
    uint64_t truncated = census_truncated(census);

    if (samples && (census->by_quality[QUALITY_IMPORTED] == samples ||
                    census->by_quality[QUALITY_NO_STACK] == samples)) {
        fprintf(stream, "%s, %s\n", counted(samples, "entry", "entries").text,
                truncated ? "without stacks" : "with stacks of unknown quality");
        return;
    }
    fprintf(stream, "%s, %s lost", counted(samples, "sample", "samples").text,
            census->sums.lost ? count_figure(census->sums.lost).text : "none");
    if (census->sums.throttled)
        fprintf(stream, ", throttled %s", counted(census->sums.throttled, "time", "times").text);
    if (samples)
        fprintf(stream, ", %s complete stacks",
                share_figure(census->by_quality[QUALITY_COMPLETE], samples).text);
    if (inferred)
        fprintf(stream, ", %s inferred", count_figure(inferred).text);
    if (truncated)
        fprintf(stream, ", %s truncated", count_figure(truncated).text);
    fputc('\n', stream);
}

static bool has_engine(const struct profile *profile, const char *name)
{
    return strcmp(profile_text(profile, profile->runs.items[0].engine), name) == 0;
}

/* Whether this is more CPU time than the threads could have spent between two samples. */
static bool is_beyond_short_threads(const struct profile *profile, const struct census *census,
                                    uint64_t microseconds)
{
    uint64_t period = MAX(profile->metrics.items[0].period, LONGEST_TICK_MICROSECONDS);

    return metric_is_time(profile, 0) && microseconds / period > census->threads + SPARE_PERIODS;
}

void print_no_samples(FILE *stream, const struct profile *profile, const struct census *census)
{
    if (census->sums.unsampled_programs)
        fputs("No samples: the program could not be sampled.\n", stream);
    else if (census->sums.paused)
        fputs("No samples: sampling was off. A program turns it on with sonde_start().\n", stream);
    else if (!metric_is_time(profile, 0))
        fputs("No samples: the event happened less often than its period. Give a shorter one, as "
              "in EVENT@100.\n",
              stream);
    else if (is_beyond_short_threads(profile, census, census->sums.user))
        fputs("No samples: the time is under [unsampled].\n", stream);
    else
        fputs("No samples: the time on a CPU was too short for any. Give it more work, or raise "
              "the rate with -F.\n",
              stream);
}

static uint64_t marker_cost(const struct tree *flat, enum marker marker)
{
    const struct profile *profile = flat->selection->profile;

    for (uint32_t node = 1; node < flat->nodes.count; node++) {
        const struct function *function =
            &profile->functions.items[tree_scope(flat, node)->function];
        if (!function->module &&
            strcmp(profile_text(profile, function->name), marker_name(marker)) == 0)
            return tree_self(flat, node);
    }
    return 0;
}

static bool is_notable(const struct tree *flat, uint64_t cost)
{
    bool is_time = metric_is_time(flat->selection->profile, flat->selection->metric);

    return cost > tree_whole(flat) / NOTABLE_DIVISOR && (!is_time || cost > NOTABLE_MICROSECONDS);
}

static void advise_on_module(FILE *stream, const struct tree *flat, uint32_t index, uint64_t cost)
{
    const struct profile *profile = flat->selection->profile;
    const struct module *module = &profile->modules.items[index];
    const char *name = module_label(profile, index);
    struct figure share = share_figure(cost, tree_whole(flat));

    if (module->kind == MODULE_JIT)
        print_line(stream,
                   "JIT code with no names has %s. Have the runtime write a perf map: node "
                   "--perf-basic-prof, "
                   "python -X perf, java -XX:+DumpPerfMapAtExit.",
                   share.text);
    else if (module->kind == MODULE_KERNEL)
        print_line(stream, "Kernel code with no names has %s. /proc/kallsyms must be readable.",
                   share.text);
    else if (module->names == NAMES_FILE_CHANGED)
        print_line(stream,
                   "%s (%s) has no names: the file there now does not match the one that ran.",
                   name, share.text);
    else if (module->names == NAMES_FILE_MISSING)
        print_line(stream, "%s (%s) has no names: its file was deleted or cannot be read.", name,
                   share.text);
    else if (module->kind == MODULE_FILE && module->names != NAMES_NOT_SOUGHT)
        print_line(stream,
                   "%s has no symbols for %s of the profile. Build it with -g and do not strip it, "
                   "install its "
                   "debug package, or set DEBUGINFOD_URLS.",
                   name, share.text);
}

static void advise_on_names(FILE *stream, const struct tree *flat)
{
    const struct profile *profile = flat->selection->profile;
    AUTO_FREE uint64_t *unnamed = allocate(profile->modules.count, sizeof *unnamed);
    int named = 0;

    for (uint32_t node = 1; node < flat->nodes.count; node++) {
        if (function_is_unnamed(profile, tree_scope(flat, node)->function))
            unnamed[scope_module(flat, tree_scope(flat, node))] += tree_self(flat, node);
    }
    for (uint32_t module = 1; module < profile->modules.count; module++) {
        if (is_notable(flat, unnamed[module]) && named++ < MOST_MODULES_NAMED)
            advise_on_module(stream, flat, module, unnamed[module]);
    }
}

static bool has_unseen_time(const struct tree *flat, const struct census *census)
{
    uint64_t unsampled = marker_cost(flat, MARKER_UNSAMPLED);

    return metric_is_time(flat->selection->profile, flat->selection->metric) &&
           is_notable(flat, unsampled) &&
           is_beyond_short_threads(flat->selection->profile, census, unsampled);
}

static void advise_on_perf(FILE *stream, const struct tree *flat, const struct census *census)
{
    uint64_t cut = census->by_quality[QUALITY_STACK_CUT];

    if (cut > census_samples(census) / 100 && cut > 2)
        fprintf(stream,
                "%s of stacks went beyond the kernel's copy. For whole stacks: --engine preload\n",
                share_figure(cut, census_samples(census)).text);
    if (is_notable(flat, marker_cost(flat, MARKER_KERNEL)))
        fputs("[kernel] is system time that perf hid. To see it under its callers: --engine "
              "preload\n",
              stream);
    if (census->sums.throttled)
        fputs("The kernel throttled sampling; the time is under [unsampled]. Lower the rate with "
              "-F.\n",
              stream);
    else if (has_unseen_time(flat, census))
        fputs(
            "[unsampled] is time that perf did not see, as in setuid programs and those with file "
            "capabilities.\n",
            stream);
    else if (census->threads > 1 && is_notable(flat, marker_cost(flat, MARKER_UNSAMPLED)))
        fputs("[unsampled] is mostly threads and processes too short for a sample. To sample them: "
              "--engine preload\n",
              stream);
}

void print_advice(FILE *stream, const struct tree *flat, const struct census *census)
{
    const struct profile *profile = flat->selection->profile;
    const struct run *sums = &census->sums;
    uint64_t cpu = sums->user + sums->system_time;
    uint32_t wall;
    struct error unused;

    advise_on_names(stream, flat);
    if (has_engine(profile, "perf"))
        advise_on_perf(stream, flat, census);
    if (sums->unsampled_programs)
        fprintf(stream,
                "%s could not be sampled (" UNSAMPLED_CAUSES "); the time is under [unsampled].\n",
                counted(sums->unsampled_programs, "program or thread", "programs or threads").text);
    else if (has_engine(profile, "preload") && has_unseen_time(flat, census))
        fputs("[unsampled] is time that the timer's signal missed, as in libc's own threads or "
              "in work between ticks.\n",
              stream);
    if (sums->lost)
        fputs("Samples were lost; their time is under [lost]. Lower the rate with -F, or raise "
              "ulimit -l.\n",
              stream);
    vector_each (metric, &profile->metrics) {
        if (metric->unscheduled > 1000)
            print_line(stream,
                       "%s had a counter for %s of the time; its costs are scaled up to match.",
                       profile_text(profile, metric->name),
                       share_figure(1000000 - metric->unscheduled, 1000000).text);
    }
    if ((sums->flags & RUN_HAS_TIMES) &&
        ((sums->flags & RUN_HAS_STATUS) || census->processes == 1) &&
        sums->blocked > cpu + cpu / 2 && sums->busiest < sums->elapsed / 4 * 3 &&
        sums->blocked > NOTABLE_MICROSECONDS &&
        !find_metric(profile, WALL_TIME_METRIC, &wall, &unused)) {
        const char *command = profile_text(profile, profile->runs.items[0].command);
        bool is_quotable =
            (profile->runs.items[0].flags & RUN_HAS_STATUS) && strlen(command) <= LONGEST_COMMAND;
        print_line(
            stream,
            "Threads were blocked for most of the run. To see where: sonde record --wall%s%s",
            is_quotable ? " -- " : "", is_quotable ? command : "");
    }
}

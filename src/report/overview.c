#include "report/overview.h"

#include "base/console.h"
#include "base/text.h"
#include "profile/figures.h"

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
    struct figure elapsed = time_figure(census->sums.elapsed_us, census->sums.elapsed_us);

    text_append(&line, command);
    if (census->ranks && !census->sums.elapsed_us)
        text_format(&line, " on %s", counted(census->ranks, "rank", "ranks").text);
    else if (census->ranks)
        text_format(&line, " on %s for %s", counted(census->ranks, "rank", "ranks").text,
                    elapsed.text);
    else if (profile->runs.count > 1 && census->sums.elapsed_us)
        text_format(&line, ", %zu runs in %s", profile->runs.count, elapsed.text);
    else if (run->flags & RUN_HAS_STATUS)
        text_format(&line, " %s after %s", outcome_figure((int)run->wait_status).text,
                    elapsed.text);
    else if (census->sums.elapsed_us)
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
    uint64_t cpu = sums->user_us + sums->system_us;

    if (!(sums->flags & RUN_HAS_TIMES))
        return;
    fprintf(stream, "CPU %s (user %s, system %s)   blocked %s   waiting for a CPU %s\n",
            time_figure(cpu, cpu).text, time_figure(sums->user_us, cpu).text,
            time_figure(sums->system_us, cpu).text,
            time_figure(sums->blocked_us, sums->blocked_us).text,
            time_figure(sums->runnable_us, sums->runnable_us).text);
    if (sums->paused_us)
        fprintf(stream, "Sampling was off for %s of that CPU time.\n",
                time_figure(sums->paused_us, sums->paused_us).text);
}

void print_usage_line(FILE *stream, const struct census *census)
{
    const struct usage_totals *usage = &census->usage;

    if (!usage->peak_process_bytes)
        return;
    fprintf(stream, "Peak resident memory %s", size_figure(usage->peak_process_bytes).text);
    if (usage->peak_total_bytes > usage->peak_process_bytes)
        fprintf(stream, " in one process, %s in all", size_figure(usage->peak_total_bytes).text);
    fprintf(stream, "   read %s   written %s\n", size_figure(usage->read_bytes).text,
            size_figure(usage->written_bytes).text);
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
                share_figure(census->by_quality[QUALITY_COMPLETE] + inferred, samples).text);
    if (inferred)
        fprintf(stream, " (%s inferred)", count_figure(inferred).text);
    if (truncated)
        fprintf(stream, ", %s truncated", count_figure(truncated).text);
    fputc('\n', stream);
}

char *describe_total(const struct profile *profile, uint32_t index, uint64_t total)
{
    const struct metric *metric = &profile->metrics.items[index];
    char_vector text = {0};

    text_format(&text, "%s: %s", profile_text(profile, metric->name),
                cost_figure(profile, index, total, total).text);
    if (metric->unit_kind == UNIT_OTHER && metric->unit != metric->name && metric->unit)
        text_format(&text, " %s", profile_text(profile, metric->unit));
    if (metric->combining == COMBINING_INFERRED)
        text_append(&text, ", inferred");
    /* A job's ranks hold their amounts together, but one run is over before the next begins. */
    if (metric->combining == COMBINING_LEVEL && profile->runs.count > 1 &&
        !(profile->runs.items[0].flags & RUN_HAS_RANK))
        text_format(&text, " in %zu runs, or %s a run", profile->runs.count,
                    cost_figure(profile, index, total / profile->runs.count, total).text);
    return text.items;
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

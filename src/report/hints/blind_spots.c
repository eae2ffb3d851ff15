/* Time and stacks that the recording could not see, and the options that would show them. */
#include "base/console.h"
#include "base/text.h"
#include "profile/figures.h"
#include "report/hints/hint.h"
#include "report/overview.h"

#include <sys/param.h>

/* Accounting and sampling disagree by less than this share unless a whole program was missed. */
#define MISSED_PROGRAM_SHARE 0.25
#define LEAST_PART_DIVISOR 10

static uint64_t cpu_time_us(const struct situation *situation)
{
    return situation->sums->user_us + situation->sums->system_us;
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
           (double)count_deep_stacks(situation->profile, census, situation->metric) *
                   share_on_libc(situation->profile, situation->metric) >
               NOTABLE_SHARE * (double)census_samples(census);
}

static char *cut_share(const struct situation *situation)
{
    return copy_text(
        share_figure(count_deep_stacks(situation->profile, situation->census, situation->metric),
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

static bool library_stayed_out(const struct situation *situation)
{
    return situation->sums->unsampled_programs && has_perf(situation);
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

static char *wall_option(const struct situation *situation)
{
    const char *command =
        profile_text(situation->profile, situation->profile->runs.items[0].command);
    bool is_quotable =
        is_command(situation) && !situation->census->ranks && strlen(command) <= LONGEST_COMMAND;

    return is_quotable ? format_text(": sonde record --wall -- %s", command)
                       : copy_text(", add: --wall");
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
     .text = "Threads were blocked for most of the run. To see where%s",
     .detail = wall_option},
};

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

void advise_on_blind_spots(FILE *stream, const struct situation *situation)
{
    note_multiplexing(stream, situation->profile);
    for (size_t i = 0; i < COUNT_OF(blind_spots); i++)
        offer(stream, &blind_spots[i], situation);
}

#include "profile/figures.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>

static __attribute__((format(printf, 1, 2))) struct figure figure_of(const char *format, ...)
{
    struct figure figure;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(figure.text, sizeof figure.text, format, arguments);
    va_end(arguments);
    return figure;
}

struct figure count_figure(uint64_t count)
{
    if (count < 1000)
        return figure_of("%" PRIu64, count);
    return figure_of("%s,%03" PRIu64, count_figure(count / 1000).text, count % 1000);
}

struct figure counted(uint64_t count, const char *one, const char *many)
{
    return figure_of("%s %s", count_figure(count).text, count == 1 ? one : many);
}

struct figure time_figure(uint64_t time_us, uint64_t scale_us)
{
    if (scale_us < 1000000)
        return figure_of("%.*f ms", scale_us < 100000 ? 1 : 0, (double)time_us / 1e3);
    return figure_of("%.*f s", scale_us < 100000000 ? 2 : 1, (double)time_us / 1e6);
}

struct figure cost_figure(const struct profile *profile, uint32_t metric, uint64_t cost,
                          uint64_t scale)
{
    switch (profile->metrics.items[metric].unit_kind) {
    case UNIT_TIME:
        return time_figure(cost, scale);
    case UNIT_BYTES:
        return size_figure(cost);
    default:
        return count_figure(cost);
    }
}

struct figure exact_cost_figure(const struct profile *profile, uint32_t index, uint64_t cost)
{
    const struct metric *metric = &profile->metrics.items[index];

    if (metric->unit_kind != UNIT_TIME && metric->unit_kind != UNIT_BYTES)
        return count_figure(cost);
    return figure_of("%s %s", count_figure(cost).text, profile_text(profile, metric->unit));
}

struct figure share_figure(uint64_t part, uint64_t whole)
{
    double percent = whole ? 100.0 * (double)part / (double)whole : 0;

    return figure_of("%.1f%%", part < whole && percent > 99.9 ? 99.9 : percent);
}

struct figure size_figure(uint64_t bytes)
{
    double size = (double)bytes;

    if (bytes < 1000)
        return counted(bytes, "byte", "bytes");
    if (size < 999.5e3)
        return figure_of("%.*f KB", size < 9.95e3 ? 1 : 0, size / 1e3);
    return size < 999.95e6 ? figure_of("%.1f MB", size / 1e6) : figure_of("%.2f GB", size / 1e9);
}

/* NULL for a real-time signal. glibc has sigabbrev_np only since 2.32. */
static const char *signal_name(int number)
{
#define NAMED(signal) [signal] = #signal
    static const char *const names[] = {
        NAMED(SIGHUP),    NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),    NAMED(SIGTRAP),
        NAMED(SIGABRT),   NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL),   NAMED(SIGUSR1),
        NAMED(SIGSEGV),   NAMED(SIGUSR2), NAMED(SIGPIPE), NAMED(SIGALRM),   NAMED(SIGTERM),
        NAMED(SIGSTKFLT), NAMED(SIGXCPU), NAMED(SIGXFSZ), NAMED(SIGVTALRM), NAMED(SIGPROF),
        NAMED(SIGPOLL),   NAMED(SIGPWR),  NAMED(SIGSYS)};

    return (size_t)number < COUNT_OF(names) ? names[number] : NULL;
}

struct figure outcome_figure(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return figure_of("exited %d", WEXITSTATUS(wait_status));
    const char *name = signal_name(WTERMSIG(wait_status));
    return name ? figure_of("was killed by %s", name)
                : figure_of("was killed by signal %d", WTERMSIG(wait_status));
}

struct figure ratio_figure(double ratio)
{
    struct figure figure = {.text = "-"};

    if (isfinite(ratio))
        snprintf(figure.text, sizeof figure.text,
                 fabs(ratio) >= 1000 && fabs(ratio) < 1e15 ? "%.0f" : "%.3g", ratio);
    return figure;
}

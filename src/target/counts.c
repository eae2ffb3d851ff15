#include "target/counts.h"

#include "base/clock.h"

#include <unistd.h>

struct count read_count(int descriptor)
{
    struct count count = {0};

    return read(descriptor, &count, sizeof count) > 0 ? count : (struct count){0};
}

struct count count_since(struct count earlier, struct count later)
{
    return (struct count){.value = saturating_sub(later.value, earlier.value),
                          .enabled_ns = saturating_sub(later.enabled_ns, earlier.enabled_ns),
                          .running_ns = saturating_sub(later.running_ns, earlier.running_ns),
                          .lost = saturating_sub(later.lost, earlier.lost)};
}

void count_sum_add(struct count_sum *sum, uint32_t subject, struct count count)
{
    if (!sum->is_per_cpu_on_tasks || subject != sum->subject)
        sum->subject_enabled_ns = 0;
    uint64_t more_enabled = saturating_sub(count.enabled_ns, sum->subject_enabled_ns);

    sum->subject = subject;
    sum->subject_enabled_ns += more_enabled;
    sum->enabled_ns += more_enabled;
    sum->running_ns += count.running_ns;
    sum->value += count.value;
}

double count_sum_share(const struct count_sum *sum)
{
    /* Counters start and stop a moment apart even when none has to wait. */
    const double nearly_all = 0.9995;

    return (double)sum->running_ns < (double)sum->enabled_ns * nearly_all
               ? (double)sum->running_ns / (double)sum->enabled_ns
               : 1;
}

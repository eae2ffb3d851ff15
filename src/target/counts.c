#include "target/counts.h"

#include "base/clock.h"

#include <unistd.h>

struct count read_count(int descriptor)
{
    struct count count = {0};

    return read(descriptor, &count, sizeof count) > 0 ? count : (struct count){0};
}

void count_sum_add(struct count_sum *sum, uint32_t subject, struct count count)
{
    if (!sum->is_per_cpu_on_tasks || subject != sum->subject)
        sum->subject_enabled = 0;
    uint64_t more_enabled = excess(count.enabled, sum->subject_enabled);

    sum->subject = subject;
    sum->subject_enabled += more_enabled;
    sum->enabled += more_enabled;
    sum->running += count.running;
    sum->value += count.value;
}

double count_sum_share(const struct count_sum *sum)
{
    /* Counters start and stop a moment apart even when none has to wait. */
    const double nearly_all = 0.9995;

    return (double)sum->running < (double)sum->enabled * nearly_all
               ? (double)sum->running / (double)sum->enabled
               : 1;
}

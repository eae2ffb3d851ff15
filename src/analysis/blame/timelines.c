/* Puts each thread's wall-time samples in order of time. */
#include "analysis/activity.h"
#include "analysis/blame/blame.h"

/* A settlement enters samples a little late, so most are nearly in their place. */
#define MOST_MOVES_PER_SAMPLE 8
#define LONGEST_PERIOD_US 60000000

static void add_timelines(struct blame *blame)
{
    const struct profile *profile = blame->profile;

    blame->timeline_of_thread = allocate(profile->threads.count, sizeof(uint32_t));
    vector_resize(&blame->timelines, 1); /* for time that no thread is known to have used */
    for (uint32_t row = 1; row < profile->threads.count; row++) {
        const struct thread *thread = &profile->threads.items[row];
        uint32_t index = thread->continues ? blame->timeline_of_thread[thread->continues]
                                           : (uint32_t)blame->timelines.count;
        struct timeline *timeline = vector_slot(&blame->timelines, index);
        const struct run *run = run_of_thread(profile, row);
        blame->timeline_of_thread[row] = index;
        timeline->is_main = thread->tid == profile->processes.items[thread->process].pid;
        timeline->row = row;
        timeline->has_team = team_of_thread(profile, row) != 0;
        timeline->clock_offset_us = run->flags & RUN_HAS_RANK ? run->started_us : 0;
    }
}

static void sort_from_scratch(const struct blame *blame, struct timeline *timeline)
{
    AUTO_FREE struct ranked *ranked = allocate(timeline->count, sizeof *ranked);

    for (uint32_t i = 0; i < timeline->count; i++)
        ranked[i] = (struct ranked){.key = sample_at(blame, timeline->samples[i])->time_us,
                                    .index = timeline->samples[i]};
    sort_by_key(ranked, timeline->count, sizeof *ranked);
    for (uint32_t i = 0; i < timeline->count; i++)
        timeline->samples[i] = ranked[i].index;
}

static void sort_timeline(const struct blame *blame, struct timeline *timeline)
{
    uint32_t *samples = timeline->samples;
    uint64_t moves = 0;

    for (uint32_t next = 1; next < timeline->count; next++) {
        uint32_t sample = samples[next];
        uint64_t time_us = sample_at(blame, sample)->time_us;
        uint32_t place = next;
        for (; place && sample_at(blame, samples[place - 1])->time_us > time_us; place--)
            samples[place] = samples[place - 1];
        samples[place] = sample;
        moves += next - place;
        if (moves > (uint64_t)MOST_MOVES_PER_SAMPLE * timeline->count) {
            sort_from_scratch(blame, timeline);
            return;
        }
    }
}

static size_t count_samples(struct blame *blame, uint32_t wall_metric)
{
    uint64_t cpu_us = 0;
    size_t cpu_count = 0;
    size_t count = 0;

    vector_each (sample, &blame->profile->samples) {
        if (sample->metric != wall_metric || !sample->thread)
            continue;
        struct timeline *timeline =
            &blame->timelines.items[blame->timeline_of_thread[sample->thread]];
        const struct stack_facts *facts = &blame->stacks[sample->stack];
        timeline->by_state[state_in(timeline, facts)] += sample->weight;
        timeline->runnable_us += facts->is_runnable ? sample->weight : 0;
        timeline->count++;
        count++;
        if (facts->has_code && is_on_cpu(facts)) {
            cpu_us += sample->weight;
            cpu_count++;
        }
    }
    blame->period_us =
        MIN(MAX(blame->profile->metrics.items[wall_metric].period, 1), LONGEST_PERIOD_US);
    blame->cpu_period_us =
        MIN(MAX(cpu_us / MAX(cpu_count, 1), blame->period_us), LONGEST_PERIOD_US);
    return count;
}

void make_timelines(struct blame *blame, uint32_t wall_metric)
{
    const sample_list *samples = &blame->profile->samples;

    add_timelines(blame);
    blame->sample_order = allocate(count_samples(blame, wall_metric) + 1, sizeof(uint32_t));
    uint32_t *next = blame->sample_order;
    vector_each (timeline, &blame->timelines) {
        timeline->samples = next;
        next += timeline->count;
        timeline->count = 0;
    }
    for (uint32_t id = 0; id < samples->count; id++) {
        const struct sample *sample = &samples->items[id];
        struct timeline *timeline =
            &blame->timelines.items[blame->timeline_of_thread[sample->thread]];
        if (sample->metric == wall_metric && sample->thread)
            timeline->samples[timeline->count++] = id;
    }
    vector_each (timeline, &blame->timelines)
        sort_timeline(blame, timeline);
}

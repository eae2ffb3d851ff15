#include "target/trial.h"

#include "base/file.h"
#include "base/old_systems.h"
#include "events/catalog.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define HIGHEST_RATE_SETTING "/proc/sys/kernel/perf_event_max_sample_rate"
#define WATCHDOG_SETTING "/proc/sys/kernel/nmi_watchdog"
#define SLOTS_CODE 0x400

struct trial {
    bool may_see_kernel;
    bool is_sampling;
    group_leaders leaders;
    VECTOR(int) descriptors;
};

static void trial_deinit(struct trial *trial)
{
    vector_each (descriptor, &trial->descriptors)
        close_descriptor(descriptor);
    vector_deinit(&trial->descriptors);
    vector_deinit(&trial->leaders);
}

static bool open_code(struct trial *trial, const struct event *event, const struct event_code *code)
{
    /* Arm's driver finds a counter for a disabled leader only if an exec is to enable it. */
    const struct target own = {.kind = code->is_per_package ? TARGET_MACHINE : TARGET_COMMAND,
                               .may_see_kernel = trial->may_see_kernel};
    struct event member = *event;
    struct perf_event_attr attribute;
    struct error unused;

    member.group = 1;
    if (!target_attribute(&own, event, code, &attribute, &unused)) {
        errno = EACCES;
        return false;
    }
    if (trial->is_sampling) {
        attribute.freq = !event->period;
        attribute.sample_period = event->period ? event->period : 1;
    } else {
        attribute.precise_ip = 0;
    }
    int cpu = code->is_per_package ? (int)strtol(code->cpus, NULL, 10) : ANY_CPU;
    int descriptor =
        target_open_member(&own, (struct subject){.handle = code->is_per_package ? -1 : 0}, cpu,
                           &member, &attribute, leader_for(&trial->leaders, code, cpu));
    vector_push(&trial->descriptors, descriptor);
    return descriptor >= 0;
}

static bool open_event(struct trial *trial, const struct event *event)
{
    /* One channel speaks for the rest. */
    size_t count = event->codes[0].is_per_package ? 1 : event->code_count;

    for (size_t i = 0; i < count; i++) {
        if (!open_code(trial, event, &event->codes[i]))
            return false;
    }
    return true;
}

/* The kernel accepts a group that needs the watchdog's counter, and then never runs it. */
static bool has_room_for_watchdog(struct trial *trial)
{
    vector_each (leader, &trial->leaders) {
        struct event_code cycles = {.type = PERF_TYPE_HARDWARE, .cpus = leader->code.cpus};
        if (!leader->code.is_of_core)
            continue;
        if (*cycles.cpus && leader->code.type < PERF_TYPE_RAW)
            cycles.config[0] = leader->code.config[0] >> PERF_PMU_TYPE_SHIFT << PERF_PMU_TYPE_SHIFT;
        else if (*cycles.cpus)
            cycles.config[0] = (uint64_t)leader->code.type << PERF_PMU_TYPE_SHIFT;
        if (!open_code(trial, &(struct event){.name = "cycles"}, &cycles))
            return false;
    }
    return true;
}

bool can_count_together(const struct event *const *events, size_t count, bool may_see_kernel)
{
    CLEANUP(trial_deinit) struct trial trial = {.may_see_kernel = may_see_kernel};

    for (size_t i = 0; i < count; i++) {
        if (!open_event(&trial, events[i]))
            return false;
    }
    return count < 2 || read_number(WATCHDOG_SETTING, 0) == 0 || has_room_for_watchdog(&trial);
}

bool can_count(const struct event *event, bool may_see_kernel)
{
    CLEANUP(trial_deinit) struct trial trial = {.may_see_kernel = may_see_kernel};

    for (size_t i = 0; event_needs_slots(event) && i < event->code_count; i++) {
        struct event_code *code = &event->codes[i];
        struct event_code slots = *code;
        slots.config[0] = SLOTS_CODE;
        if (code->type == PERF_TYPE_RAW)
            return open_code(&trial, event, &slots) && open_code(&trial, event, code);
    }
    return open_event(&trial, event);
}

static bool can_sample(const struct event *event, unsigned precision, bool may_see_kernel)
{
    CLEANUP(trial_deinit)
    struct trial trial = {.may_see_kernel = may_see_kernel, .is_sampling = true};
    struct event variant = *event;

    variant.precision = precision;
    return open_event(&trial, &variant);
}

static bool leaves_out_a_level(const struct target *target, const struct event *event)
{
    return !target->may_see_kernel || event->user_only || event->kernel_only;
}

static bool explain_uncountable(const struct target *target, const struct event *event,
                                struct error *error)
{
    const struct event_code *code = event->codes;

    if (code->type == PERF_TYPE_BREAKPOINT)
        return fail(error,
                    "this CPU cannot watch %s: the length must be 1, 2, 4 or 8 and divide the "
                    "address, and x86 cannot watch reads alone",
                    event->name);
    if (!code->is_of_core && code->type >= PERF_TYPE_MAX && leaves_out_a_level(target, event))
        return fail(
            error,
            "the kernel refused %s for one privilege level, and most such PMUs count all or "
            "none; leave out :u and :k, and run as root or: sudo sysctl "
            "kernel.perf_event_paranoid=%d",
            event->name, code->is_per_package ? 0 : 1);
    return fail(
        error,
        "this machine cannot count %s: its PMU's driver has no such event, or does not take "
        "those terms; `sonde events` lists what works here",
        event->name);
}

static bool explain_imprecision(const struct target *target, const struct event *event,
                                struct error *error)
{
    if (access(SYSFS_PMUS "/ibs_op", F_OK) != 0)
        return fail(error, "this CPU cannot sample %s so precisely; try fewer p's, or :P",
                    event->name);
    if (leaves_out_a_level(target, event))
        return fail(
            error,
            "%s needs AMD's precise sampling, which cannot leave out the kernel; use :P, or "
            "run as root without :u",
            event->name);
    return fail(
        error,
        "AMD's precise sampling refused %s: before Linux 6.2 it needs -a, and a period must "
        "be a multiple of 16; :P gives the best that there is",
        event->name);
}

bool explain_invalid_event(const struct target *target, const struct event *event,
                           struct error *error)
{
    bool is_sampled = event->period || event->rate;
    long highest_rate = read_number(HIGHEST_RATE_SETTING, MAX_RATE);
    bool may_see_kernel = target->may_see_kernel;

    if (event->rate > (uint64_t)highest_rate)
        return fail(error,
                    "%s asks for %" PRIu64
                    " samples a second, and kernel.perf_event_max_sample_rate "
                    "is %ld; ask for fewer, or give a period",
                    event->name, event->rate, highest_rate);
    if (event_needs_slots(event))
        return fail(error,
                    "%s cannot be sampled, and is counted only in a group that " SLOTS_EVENT
                    " leads; `sonde stat --topdown` does that",
                    event->name);
    if (!can_count(event, may_see_kernel))
        return explain_uncountable(target, event, error);
    if (is_sampled && !can_sample(event, 0, may_see_kernel))
        return fail(error, "%s can be counted, but not sampled%s; use `sonde stat`", event->name,
                    event->period ? " with that period" : "");
    if (is_sampled && event->precision && !can_sample(event, event->precision, may_see_kernel))
        return explain_imprecision(target, event, error);
    if (event->group)
        return fail(error, "the group with %s needs more counters than this CPU has, or mixes PMUs",
                    event->name);
    return fail(error, "the kernel refused to measure %s: %s", event->name, strerror(EINVAL));
}

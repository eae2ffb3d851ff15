/* Opening events and computing metrics, against a made-up kernel that has a PMU. */
#include "base/old_systems.h"
#include "base/registers.h"
#include "made_up_pmus.h"
#include "target/metric_counters.h"

#include <errno.h>
#include <math.h>

#define MOST_DESCRIPTORS 1024
#define SLOTS 0x400

static struct {
    unsigned counters;
    unsigned best_precision;
    bool lacks_lost_counts; /* as before Linux 6.0 */
    unsigned members[MOST_DESCRIPTORS];
    uint64_t configs[MOST_DESCRIPTORS];
} kernel;

static bool is_valid(const struct perf_event_attr *attribute, int leader)
{
    if (attribute->type == PERF_TYPE_RAW && (attribute->config & ~0x700U) == 0x8000)
        return leader >= 0 && kernel.configs[leader] == SLOTS;
    return attribute->precise_ip <= kernel.best_precision &&
           !(kernel.lacks_lost_counts && (attribute->read_format & PERF_FORMAT_LOST)) &&
           (leader < 0 || kernel.members[leader]++ < kernel.counters);
}

/* This takes the place of libc's. */
long syscall(long number, ...) // NOLINT(readability-inconsistent-declaration-parameter-name)
{
    va_list arguments;

    errno = ENOSYS;
    if (number != SYS_perf_event_open)
        return -1;
    va_start(arguments, number);
    const struct perf_event_attr *attribute = va_arg(arguments, struct perf_event_attr *);
    (void)va_arg(arguments, int); /* the task */
    (void)va_arg(arguments, int); /* the CPU */
    int leader = va_arg(arguments, int);
    va_end(arguments);
    errno = EINVAL;
    if (!is_valid(attribute, leader))
        return -1;
    int descriptor = open("/dev/null", O_RDONLY | O_CLOEXEC);
    assert_in_range(descriptor, 0, MOST_DESCRIPTORS - 1);
    kernel.members[descriptor] = 1;
    kernel.configs[descriptor] = attribute->config;
    return descriptor;
}

static const struct target command = {.kind = TARGET_COMMAND, .may_see_kernel = true};

TEST(the_best_precision_survives_an_old_kernel)
{
    for (unsigned best = 0; best <= 3; best++) {
        struct perf_event_attr attribute = {.precise_ip = 3, .read_format = PERF_FORMAT_LOST};
        kernel.best_precision = best;
        kernel.lacks_lost_counts = true;
        AUTO_CLOSE int opened =
            target_open_event(&command, (struct subject){0}, ANY_CPU, -1, &attribute, true);
        assert_true(opened >= 0);
        assert_int_equal(attribute.precise_ip, best);
    }
}

static void assert_explains(struct machine *machine, const char *name, const char *expected)
{
    struct event event;
    struct error error;

    assert_true(event_parse(&event, machine->catalog, name, &error));
    explain_open_failure(&command, &event, EINVAL, &error);
    event_deinit(&event);
    if (!strstr(error.message, expected))
        fail_msg("%s gave: %s", name, error.message);
}

TEST(an_invalid_argument_is_traced_to_its_cause)
{
    MACHINE(machine, MAKER_INTEL, "cpu/type 4", INTEL_FORMATS("cpu"));

    kernel.best_precision = 0;
    assert_explains(&machine, "cycles:p@99999", ":P");
    assert_explains(&machine, "cpu/event=1,freq=2000000000/", "perf_event_max_sample_rate is");
    assert_explains(&machine, "{cycles}", "more counters");
    if (HOST_CPU == CPU_X86_64)
        assert_explains(&machine, "r8000", "group that slots leads");
}

struct plan {
    event_list events;
    metric_list metrics;
    struct error error;
};

static void plan_deinit(struct plan *plan)
{
    event_list_deinit(&plan->events);
    metric_list_deinit(&plan->metrics);
}

static bool make_plan(struct plan *plan, struct machine *machine, const char *name)
{
    CLEANUP(metric_counters_deinit) struct metric_counters counters;
    AUTO_VECTOR char_vector left_out = {0};

    *plan = (struct plan){0};
    return metric_counters_init(&counters, machine->catalog, &command, &plan->error) &&
           metric_counters_add(&counters, name, &plan->metrics, &left_out, &plan->error) &&
           metric_counters_pack(&counters, &plan->metrics, &plan->events, &plan->error);
}

/* Each event counts as much as its code. */
static double count_of(const void *events, uint32_t event)
{
    return (double)((const event_list *)events)->items[event].codes[0].config[0];
}

static void assert_value(const struct plan *plan, size_t metric, double expected)
{
    assert_true(metric < plan->metrics.count);
    double value = formula_value(&plan->metrics.items[metric].steps, count_of, &plan->events);
    if (!(fabs(value - expected) <= 1e-9 * fabs(expected)))
        fail_msg("%s is %g, not %g", plan->metrics.items[metric].name, value, expected);
}

TEST(intels_shares_of_slots_are_one_group_that_slots_leads)
{
    MACHINE(machine, MAKER_INTEL, "cpu/type 4", INTEL_FORMATS("cpu"), "cpu/events/slots umask=4",
            "cpu/events/topdown-retiring umask=0x80", "cpu/events/topdown-bad-spec umask=0x81",
            "cpu/events/topdown-fe-bound umask=0x82", "cpu/events/topdown-be-bound umask=0x83");
    CLEANUP(plan_deinit) struct plan plan = {0};

    if (HOST_CPU != CPU_X86_64)
        return;
    kernel.counters = 4;
    assert_true(make_plan(&plan, &machine, "topdownl1"));
    assert_int_equal(plan.events.count, 5);
    assert_string_equal(plan.events.items[0].name, "slots");
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(plan.events.items[i + 1].group, plan.events.items[0].group);
        assert_value(&plan, i, 100.0 * (double)(0x80 + i) / (0x80 + 0x81 + 0x82 + 0x83));
    }
}

TEST(a_hybrid_cpus_metric_is_computed_for_each_type_of_core)
{
    MACHINE(machine, MAKER_INTEL, "cpu_core/type 4", "cpu_core/cpus 0", INTEL_FORMATS("cpu_core"),
            "cpu_atom/type 10", "cpu_atom/cpus 1", INTEL_FORMATS("cpu_atom"),
            "files/all.json [{'EventName': 'E', 'EventCode': '7', 'Unit': 'cpu_core'},"
            "{'EventName': 'E', 'EventCode': '9', 'Unit': 'cpu_atom'},"
            "{'MetricName': 'half', 'MetricExpr': 'E / 2', 'Unit': 'cpu_atom'},"
            "{'MetricName': 'half', 'MetricExpr': 'cpu_core@E@ / 2', 'Unit': 'cpu_core'},"
            "{'MetricName': 'm', 'MetricExpr': 'half + 1', 'Unit': 'cpu_core'},"
            "{'MetricName': 'm', 'MetricExpr': 'half + 2', 'Unit': 'cpu_atom'}]");
    CLEANUP(plan_deinit) struct plan plan;

    kernel.counters = 4;
    assert_true(make_plan(&plan, &machine, "m"));
    assert_value(&plan, 0, 4.5);
    assert_value(&plan, 1, 6.5);
    assert_string_equal(plan.metrics.items[1].name, "m[cpu_atom]");
}

TEST(perfmons_aliases_and_modifiers_become_terms)
{
    MACHINE(machine, MAKER_INTEL, "cpu/type 4", INTEL_FORMATS("cpu"),
            "files/events.json [{'EventName': 'UOPS.ANY', 'EventCode': '0x0e', 'UMask': '1'}]",
            "files/metrics.json {'Metrics': [{'MetricName': 'M', 'Formula': '(a - b) * w',"
            "'Events': [{'Name': 'UOPS.ANY:c2:u0x3:SUP', 'Alias': 'a'},"
            "{'Name': 'UOPS.ANY', 'Alias': 'b'}], 'Constants': [{'Name': '20', 'Alias': 'w'}]}]}");
    CLEANUP(plan_deinit) struct plan plan;

    kernel.counters = 4;
    assert_true(make_plan(&plan, &machine, "m"));
    assert_value(&plan, 0, (0x200030e - 0x10e) * 20.0);
    assert_true(plan.events.items[0].kernel_only && !plan.events.items[1].kernel_only);
}

#define METRIC_COUNT 12

static void check_packing(const struct plan *plan, const unsigned *sizes)
{
    vector_each (event, &plan->events) {
        unsigned members = 0;
        vector_each (other, &plan->events)
            members += other->group == event->group;
        assert_in_range(members, 1, kernel.counters);
    }
    for (size_t i = 0; i < METRIC_COUNT; i++) {
        const formula *steps = &plan->metrics.items[i].steps;
        unsigned group = plan->events.items[steps->items[0].metric].group;
        /* A watchdog may hold one counter. */
        vector_each (step, steps) {
            if (step->operation == FORMULA_INPUT && sizes[i] < kernel.counters)
                assert_int_equal(plan->events.items[step->metric].group, group);
        }
    }
}

TEST(groups_fit_and_a_metric_that_fits_has_just_one)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        AUTO_VECTOR char_vector file = {0};
        double sums[METRIC_COUNT] = {0};
        unsigned sizes[METRIC_COUNT];
        uint64_t random = seed;
        text_append(&file, "files/metrics.json [");
        for (size_t i = 0; i < METRIC_COUNT; i++) {
            text_format(&file, "{'MetricName': 'm%zu', 'MetricGroup': 'a;all', 'MetricExpr': '", i);
            sizes[i] = 1 + next_random(&random) % 8;
            for (unsigned term = 0; term < sizes[i]; term++) {
                unsigned code = 1 + next_random(&random) % 16;
                text_format(&file, "%sr%x", term ? " + " : "", code);
                sums[i] += code;
            }
            text_append(&file, "'},");
        }
        text_append(&file, "{}]");
        MACHINE(machine, MAKER_AMD, file.items);
        CLEANUP(plan_deinit) struct plan plan;
        kernel.counters = 2 + seed % 5;
        assert_true(make_plan(&plan, &machine, "all"));
        for (size_t i = 0; i < METRIC_COUNT; i++)
            assert_value(&plan, i, sums[i]);
        check_packing(&plan, sizes);
    }
}

RUN_TESTS(CASE(the_best_precision_survives_an_old_kernel),
          CASE(an_invalid_argument_is_traced_to_its_cause),
          CASE(intels_shares_of_slots_are_one_group_that_slots_leads),
          CASE(a_hybrid_cpus_metric_is_computed_for_each_type_of_core),
          CASE(perfmons_aliases_and_modifiers_become_terms),
          CASE(groups_fit_and_a_metric_that_fits_has_just_one))

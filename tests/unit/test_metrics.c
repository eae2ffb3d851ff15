/* Formulas and the built-in metrics, on counts that are written down here. */
#include "analysis/derived.h"
#include "events/metrics.h"
#include "test.h"

#include <math.h>

struct count {
    const char *name; /* of an event, or #constant */
    double value;
    double scale;
};

static bool find_event(void *counts, const char *name, struct metric_input *input,
                       struct error *error)
{
    for (const struct count *count = counts; count->name; count++) {
        *input = (struct metric_input){(uint32_t)(count - (struct count *)counts), 2, count->scale};
        if (strcmp(count->name, name) == 0)
            return true;
    }
    error_set(error, "absent");
    return false;
}

static bool find_constant(void *counts, const char *name, double *value, struct error *error)
{
    AUTO_FREE char *marked = format_text("#%s", name);
    struct metric_input input;

    if (!find_event(counts, marked, &input, error))
        return false;
    *value = ((const struct count *)counts)[input.number].value;
    return true;
}

static double value_of_count(const void *counts, uint32_t input)
{
    return ((const struct count *)counts)[input].value;
}

/* The values with three digits, or the error. */
static char *compute(const json_t *objects, const char *name, const struct count *counts)
{
    struct metric_inputs inputs = {find_event, find_constant, (void *)counts, "no"};
    CLEANUP(metric_set_deinit) struct metric_set set;
    CLEANUP(metric_list_deinit) metric_list metrics = {0};
    AUTO_VECTOR char_vector left_out = {0};
    char *text = copy_text("=");
    struct error error;

    bool is_computed = metric_set_init(&set, objects, &error) &&
                       metric_list_add(&metrics, &set, name, &inputs, &left_out, &error);
    vector_each (metric, &metrics) {
        double value = formula_value(&metric->steps, value_of_count, counts);
        AUTO_FREE char *before = text;
        text = format_text(isfinite(value) ? "%s %.3g" : "%s none", before, value);
    }
    AUTO_FREE char *values = text;
    return copy_text(is_computed ? values : error.message);
}

static void assert_gives(const json_t *objects, const char *name, const struct count *counts,
                         const char *expected)
{
    AUTO_FREE char *result = compute(objects, name, counts);

    if (*expected == '=' ? strcmp(result, expected) != 0 : !strstr(result, expected))
        fail_msg("'%s' is not '%s'", result, expected);
}

static void assert_formula(const char *text, const char *expected)
{
    static const struct count counts[] = {
        {"a", 6, 1},       {"b", 4, 1},           {"zero", 0, 1},           {"L1-x.y:k", 5, 1},
        {"#SMT_on", 1, 1}, {"cpu/a,c=1/u", 7, 1}, {"#midr", 0x410fd492, 1}, {0}};
    json_auto_t *objects =
        json_pack("[{s:s, s:s}, {s:s, s:s, s:s}]", "MetricName", "m", "MetricExpr", text,
                  "MetricName", "sum", "MetricExpr", "a + b", "ScaleUnit", "100%");

    assert_gives(objects, "m", counts, expected);
}

TEST(formulas_follow_perfs_grammar)
{
    assert_formula("1 + a * b - a / 3 % 4", "= 23");
    assert_formula("2 * sum", "= 20");
    assert_formula("min(a, b) + max (a, 1e1) + d_ratio(a, zero) + d_ratio(a, b)", "= 15.5");
    assert_formula("(a > b) + 2 * (a < b) + 4 * (a >= 6) + 8 * (b <= 3)", "= 5");
    assert_formula("zero | a ^ 1", "= 0");
    assert_formula("a > 1 & b > 5 | zero", "= 0");
    assert_formula("1 + a if zero else b if a > b else 9", "= 4");
    assert_formula("L1\\-x.y:k - cpu@a\\,c\\=1@u", "= -2");
    assert_formula("a / source_count(a)", "= 3");
    assert_formula("strcmp_cpuid_str(0x410fd490) + 2 * strcmp_cpuid_str(0x410fd493)", "= 1");
}

TEST(a_branch_that_is_never_taken_needs_no_events)
{
    assert_formula("a if #SMT_on else absent", "= 6");
    assert_formula("absent / #absent if has_event(absent) else b", "= 4");
    assert_formula("absent + #what + absent if a else b", "needs absent,#what (");
}

TEST(nothing_measured_is_not_made_into_a_number)
{
    assert_formula("max(0, zero / zero)", "= none");
    assert_formula("min(1, a / zero)", "= none");
    assert_formula("1 if zero / zero > 1 else 2", "= none");
    assert_formula("a if b else zero / zero", "= 6");
    assert_formula("NaN", "= none");
}

TEST(each_bad_formula_has_its_own_message)
{
    assert_formula("a +", "ends too soon");
    assert_formula("a b", "'b' is left over");
    assert_formula("a if b", "lacks its `else`");
    assert_formula("min(a)", "second argument");
    assert_formula("(a", "not closed");
    assert_formula("sqrt(a)", "no function named 'sqrt'");
    assert_formula("a[0]", "has an index");
    assert_formula("cpu@a@R", "retirement latency");
    assert_formula("m + 1", "needs m (");
}

TEST(metrics_that_double_each_other_are_refused_quickly)
{
    json_auto_t *objects = json_array();

    for (int i = 0; i < 40; i++)
        json_array_append_new(objects,
                              json_pack("{s:o, s:o}", "MetricName", json_sprintf("m%d", i),
                                        "MetricExpr", json_sprintf("m%d + m%d", i + 1, i + 1)));
    assert_gives(objects, "m0", (struct count[]){{"m40", 1, 1}, {0}}, "longer than 1 MiB");
}

/* In each, of 1,000 slots 400 retire, 100 are wasted, 200 starve and 300 wait. */
TEST(top_down_shares_out_the_slots_on_each_kind_of_cpu)
{
    const struct count kinds[][9] = {
        {{"topdown-retiring", 400, 1},
         {"topdown-bad-spec", 100, 1},
         {"topdown-fe-bound", 200, 1},
         {"topdown-be-bound", 300, 1}},
        {{"TOPDOWN.SLOTS_P", 1000, 1},
         {"UOPS_RETIRED.SLOTS", 400, 1},
         {"IDQ_UOPS_NOT_DELIVERED.CORE", 200, 1},
         {"TOPDOWN.BACKEND_BOUND_SLOTS", 300, 1}},
        {{"topdown-total-slots", 250, 4},
         {"topdown-slots-retired", 400, 1},
         {"topdown-slots-issued", 460, 1},
         {"topdown-recovery-bubbles", 10, 4},
         {"topdown-fetch-bubbles", 200, 1},
         {"#whole_cores", 1, 1}},
        {{"cycles", 125, 1},
         {"#zen_slots", 8, 1},
         {"rc1", 400, 1},
         {"r7aa", 500, 1},
         {"r1000001a0", 200, 1},
         {"r100001ea0", 300, 1}},
        {{"cpu_cycles", 125, 1},
         {"#slots", 8, 1},
         {"#midr", 0x410fd4f0, 1},
         {"stall_slot", 500, 1},
         {"stall_slot_frontend", 200, 1},
         {"stall_slot_backend", 300, 1},
         {"op_retired", 400, 1},
         {"op_spec", 500, 1}},
        {{"cpu_cycles", 200, 1},
         {"#slots", 5, 1},
         {"#midr", 0x410fd491, 1},
         {"stall_slot", 700, 1},
         {"stall_slot_frontend", 400, 1},
         {"stall_slot_backend", 300, 1},
         {"op_retired", 400, 1},
         {"op_spec", 500, 1}},
    };

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        assert_gives(NULL, "TopdownL1", kinds[i], "= 40 10 20 30");
}

TEST(the_summary_has_ipc_and_the_miss_rates)
{
    const struct count counts[] = {{"instructions", 3000, 1},
                                   {"cycles", 2000, 1},
                                   {"branches", 500, 1},
                                   {"branch-misses", 10, 1},
                                   {"cache-references", 80, 1},
                                   {"cache-misses", 20, 1},
                                   {0}};

    assert_gives(NULL, "summary", counts, "= 1.5 2 25");
    assert_gives(NULL, "Caches", counts, "= 25 6.67");
    assert_gives(NULL, "branch", counts, "the nearest are branch_miss_rate, branch_mpki");
}

/* The first event costs 10, and the second 25. */
static void assert_derives_ipc(const char *cycles, const char *instructions, const char *column)
{
    CLEANUP(profile_deinit) struct profile profile;
    CLEANUP(derived_list_deinit) derived_list list = {0};
    struct error error;

    profile_init(&profile);
    profile_metric(&profile, cycles, EVENT_UNIT, 1);
    profile_metric(&profile, instructions, EVENT_UNIT, 1);
    assert_int_equal(derived_list_add(&list, &profile, "IPC", &error), column != NULL);
    vector_each (derived, &list) {
        assert_string_equal(derived->name, column);
        assert_true(derived_value(derived, (uint64_t[]){10, 25}) == 2.5);
    }
}

TEST(a_profiles_events_are_found_however_they_were_spelled)
{
    assert_derives_ipc("PAPI_TOT_CYC", "PAPI_TOT_INS", "ipc");
    assert_derives_ipc("cpu/cpu-cycles/upp", "INST_RETIRED:ANY:u", "ipc");
    assert_derives_ipc("cpu_atom/cycles:ppp/", "cpu_atom/instructions/", "ipc[cpu_atom]");
    assert_derives_ipc("cpu_core/cycles/", "cpu_atom/instructions/", NULL);
    assert_derives_ipc("cycles:k", "instructions:u", NULL);
    assert_derives_ipc("ref-cycles", "instructions", NULL);
}

RUN_TESTS(CASE(a_profiles_events_are_found_however_they_were_spelled),
          CASE(formulas_follow_perfs_grammar), CASE(a_branch_that_is_never_taken_needs_no_events),
          CASE(nothing_measured_is_not_made_into_a_number),
          CASE(each_bad_formula_has_its_own_message),
          CASE(metrics_that_double_each_other_are_refused_quickly),
          CASE(top_down_shares_out_the_slots_on_each_kind_of_cpu),
          CASE(the_summary_has_ipc_and_the_miss_rates))

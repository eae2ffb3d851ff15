#include "report/info.h"

#include "analysis/names.h"
#include "base/console.h"
#include "base/json.h"
#include "profile/figures.h"
#include "report/advice.h"
#include "report/overview.h"
#include "report/table.h"

#include <sys/wait.h>
#include <time.h>

/* Of the modules that were found, so many are listed. */
#define MOST_MODULES 12

static const char *const names_words[NAMES_KIND_COUNT] = {
    [NAMES_NOT_SOUGHT] = "not looked up", [NAMES_FILE_MISSING] = "missing",
    [NAMES_FILE_CHANGED] = "mismatch",    [NAMES_EXPORTS_ONLY] = "exports only",
    [NAMES_SYMBOLS] = "symbols",          [NAMES_DEBUG_INFO] = "debug info",
};

static struct figure date_figure(uint64_t since_1970_us)
{
    struct figure figure = {.text = ""};
    time_t seconds = (time_t)(since_1970_us / 1000000);
    struct tm parts;

    if (since_1970_us && localtime_r(&seconds, &parts))
        strftime(figure.text, sizeof figure.text, "%FT%T%z", &parts);
    return figure;
}

static void print_fact(const char *label, const char *value)
{
    if (*value)
        print_line(stdout, "%-11s%s", label, value);
}

static void print_modules(const struct selection *selection)
{
    const struct profile *profile = selection->profile;
    CLEANUP(table_deinit) struct text_table table = {0};
    CLEANUP(tree_deinit) struct tree tree;
    CLEANUP(tree_deinit) struct tree flat;
    size_t left_out = 0;

    tree_init(&tree, selection, BY_MODULE);
    tree_init_flat(&flat, &tree);
    table_column(&table, "self", ALIGN_RIGHT);
    table_column(&table, "names", ALIGN_LEFT);
    table_column(&table, "build ID", ALIGN_LEFT);
    table_column(&table, "module", ALIGN_ELASTIC);
    for (uint32_t row = flat.nodes.items[0].first_child; row;
         row = flat.nodes.items[row].next_sibling) {
        const struct module *module = &profile->modules.items[tree_scope(&flat, row)->module];
        if (!module->path)
            continue;
        if (table.emphases.count > MOST_MODULES && module->names != NAMES_FILE_MISSING &&
            module->names != NAMES_FILE_CHANGED) {
            left_out++;
            continue;
        }
        table_text(&table, share_figure(tree_self(&flat, row), tree_whole(&flat)).text);
        table_text(&table, names_words[module->names]);
        table_cell(&table, "%.12s",
                   module->kind == MODULE_KERNEL ? "" : profile_text(profile, module->build_id));
        table_text(&table, profile_text(profile, module->path));
        table_end_row(&table, EMPHASIS_NONE);
    }
    if (table.emphases.count > 1) {
        putchar('\n');
        table_print(&table, stdout, 0);
    }
    if (left_out)
        printf("%s; --json lists all.\n", counted(left_out, "other module", "other modules").text);
}

static void print_metrics(const struct profile *profile)
{
    for (uint32_t i = 0; i < profile->metrics.count; i++) {
        uint64_t period = profile->metrics.items[i].period;
        AUTO_FREE char *total = describe_total(profile, i, metric_total(profile, i));
        AUTO_FREE char *with_period =
            format_text("%s, a sample every %s", total, exact_cost_figure(profile, i, period).text);
        print_fact("metric", period ? with_period : total);
    }
}

static void print_skipped_programs(const struct profile *profile)
{
    vector_each (program, &profile->skipped_programs) {
        AUTO_FREE char *text = describe_skipped_program(profile, program);
        print_fact("unsampled", text);
    }
}

void print_info_text(const struct input *input)
{
    const struct profile *profile = &input->profile;
    const struct census census = take_census(profile);
    const struct run *run = profile->runs.items;
    AUTO_FREE char *engine = format_text(
        run->ring_size ? "%s, with %u KiB rings and %u bytes of each stack" : "%s",
        profile_text(profile, run->engine), run->ring_size / 1024, run->stack_copy_size);
    CLEANUP(tree_deinit) struct tree tree;
    CLEANUP(tree_deinit) struct tree flat;

    print_fact("profile", input->label);
    print_fact("command", profile_text(profile, run->command));
    print_fact("started", date_figure(run->started_us).text);
    print_fact("host", profile_text(profile, run->host));
    print_fact("system", profile_text(profile, run->system));
    print_fact("processor", profile_text(profile, run->processor));
    print_fact("job", profile_text(profile, run->job));
    print_fact("recorder", profile_text(profile, run->recorder));
    print_fact("engine", engine);
    print_fact("finished", census.is_finished ? "yes" : "no");
    print_metrics(profile);
    print_skipped_programs(profile);
    putchar('\n');
    print_run_line(stdout, profile, &census);
    print_times_line(stdout, &census);
    print_usage_line(stdout, &census);
    print_samples_line(stdout, &census);
    for (int quality = QUALITY_FIRST_TRUNCATED; quality < QUALITY_COUNT; quality++) {
        if (census.by_quality[quality])
            printf("  %s %s\n", count_figure(census.by_quality[quality]).text,
                   truncation_words(quality));
    }
    if (!census_samples(&census))
        print_no_samples(stdout, profile, &census);
    tree_init(&tree, &input->selection, BY_FUNCTION);
    tree_init_flat(&flat, &tree);
    print_advice(stdout, &flat, &census);
    print_modules(&input->selection);
}

static json_t *metrics_json(const struct profile *profile)
{
    json_t *list = json_array();

    for (uint32_t i = 0; i < profile->metrics.count; i++) {
        const struct metric *metric = &profile->metrics.items[i];
        json_array_append_new(
            list, json_pack("{s:o, s:o, s:o, s:o, s:f}", "name",
                            json_text(profile_text(profile, metric->name)), "unit",
                            json_text(profile_text(profile, metric->unit)), "total",
                            json_count(metric_total(profile, i)), "period",
                            json_count(metric->period), "running", 1 - metric->unscheduled / 1e6));
    }
    return list;
}

static json_t *modules_json(const struct profile *profile)
{
    json_t *list = json_array();

    for (size_t i = 1; i < profile->modules.count; i++) {
        const struct module *module = &profile->modules.items[i];
        json_array_append_new(list,
                              json_pack("{s:o, s:o, s:s}", "path",
                                        json_text(profile_text(profile, module->path)), "build_id",
                                        json_text(profile_text(profile, module->build_id)), "names",
                                        names_words[module->names]));
    }
    return list;
}

static json_t *skipped_programs_json(const struct profile *profile)
{
    json_t *list = json_array();

    vector_each (program, &profile->skipped_programs)
        json_array_append_new(list,
                              json_pack("{s:o, s:o, s:o, s:o}", "name",
                                        json_text(profile_text(profile, program->name)), "pid",
                                        program->pid ? json_count(program->pid) : json_null(),
                                        "count", json_count(program->count), "reason",
                                        json_text(profile_text(profile, program->reason))));
    return list;
}

static json_t *usage_json(const struct usage_totals *usage)
{
    return json_pack("{s:o, s:o, s:o, s:o}", "peak_resident", json_count(usage->peak_process_bytes),
                     "peak_resident_total", json_count(usage->peak_total_bytes), "read",
                     json_count(usage->read_bytes), "written", json_count(usage->written_bytes));
}

static void describe_run(json_t *info, const struct profile *profile, const struct census *census)
{
    const struct run *run = profile->runs.items;
    const struct run *sums = &census->sums;
    int status = (int)run->wait_status;

    json_object_set_new(info, "command", json_text(profile_text(profile, run->command)));
    json_object_set_new(info, "host", json_text(profile_text(profile, run->host)));
    json_object_set_new(info, "system", json_text(profile_text(profile, run->system)));
    json_object_set_new(info, "processor", json_text(profile_text(profile, run->processor)));
    json_object_set_new(info, "started", json_text(date_figure(run->started_us).text));
    json_object_set_new(info, "ring_size", json_count(run->ring_size));
    json_object_set_new(info, "stack_copy_size", json_count(run->stack_copy_size));
    json_object_set_new(info, "elapsed", json_count(sums->elapsed_us));
    if (run->flags & RUN_HAS_STATUS)
        json_object_set_new(
            info, WIFSIGNALED(status) ? "signal" : "exit_status",
            json_integer(WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status)));
    if (census->usage.peak_process_bytes)
        json_object_set_new(info, "usage", usage_json(&census->usage));
    if (sums->flags & RUN_HAS_TIMES)
        json_object_set_new(
            info, "times",
            json_pack("{s:o, s:o, s:o, s:o, s:o}", "user", json_count(sums->user_us), "system",
                      json_count(sums->system_us), "blocked", json_count(sums->blocked_us),
                      "runnable", json_count(sums->runnable_us), "paused",
                      json_count(sums->paused_us)));
}

void print_info_json(const struct input *input)
{
    const struct profile *profile = &input->profile;
    const struct census census = take_census(profile);
    json_t *reasons = json_object();
    json_t *stacks = json_pack(
        "{s:o, s:o, s:o}", "complete", json_count(census.by_quality[QUALITY_COMPLETE]), "inferred",
        json_count(census.by_quality[QUALITY_INFERRED] + census.by_quality[QUALITY_IMPORTED]),
        "truncated", json_count(census_truncated(&census)));
    json_t *info = json_object();

    for (int quality = QUALITY_FIRST_TRUNCATED; quality < QUALITY_COUNT; quality++)
        json_object_set_new(reasons, truncation_key(quality),
                            json_count(census.by_quality[quality]));
    json_object_set_new(info, "engine",
                        json_text(profile_text(profile, profile->runs.items[0].engine)));
    json_object_set_new(info, "samples", json_count(census_samples(&census)));
    json_object_set_new(info, "lost", json_count(census.sums.lost));
    json_object_set_new(info, "throttled", json_count(census.sums.throttled));
    json_object_set_new(info, "finished", json_boolean(census.is_finished));
    json_object_set_new(info, "stacks", stacks);
    json_object_set_new(info, "truncation", reasons);
    json_object_set_new(info, "metrics", metrics_json(profile));
    json_object_set_new(info, "processes", json_count(census.processes));
    json_object_set_new(info, "threads", json_count(census.threads));
    json_object_set_new(info, "ranks", json_count(census.ranks));
    json_object_set_new(info, "runs", json_count(profile->runs.count));
    json_object_set_new(info, "unsampled_programs", json_count(census.sums.unsampled_programs));
    if (profile->skipped_programs.count)
        json_object_set_new(info, "unsampled", skipped_programs_json(profile));
    describe_run(info, profile, &census);
    json_object_set_new(info, "modules", modules_json(profile));
    print_json(stdout, info);
}

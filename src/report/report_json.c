#include "analysis/names.h"
#include "analysis/scope_label.h"
#include "base/text.h"
#include "report/report.h"
#include "report/system_time.h"

#include <math.h>

static json_t *text_or_null(const char *text)
{
    return *text ? json_text(text) : json_null();
}

static void describe_task(json_t *row, const struct tree *tree, uint32_t thread_row)
{
    const struct profile *profile = tree->selection->profile;
    const struct thread *thread = &profile->threads.items[thread_row];
    const struct process *process = &profile->processes.items[thread->process];

    if (tree->grouping & BY_THREAD) {
        json_object_set_new(row, "tid", json_count(thread->tid));
        json_object_set_new(row, "thread", json_text(profile_text(profile, thread->name)));
    }
    if (tree->grouping & (BY_THREAD | BY_PROCESS)) {
        json_object_set_new(row, "pid", json_count(process->pid));
        json_object_set_new(row, "process", json_text(process_label(profile, thread->process)));
    }
    if (tree->grouping & (BY_THREAD | BY_PROCESS | BY_COMMAND))
        json_object_set_new(row, "command", json_text(profile_text(profile, process->name)));
    if (run_of_thread(profile, thread_row)->flags & RUN_HAS_RANK &&
        (tree->grouping & (BY_THREAD | BY_PROCESS | BY_RANK)))
        json_object_set_new(row, "rank", json_count(run_of_thread(profile, thread_row)->rank));
}

json_t *scope_json(const struct tree *tree, const struct scope *scope)
{
    const struct profile *profile = tree->selection->profile;
    AUTO_FREE char *name = scope_name(tree, scope, true);
    struct position position = scope_position(tree, scope);
    json_t *row = json_object();

    json_object_set_new(row, "name", json_text(name));
    json_object_set_new(row, "module",
                        text_or_null(module_label(profile, scope_module(tree, scope))));
    json_object_set_new(row, "file", text_or_null(base_name(position.path)));
    json_object_set_new(row, "line", position.line ? json_count(position.line) : json_null());
    json_object_set_new(row, "path", text_or_null(position.path));
    if (scope->task)
        describe_task(row, tree, scope->task - 1);
    return row;
}

static json_t *derived_json(const struct report *report, uint32_t node)
{
    const struct tree *tree = report->tree;
    json_t *values = json_object();

    vector_each (derived, &report->input->derived) {
        double self = derived_value(derived, &tree->self.items[node * tree->metric_count]);
        double total = derived_value(derived, &tree->total.items[node * tree->metric_count]);
        AUTO_FREE char *name = printable(derived->name);
        json_object_set_new(values, name,
                            json_pack("{s:o, s:o}", "self",
                                      isfinite(self) ? json_real(self) : json_null(), "total",
                                      isfinite(total) ? json_real(total) : json_null()));
    }
    return values;
}

static json_t *row_json(const struct report *report, const struct report_row *shown)
{
    const struct tree *tree = report->tree;
    const struct profile *profile = tree->selection->profile;
    json_t *row = scope_json(tree, tree_scope(tree, shown->node));

    json_object_set_new(row, "self", json_count(tree_self(tree, shown->node)));
    json_object_set_new(row, "total", json_count(tree_total(tree, shown->node)));
    if (report->margins) {
        json_object_set_new(row, "self_margin",
                            json_count(report_margin(report, &tree->self, shown->node)));
        json_object_set_new(row, "total_margin",
                            json_count(report_margin(report, &tree->total, shown->node)));
    }
    json_object_set_new(row, "inlined", json_boolean(tree->nodes.items[shown->node].is_inlined));
    if (report->view != VIEW_FLAT)
        json_object_set_new(row, "depth", json_count(shown->depth));
    else
        add_system_calls_json(row, report->callees, tree->nodes.items[shown->node].scope);
    if (report->input->derived.count)
        json_object_set_new(row, "derived", derived_json(report, shown->node));
    if (tree->metric_count == 1)
        return row;
    json_t *metrics = json_object();
    for (size_t metric = 0; metric < report_metric_count(report); metric++) {
        size_t at = shown->node * tree->metric_count + metric;
        AUTO_FREE char *name =
            printable(profile_text(profile, profile->metrics.items[metric].name));
        json_object_set_new(metrics, name,
                            json_pack("{s:o, s:o}", "self", json_count(tree->self.items[at]),
                                      "total", json_count(tree->total.items[at])));
    }
    json_object_set_new(row, "metrics", metrics);
    return row;
}

/* Row by row, since a tree may have millions. */
void print_report_json(const struct report *report)
{
    const struct tree *tree = report->tree;
    const struct profile *profile = tree->selection->profile;
    const struct metric *metric = &profile->metrics.items[tree->selection->metric];
    json_t *heading = json_pack(
        "{s:o, s:o, s:s, s:o, s:o}", "metric", json_text(profile_text(profile, metric->name)),
        "unit", json_text(profile_text(profile, metric->unit)), "view", view_names[report->view],
        "total", json_count(tree_whole(tree)), "kept", json_count(tree_total(tree, 0)));

    if (report->margins)
        json_object_set_new(heading, "margin", json_count(report_margin(report, &tree->whole, 0)));
    putchar('{');
    json_dumpf(heading, stdout, JSON_EMBED | JSON_ENSURE_ASCII);
    json_decref(heading);
    fputs(", \"rows\": [", stdout);
    vector_each (shown, &report->rows) {
        json_t *row = row_json(report, shown);
        fputs(shown == report->rows.items ? "\n" : ",\n", stdout);
        json_dumpf(row, stdout, JSON_ENSURE_ASCII);
        json_decref(row);
    }
    puts("]}");
}

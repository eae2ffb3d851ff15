#include "analysis/scope_label.h"

#include "analysis/names.h"

char *task_name(const struct tree *tree, const struct scope *scope)
{
    const struct profile *profile = tree->selection->profile;

    if (scope->task <= 1)
        return copy_text(process_label(profile, 0));
    const struct thread *thread = &profile->threads.items[scope->task - 1];
    if (tree->grouping & BY_THREAD)
        return copy_text(profile_text(profile, thread->name));
    if (tree->grouping & BY_PROCESS)
        return copy_text(process_label(profile, thread->process));
    if (tree->grouping & BY_COMMAND)
        return copy_text(profile_text(profile, profile->processes.items[thread->process].name));
    return format_text("rank %u", run_of_thread(profile, scope->task - 1)->rank);
}

char *scope_name(const struct tree *tree, const struct scope *scope, bool in_full)
{
    const struct profile *profile = tree->selection->profile;

    if (!scope->has_code)
        return task_name(tree, scope);
    if (scope->function)
        return function_label(profile, scope->function, in_full);
    if (scope->file)
        return copy_text(profile_text(profile, scope->file));
    return format_text(tree->grouping & BY_FILE ? "[no source in %s]" : "%s",
                       module_label(profile, scope->module));
}

uint32_t scope_module(const struct tree *tree, const struct scope *scope)
{
    return scope->function ? tree->selection->profile->functions.items[scope->function].module
                           : scope->module;
}

struct position scope_position(const struct tree *tree, const struct scope *scope)
{
    const struct profile *profile = tree->selection->profile;
    const struct function *function = &profile->functions.items[scope->function];

    if (tree->grouping & (BY_LINE | BY_FILE))
        return (struct position){.path = profile_text(profile, scope->file), .line = scope->line};
    return (struct position){.path = profile_text(profile, function->file), .line = function->line};
}

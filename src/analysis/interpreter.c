#include "analysis/interpreter.h"

/* What stands in a stack from its root down to some step. */
struct ancestry {
    uint32_t step;    /* the innermost that is shown, among the new steps */
    bool has_script;  /* a function of a script */
    bool has_program; /* anything but the interpreter and the start of a thread */
};

static bool has_scripts(const struct profile *profile)
{
    vector_each (module, &profile->modules) {
        if (module->kind == MODULE_SCRIPT)
            return true;
    }
    return false;
}

/* Stands for the interpreter where it runs no script, as it starts and ends. */
static uint32_t stand_in_frame(struct profile *profile)
{
    struct function function = {.name = profile_string(profile, "[interpreter]")};

    return profile_frame(profile, (struct frame){.function = profile_function(profile, function)});
}

/* Adds a step to the selection if it is to be shown. Stacks begin at the first script, without the
 * C library's way into the interpreter. */
static struct ancestry descend(struct selection *selection, struct ancestry above, struct step step,
                               uint32_t stand_in)
{
    const struct profile *profile = selection->profile;
    const struct function *function =
        &profile->functions.items[profile->frames.items[step.frame].function];
    enum module_role role = profile->modules.items[function->module].role;
    bool is_script = function->kind == FUNCTION_SCRIPT;

    if (role == ROLE_INTERPRETER && above.has_script)
        return above;
    step.parent = above.step;
    if (role == ROLE_INTERPRETER || is_script) {
        if (!above.has_program)
            step.parent = 0;
        else if (selection->steps.items[above.step].frame == stand_in)
            step.parent = selection->steps.items[above.step].parent;
    } else {
        above.has_program |= role != ROLE_LIBC && !function_is_marker(function, MARKER_TRUNCATED);
    }
    if (role == ROLE_INTERPRETER)
        step = (struct step){.parent = step.parent, .frame = stand_in};
    return (struct ancestry){.step = vector_push(&selection->steps, step),
                             .has_script = above.has_script || is_script,
                             .has_program = above.has_program || is_script};
}

void hide_interpreter(struct selection *selection)
{
    if (!has_scripts(selection->profile))
        return;
    uint32_t stand_in = stand_in_frame(selection->profile);
    size_t count = selection->steps.count;
    AUTO_FREE struct ancestry *ancestries = allocate(count, sizeof *ancestries);

    /* No step moves to a later place, so the list can be rewritten as it is read. */
    selection->steps.count = 1;
    for (size_t id = 1; id < count; id++) {
        struct step step = selection->steps.items[id];
        ancestries[id] = descend(selection, ancestries[step.parent], step, stand_in);
    }
    for (size_t stack = 0; stack < selection->profile->nodes.count; stack++)
        selection->step_of_stack[stack] = ancestries[selection->step_of_stack[stack]].step;
}

/* Code that has no names, and how to get them from its file or its runtime. */
#include "analysis/names.h"
#include "base/order.h"
#include "base/text.h"
#include "profile/figures.h"
#include "report/hints/hint.h"

#include <fnmatch.h>
#include <sys/param.h>
#include <sys/wait.h>

#define INTERPRETED_SHARE 0.25
#define JAVA_FLAGS "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer"
#define NODE_FLAGS "--perf-basic-prof --interpreted-frames-native-stack"

static const struct module *module_at_hand(const struct situation *situation)
{
    return &situation->profile->modules.items[situation->module];
}

static bool is_jit(const struct situation *situation)
{
    return module_at_hand(situation)->kind == MODULE_JIT;
}

static bool program_is(const struct situation *situation, const char *file_pattern)
{
    const struct profile *profile = situation->profile;
    const char *command = profile_text(profile, profile->runs.items[0].command);
    AUTO_FREE char *program = format_text("%.*s", (int)strcspn(command, " "), command);

    return fnmatch(file_pattern, base_name(program), FNM_EXTMATCH) == 0;
}

/* A runtime's own code may be in no stack, and then only the command tells that it is there. */
static bool is_jit_of(const struct situation *situation, const char *file_pattern)
{
    const struct profile *profile = situation->profile;
    bool is_there = program_is(situation, file_pattern);

    for (uint32_t module = 1; module < profile->modules.count; module++)
        is_there |= fnmatch(file_pattern, module_label(profile, module), FNM_EXTMATCH) == 0;
    return is_jit(situation) && is_there;
}

static bool is_java(const struct situation *situation)
{
    return is_jit_of(situation, "@(java|libjvm.so)");
}

static bool command_has(const struct situation *situation, const char *option)
{
    return strstr(profile_text(situation->profile, situation->profile->runs.items[0].command),
                  option);
}

/* One that was killed, or that was told to write its names and did not, has to be asked for them.
 */
static bool is_java_that_exited(const struct situation *situation)
{
    return is_java(situation) && is_command(situation) &&
           !command_has(situation, "+DumpPerfMapAtExit") &&
           !(WIFSIGNALED(situation->profile->runs.items[0].wait_status) &&
             program_is(situation, "java"));
}

static bool is_node(const struct situation *situation)
{
    return is_jit_of(situation, "@(node|nodejs|libnode.so*)");
}

/* Under a script or a build tool, only the environment reaches the runtime. */
static char *java_flags(const struct situation *situation)
{
    return copy_text(program_is(situation, "java") ? "java " JAVA_FLAGS
                                                   : "JAVA_TOOL_OPTIONS='" JAVA_FLAGS "'");
}

static char *node_flags(const struct situation *situation)
{
    bool is_direct = is_command(situation) && program_is(situation, "@(node|nodejs)");

    return copy_text(is_direct ? "node " NODE_FLAGS : "NODE_OPTIONS='" NODE_FLAGS "'");
}

static bool is_kernel(const struct situation *situation)
{
    return module_at_hand(situation)->kind == MODULE_KERNEL;
}

static bool file_has_changed(const struct situation *situation)
{
    return module_at_hand(situation)->names == NAMES_FILE_CHANGED;
}

static bool file_is_missing(const struct situation *situation)
{
    return module_at_hand(situation)->names == NAMES_FILE_MISSING;
}

static bool file_is_stripped(const struct situation *situation)
{
    return module_at_hand(situation)->kind == MODULE_FILE &&
           module_at_hand(situation)->names != NAMES_NOT_SOUGHT;
}

static bool package_is_stripped(const struct situation *situation)
{
    const char *path = profile_text(situation->profile, module_at_hand(situation)->path);

    return file_is_stripped(situation) &&
           fnmatch("?(/usr)/@(bin|sbin|lib|lib64|libexec)/*", path, FNM_EXTMATCH) == 0 &&
           module_at_hand(situation)->role != ROLE_SCRIPT_LIBRARY;
}

static char *unnamed_share(const struct situation *situation)
{
    return copy_text(share_figure(situation->unnamed_cost, tree_whole(situation->flat)).text);
}

static char *module_and_share(const struct situation *situation)
{
    AUTO_FREE char *share = unnamed_share(situation);

    return format_text("%s (%s)", module_label(situation->profile, situation->module), share);
}

static char *module_without_symbols(const struct situation *situation)
{
    AUTO_FREE char *share = unnamed_share(situation);

    return format_text("%s has no symbols for %s",
                       module_label(situation->profile, situation->module), share);
}

static char *share_and_java_flags(const struct situation *situation)
{
    AUTO_FREE char *share = unnamed_share(situation);
    AUTO_FREE char *flags = java_flags(situation);

    return format_text("%s. For names and whole stacks: %s", share, flags);
}

static char *share_and_node_flags(const struct situation *situation)
{
    AUTO_FREE char *share = unnamed_share(situation);
    AUTO_FREE char *flags = node_flags(situation);

    return format_text("%s. For names and whole stacks%s: %s", share,
                       is_command(situation) ? "" : ", start it again with", flags);
}

#define UNNAMED_JIT "JIT code with no names has %s"

/* For each module with much unnamed code, the first that applies is given. */
static const struct hint missing_names[] = {
    {.applies = is_java_that_exited, .text = UNNAMED_JIT, .detail = share_and_java_flags},
    {.applies = is_java,
     .text = UNNAMED_JIT ". Stacks are surest if the JVM starts with -XX:+PreserveFramePointer. "
                         "For names, just before you record: jcmd PID Compiler.perfmap",
     .detail = unnamed_share},
    {.applies = is_node, .text = UNNAMED_JIT, .detail = share_and_node_flags},
    {.applies = is_jit,
     .text = UNNAMED_JIT ". Names need a runtime that writes a perf map or a jitdump file.",
     .detail = unnamed_share},
    {.applies = is_kernel,
     .text = "Kernel code with no names has %s. /proc/kallsyms must be readable.",
     .detail = unnamed_share},
    {.applies = file_has_changed,
     .text = "%s has no names: the file there now does not match the one that ran.",
     .detail = module_and_share},
    {.applies = file_is_missing,
     .text = "%s has no names: its file was deleted or cannot be read.",
     .detail = module_and_share},
    {.applies = package_is_stripped,
     .text =
         "%s of the profile. Install its debug package or set DEBUGINFOD_URLS, and record again.",
     .detail = module_without_symbols},
    {.applies = file_is_stripped,
     .text = "%s of the profile. Build it with -g and do not strip it, or give its debug file with "
             "--sysroot or DEBUGINFOD_URLS.",
     .detail = module_without_symbols},
};

/* All of the functions that V8 interprets run in this one, unless it is told to copy it for each.
 */
static bool has_unnamed_javascript(const struct situation *situation)
{
    const struct profile *profile = situation->profile;

    for (uint32_t row = 1; row < situation->flat->nodes.count; row++) {
        uint32_t name = profile->functions.items[tree_scope(situation->flat, row)->function].name;
        if (ends_with(profile_text(profile, name), "InterpreterEntryTrampoline") &&
            has_share(situation, tree_total(situation->flat, row), INTERPRETED_SHARE))
            return true;
    }
    return false;
}

static const struct hint unnamed_javascript = {
    .applies = has_unnamed_javascript,
    .text = "Interpreted JavaScript has no names. For those, start it with: %s",
    .detail = node_flags};

void advise_on_names(FILE *stream, struct situation situation)
{
    const struct profile *profile = situation.profile;
    AUTO_FREE uint64_t *unnamed_costs = allocate(profile->modules.count, sizeof *unnamed_costs);
    uint32_t first_jit = 0;
    AUTO_VECTOR VECTOR(struct ranked) costliest = {0};

    for (uint32_t row = 1; row < situation.flat->nodes.count; row++) {
        const struct function *function =
            &profile->functions.items[tree_scope(situation.flat, row)->function];
        uint32_t module = function->module;
        /* Each process may have a module for its JIT code, and one hint serves them all. */
        if (profile->modules.items[module].kind == MODULE_JIT)
            module = first_jit = first_jit ? first_jit : module;
        /* JIT code's callers are no help, so what it calls needs its names as much as it does. */
        if (function->kind == FUNCTION_UNNAMED && module == first_jit)
            unnamed_costs[module] = MAX(unnamed_costs[module], tree_total(situation.flat, row));
        else if (function->kind == FUNCTION_UNNAMED)
            unnamed_costs[module] += tree_self(situation.flat, row);
    }
    situation.module = first_jit;
    if (!has_share(&situation, unnamed_costs[first_jit], NOTABLE_SHARE))
        offer(stream, &unnamed_javascript, &situation);
    for (uint32_t module = 1; module < profile->modules.count; module++) {
        if (has_share(&situation, unnamed_costs[module], NOTABLE_SHARE))
            vector_push(&costliest, {.key = ~unnamed_costs[module], .index = module});
    }
    vector_sort_by_key(&costliest);
    for (size_t i = 0; i < MIN(costliest.count, MOST_NAMED); i++) {
        situation.module = costliest.items[i].index;
        situation.unnamed_cost = unnamed_costs[situation.module];
        offer_first(stream, missing_names, COUNT_OF(missing_names), &situation);
    }
}

#include "target/workload.h"

#include "base/text.h"
#include "target/procfs.h"

#include <sys/stat.h>

void workload_deinit(struct workload *workload)
{
    target_deinit(&workload->target);
    event_list_deinit(&workload->events);
    vector_deinit(&workload->event_files);
}

bool workload_is_whole_command(const struct workload *workload)
{
    const struct target *target = &workload->target;

    return target->kind == TARGET_COMMAND && !target->without_children && !target->cpus_were_chosen;
}

char *describe_workload(const struct workload *workload, bool with_arguments)
{
    const struct target *target = &workload->target;
    AUTO_VECTOR char_vector name = {0};

    if (target->kind == TARGET_COMMAND)
        return with_arguments ? quote_words(workload->command)
                              : quote_words((char *[]){workload->command[0], NULL});
    if (target->kind == TARGET_CGROUP)
        return format_text("cgroup %s", target->cgroup_path);
    if (target->kind == TARGET_MACHINE)
        return copy_text("machine");
    bool is_named = procfs_name((pid_t)target->pids.items[0], &name);
    return format_text("%s (pid %u%s)", is_named ? name.items : "process", target->pids.items[0],
                       target->pids.count > 1 ? " and others" : "");
}

text_vector workload_inputs(const struct workload *workload)
{
    text_vector inputs = {0};
    struct stat status;

    /* A folder that the command is given may well be where its profile belongs. */
    for (char **word = workload->command; word && *word; word++) {
        if (stat(*word, &status) == 0 && S_ISREG(status.st_mode))
            vector_push(&inputs, *word);
    }
    return inputs;
}

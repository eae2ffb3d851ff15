#include "target/job.h"

#include "base/file.h"
#include "base/text.h"
#include "target/machine.h"
#include "target/procfs.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>
#include <xxhash.h>

#define MOST_ANCESTORS 32

enum variable {
    RANK,
    RANK_COUNT,
    RANKS_ON_NODE,
    LAUNCH, /* with the next, tells one launch from another */
    LAUNCH_DETAIL,
    VARIABLE_COUNT,
};

struct launcher {
    const char *variables[VARIABLE_COUNT];
    const char *daemon; /* how the name begins of the process that starts the ranks, or NULL */
    bool is_scheduler;  /* users know its launches by their numbers */
};

enum {
    OPEN_MPI,
    HYDRA,
    HYDRA_BY_PORT,
    JSM,
    PALS,
    FLUX,
    SLURM,
    PMIX,
    LAUNCHER_COUNT
};

/* Where nothing shows which is the nearest, it is the first: mpirun runs under a scheduler. */
static const struct launcher launchers[LAUNCHER_COUNT] = {
    /* Open MPI 4's namespace is a mere 16 bits, so its random key counts too. */
    [OPEN_MPI] = {.variables = {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                                "OMPI_COMM_WORLD_LOCAL_SIZE", "PMIX_NAMESPACE",
                                "OMPI_MCA_orte_precondition_transports"}},
    /* The launcher of MPICH, MVAPICH and Intel MPI. Several others set PMI_RANK beside their own.
     */
    [HYDRA] = {.variables = {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", "I_MPI_HYDRA_UUID"},
               .daemon = "hydra_pmi_proxy"},
    [HYDRA_BY_PORT] = {.variables = {"PMI_ID", NULL, "MPI_LOCALNRANKS", "I_MPI_HYDRA_UUID"},
                       .daemon = "hydra_pmi_proxy"},
    [JSM] = {.variables = {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_LOCAL_SIZE",
                           "LSB_JOBID", "PMIX_NAMESPACE"},
             .is_scheduler = true},
    [PALS] = {.variables = {"PALS_RANKID", NULL, "PALS_LOCAL_SIZE", "PALS_APID"}},
    [FLUX] = {.variables = {"FLUX_TASK_RANK", "FLUX_JOB_SIZE", NULL, "FLUX_JOB_ID"},
              .daemon = "flux-shell",
              .is_scheduler = true},
    [SLURM] = {.variables = {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE",
                             "SLURM_JOB_ID", "SLURM_STEP_ID"},
               .daemon = "slurmstepd",
               .is_scheduler = true},
    [PMIX] = {.variables = {"PMIX_RANK", NULL, NULL, "PMIX_NAMESPACE"}},
};

static const char *const job_variables[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID",
                                            "COBALT_JOBID"};

/* The launcher that started this process, perhaps through shells and other wrappers. */
struct origin {
    const struct launcher *launcher;
    char_vector daemon_arguments; /* each ends with a zero byte; empty if it was not found */
};

static void origin_deinit(struct origin *origin)
{
    vector_deinit(&origin->daemon_arguments);
}

static const char *value_of(const struct launcher *launcher, enum variable variable)
{
    return launcher->variables[variable] ? getenv(launcher->variables[variable]) : NULL;
}

static bool read_count(const struct launcher *launcher, enum variable variable, uint32_t *count)
{
    const char *text = value_of(launcher, variable);

    if (!text || !*text || text[strspn(text, "0123456789")] || strlen(text) > 9)
        return false;
    *count = (uint32_t)strtoul(text, NULL, 10);
    return true;
}

static bool gives_rank(const struct launcher *launcher)
{
    return read_count(launcher, RANK, &(uint32_t){0});
}

/* Of words that each end with a zero byte, the first that is `word`, or NULL. */
static const char *find_word(const char_vector *words, const char *word)
{
    for (size_t at = 0; at < words->count; at += strlen(words->items + at) + 1) {
        if (strcmp(words->items + at, word) == 0)
            return words->items + at;
    }
    return NULL;
}

/* Whether an ancestor already had all that the launcher tells this process. */
static bool was_inherited(const struct launcher *launcher, const char_vector *environment)
{
    for (enum variable variable = 0; variable < VARIABLE_COUNT; variable++) {
        const char *value = value_of(launcher, variable);
        if (!value)
            continue;
        AUTO_FREE char *setting = format_text("%s=%s", launcher->variables[variable], value);
        if (!find_word(environment, setting))
            return false;
    }
    return true;
}

/* An ancestor is a launcher if it has the name of one's daemon, or has given its child a rank. */
static const struct launcher *launcher_of(pid_t pid, char_vector *arguments)
{
    AUTO_VECTOR char_vector environment = {0};

    if (!procfs_read(pid, "cmdline", arguments) || !arguments->count)
        return NULL;
    for (const struct launcher *each = launchers; each < launchers + LAUNCHER_COUNT; each++) {
        if (gives_rank(each) && each->daemon &&
            starts_with(base_name(arguments->items), each->daemon))
            return each;
    }
    if (!procfs_read(pid, "environ", &environment))
        return NULL;
    for (const struct launcher *each = launchers; each < launchers + LAUNCHER_COUNT; each++) {
        if (gives_rank(each) && !was_inherited(each, &environment))
            return each;
    }
    return NULL;
}

/* Launchers nest, and each passes on the variables of those outside it. */
static void find_origin(struct origin *origin)
{
    const struct launcher *first = launchers;

    while (!gives_rank(first)) {
        if (++first == launchers + LAUNCHER_COUNT)
            return;
    }
    pid_t pid = getppid();
    for (int up = 0; up < MOST_ANCESTORS && pid > 0; up++, pid = procfs_parent(pid)) {
        origin->launcher = launcher_of(pid, &origin->daemon_arguments);
        if (origin->launcher)
            return;
    }
    origin->launcher = first;
    origin->daemon_arguments.count = 0;
}

/* Under `srun --pty`, the task leads the terminal's session, and a shell gives each command that is
 * typed a process group of its own. */
static bool was_typed_in_slurm_shell(void)
{
    if (!getenv("SLURM_PTY_PORT") || getpgrp() == getsid(0))
        return false;
    AUTO_CLOSE int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return terminal >= 0;
}

/* A batch script and an interactive shell are task 0 too. A script has no step, unless it inherited
 * one from where it was submitted. */
static bool is_slurm_task(const struct origin *origin)
{
    const char_vector *title = &origin->daemon_arguments;

    return value_of(origin->launcher, RANK_COUNT) &&
           !(title->count && strstr(title->items, ".batch]")) && !was_typed_in_slurm_shell();
}

/* MPICH's launcher puts nothing in the environment, but each of its proxies is told the same port
 * to report to. */
static void add_hydra_port(const char_vector *arguments, char_vector *launch)
{
    const char *option = find_word(arguments, "--control-port");
    const char *port = option ? option + strlen(option) + 1 : NULL;

    if (port && port < arguments->items + arguments->count)
        text_append(launch, port);
}

static void add_launch_variables(const struct launcher *launcher, char_vector *launch)
{
    for (enum variable variable = LAUNCH; variable <= LAUNCH_DETAIL; variable++) {
        if (value_of(launcher, variable))
            text_format(launch, "%s%s", launch->count ? "." : "", value_of(launcher, variable));
    }
}

/* Only one launcher has a say. What the others tell may differ by node: Open MPI has a step of
 * Slurm's on every node but the first, and no job at all where it has come by ssh. */
static void name_job(struct job_place *place, const struct origin *origin)
{
    AUTO_VECTOR char_vector launch = {0};
    const struct launcher *namer = origin->launcher;

    add_hydra_port(&origin->daemon_arguments, &launch);
    add_launch_variables(namer, &launch);
    for (size_t i = 0; i < LAUNCHER_COUNT && !launch.count; i++) {
        namer = &launchers[i];
        if (gives_rank(namer))
            add_launch_variables(namer, &launch);
    }
    if (launch.count && !namer->is_scheduler) {
        snprintf(place->name, sizeof place->name, "job-%08x", XXH32(launch.items, launch.count, 0));
        return;
    }
    const char *name = launch.items;
    for (size_t i = 0; i < COUNT_OF(job_variables) && !name; i++)
        name = getenv(job_variables[i]);
    if (name) {
        AUTO_FREE char *safe = safe_file_name(name);
        snprintf(place->name, sizeof place->name, "%s", safe);
    }
}

/* Slurm lists each node's count, as in "128(x3),64". */
static uint32_t most_on_a_node(const struct launcher *launcher)
{
    uint32_t most = 0;

    for (const char *item = value_of(launcher, RANKS_ON_NODE); item; item = strchr(item, ',')) {
        item += *item == ',';
        most = MAX(most, (uint32_t)strtoul(item, NULL, 10));
    }
    return most;
}

/* Where no launcher says, as many as could each have the CPUs that this one has; or one for each
 * CPU if it is not bound. */
static uint32_t count_ranks_on_node(const struct launcher *nearest, uint32_t rank_count)
{
    uint32_t count = most_on_a_node(nearest);
    uint32_t online = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN);
    AUTO_VECTOR id_vector bound = {0};

    for (size_t i = 0; i < LAUNCHER_COUNT && !count; i++)
        count = most_on_a_node(&launchers[i]);
    if (count)
        return count;
    bound_cpus(&bound);
    count = bound.count && bound.count < online ? online / bound.count : online;
    return rank_count ? MIN(count, rank_count) : count;
}

struct job_place find_job_place(void)
{
    CLEANUP(origin_deinit) struct origin origin = {0};
    struct job_place place = {0};

    find_origin(&origin);
    if (!origin.launcher || (origin.launcher == &launchers[SLURM] && !is_slurm_task(&origin)))
        return place;
    place.is_rank = read_count(origin.launcher, RANK, &place.rank);
    read_count(origin.launcher, RANK_COUNT, &place.rank_count);
    name_job(&place, &origin);
    place.ranks_on_node = count_ranks_on_node(origin.launcher, place.rank_count);
    return place;
}

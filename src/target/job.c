#include "target/job.h"

#include "base/text.h"
#include "target/machine.h"
#include "target/procfs.h"

#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>
#include <xxhash.h>

/* Processes, such as shells, that may stand between the launcher and Sonde. */
#define MOST_WRAPPERS 4

static const struct {
    const char *rank;
    const char *size;
} launchers[] = {
    {.rank = "PMI_RANK", .size = "PMI_SIZE"},
    {.rank = "OMPI_COMM_WORLD_RANK", .size = "OMPI_COMM_WORLD_SIZE"},
    {.rank = "SLURM_PROCID", .size = "SLURM_STEP_NUM_TASKS"},
    {.rank = "JSM_NAMESPACE_RANK", .size = "JSM_NAMESPACE_SIZE"},
    {.rank = "PALS_RANKID"},
    {.rank = "FLUX_TASK_RANK", .size = "FLUX_JOB_SIZE"},
};

static const char *const job_variables[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID",
                                            "COBALT_JOBID", "FLUX_JOB_ID"};

/* These tell apart the launches within one job. Open MPI 4's namespace is a mere 16 bits, so its
 * random key counts too. */
static const char *const launch_variables[] = {
    "SLURM_STEP_ID", "PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports", "PALS_APID"};

static const char *const node_size_variables[] = {"MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE",
                                                  "JSM_NAMESPACE_LOCAL_SIZE", "PALS_LOCAL_SIZE"};

static bool read_count(const char *variable, uint32_t *count)
{
    const char *text = variable ? getenv(variable) : NULL;

    if (!text || !*text || text[strspn(text, "0123456789")] || strlen(text) > 9)
        return false;
    *count = (uint32_t)strtoul(text, NULL, 10);
    return true;
}

/* MPICH's launcher puts nothing in the environment, but each of its proxies is told the same port
 * to report to. */
static void add_hydra_port(char_vector *launch)
{
    AUTO_VECTOR char_vector line = {0};
    long pid = getppid();

    for (int up = 0; up < MOST_WRAPPERS && pid > 1 && procfs_command_line((pid_t)pid, &line);
         up++) {
        const char *port = line.count && strstr(line.items, "hydra")
                               ? strstr(line.items, "--control-port ")
                               : NULL;
        if (port) {
            port = strchr(port, ' ') + 1;
            text_append_bytes(launch, port, strcspn(port, " "));
            return;
        }
        pid = procfs_status_number((pid_t)pid, "PPid");
    }
}

static void name_job(struct job_place *place)
{
    AUTO_VECTOR char_vector launch = {0};
    const char *job = NULL;

    for (size_t i = 0; i < COUNT_OF(job_variables) && !job; i++)
        job = getenv(job_variables[i]);
    for (size_t i = 0; i < COUNT_OF(launch_variables); i++) {
        const char *value = getenv(launch_variables[i]);
        if (value)
            text_format(&launch, "%s;", value);
    }
    add_hydra_port(&launch);

    AUTO_FREE char *safe = safe_file_name(job ? job : "job");
    if (launch.count)
        snprintf(place->name, sizeof place->name, "%.48s-%08x", safe,
                 XXH32(launch.items, launch.count, 0));
    else if (job)
        snprintf(place->name, sizeof place->name, "%.48s", safe);
}

/* Slurm lists each node's count, as in "128(x3),64". */
static uint32_t most_slurm_tasks(void)
{
    uint32_t most = 0;

    for (const char *item = getenv("SLURM_STEP_TASKS_PER_NODE"); item; item = strchr(item, ',')) {
        item += *item == ',';
        most = MAX(most, (uint32_t)strtoul(item, NULL, 10));
    }
    return most;
}

/* Where no launcher says, as many as could each have the CPUs that this one has; or one for each
 * CPU if it is not bound. */
static uint32_t count_ranks_on_node(uint32_t rank_count)
{
    uint32_t count = most_slurm_tasks();
    uint32_t online = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN);
    AUTO_VECTOR id_vector bound = {0};

    for (size_t i = 0; i < COUNT_OF(node_size_variables); i++)
        read_count(node_size_variables[i], &count);
    if (count)
        return count;
    bound_cpus(&bound);
    count = bound.count && bound.count < online ? online / bound.count : online;
    return rank_count ? MIN(count, rank_count) : count;
}

struct job_place find_job_place(void)
{
    struct job_place place = {0};

    for (size_t i = 0; i < COUNT_OF(launchers) && !place.is_rank; i++) {
        place.is_rank = read_count(launchers[i].rank, &place.rank);
        if (place.is_rank)
            read_count(launchers[i].size, &place.rank_count);
    }
    if (place.is_rank) {
        name_job(&place);
        place.ranks_on_node = count_ranks_on_node(place.rank_count);
    }
    return place;
}

/* sonde-merge-mpi: each process merges a slice of the files, then what its children in a binomial
 * tree send it. It passes the result on in batches, so that no process holds all of the samples. */
#include "base/file.h"
#include "cli/merge.h"
#include "profile/merge.h"
#include "profile/reader.h"

#include <errno.h>
#include <mpi.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define BATCH_SAMPLES 1000000
#define PIECE_SIZE (64 * MIB) /* MPI counts in int */

static const char description[] =
    "Joins the profiles of a large job as `sonde merge` does, on as many nodes as mpirun gives it. "
    "Every node must see the files.\v"
    "Examples:\n"
    "  mpirun -n 16 sonde-merge-mpi -o all.sonde job";

struct reducer {
    int rank;
    struct merged_file output;   /* the first process's; the others use only its profile */
    VECTOR(char_vector) batches; /* as .sonde files, kept until the parent asks */
};

/* A size and then the bytes. The size zero ends a process's batches. */
static void send_bytes(const char_vector *bytes, int to)
{
    MPI_Send(&(uint64_t){bytes->count}, 1, MPI_UINT64_T, to, 0, MPI_COMM_WORLD);
    for (size_t at = 0; at < bytes->count; at += PIECE_SIZE)
        MPI_Send(bytes->items + at, (int)MIN(bytes->count - at, PIECE_SIZE), MPI_BYTE, to, 0,
                 MPI_COMM_WORLD);
}

static bool receive_bytes(byte_vector *bytes, int from)
{
    uint64_t size = 0;

    MPI_Recv(&size, 1, MPI_UINT64_T, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    vector_resize(bytes, size);
    for (size_t at = 0; at < size; at += PIECE_SIZE)
        MPI_Recv(bytes->items + at, (int)MIN(size - at, PIECE_SIZE), MPI_BYTE, from, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return size != 0;
}

static int parent_of(int rank)
{
    return rank & (rank - 1);
}

static void send_batches(struct reducer *reducer)
{
    vector_each (batch, &reducer->batches) {
        send_bytes(batch, parent_of(reducer->rank));
        vector_deinit(batch);
    }
    vector_deinit(&reducer->batches);
}

static bool close_batch(struct reducer *reducer, struct error *error)
{
    struct profile *profile = &reducer->output.profile;
    AUTO_CLOSE int file = memfd_create("batch", MFD_CLOEXEC);

    if (!profile->runs.count)
        return true;
    if (!profile_write(file, profile, error) || lseek(file, 0, SEEK_SET) != 0 ||
        !read_rest(file, SIZE_MAX, vector_slot(&reducer->batches, reducer->batches.count)))
        return fail(error, "cannot hold a profile in memory: %s", strerror(errno));
    profile_deinit(profile);
    profile_init(profile);
    return true;
}

static bool unload(void *context, size_t files_done, struct error *error)
{
    struct reducer *reducer = context;

    (void)files_done;
    if (reducer->rank == 0)
        return merged_file_flush(&reducer->output, error);
    return reducer->output.profile.samples.count < BATCH_SAMPLES || close_batch(reducer, error);
}

static bool take_from_child(struct reducer *reducer, int child, struct error *error)
{
    AUTO_VECTOR byte_vector bytes = {0};

    while (receive_bytes(&bytes, child)) {
        CLEANUP(profile_deinit) struct profile part;
        profile_init(&part);
        if (!profile_read(&part, (struct bytes){.data = bytes.items, .size = bytes.count}, error))
            return fail(error, "the profile from process %d %s", child, error->message);
        profile_merge(&reducer->output.profile, &part);
        if (!unload(reducer, 0, error))
            return false;
        send_batches(reducer);
    }
    return true;
}

static bool reduce(struct reducer *reducer, struct merge_request *chosen, int size,
                   struct error *error)
{
    int rank = reducer->rank;
    size_t count = chosen->list.files.count;
    struct reading reading = {.list = &chosen->list,
                              .first = count * (size_t)rank / (size_t)size,
                              .end = count * (size_t)(rank + 1) / (size_t)size,
                              .search = &chosen->search,
                              .after_file = unload,
                              .context = reducer};

    if (rank != 0)
        profile_init(&reducer->output.profile);
    else if (!merged_file_init(&reducer->output, chosen->output, error))
        return false;
    if (!read_files(&reducer->output.profile, &reading, error))
        return false;
    for (int distance = 1; rank + distance < size && !(rank & distance); distance *= 2) {
        if (!take_from_child(reducer, rank + distance, error))
            return false;
    }
    if (rank == 0)
        return merged_file_finish(&reducer->output, &chosen->search, error);
    if (!close_batch(reducer, error))
        return false;
    vector_push(&reducer->batches, {0});
    send_batches(reducer);
    return true;
}

int main(int count, char **arguments)
{
    struct reducer reducer = {0};
    struct error error;
    int size;

    argp_err_exit_status = EXIT_USAGE;
    CLEANUP(merge_request_deinit)
    struct merge_request chosen = parse_merge_options(count, arguments, description);
    if (!merge_request_list(&chosen, &error))
        return report_failure(&error);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &reducer.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    bool is_done = reduce(&reducer, &chosen, size, &error);
    merged_file_deinit(&reducer.output);
    if (!is_done)
        MPI_Abort(MPI_COMM_WORLD, report_failure(&error));
    MPI_Finalize();
    return EXIT_SUCCESS;
}

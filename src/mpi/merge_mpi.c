/* sonde-merge-mpi: each process merges a slice of the files, and the slices are joined pairwise. */
#include "analysis/names.h"
#include "base/file.h"
#include "cli/destination.h"
#include "cli/merge.h"
#include "profile/merge.h"
#include "profile/reader.h"
#include "profile/writer.h"

#include <mpi.h>
#include <sys/mman.h>
#include <unistd.h>

#define PIECE_SIZE (64 * MIB) /* MPI counts in int */

/* As a .sonde file, in pieces. An empty piece ends it. */
static bool send_profile(const struct profile *profile, int to, struct error *error)
{
    AUTO_CLOSE int file = memfd_create("profile", MFD_CLOEXEC);
    AUTO_FREE char *piece = reallocate(NULL, PIECE_SIZE, 1);
    ssize_t size = 1;

    if (profile->runs.count && !profile_write(file, profile, error))
        return false;
    for (off_t at = 0; size; at += size) {
        size = pread(file, piece, PIECE_SIZE, at);
        if (size < 0)
            return fail(error, "cannot hold a profile in memory");
        MPI_Send(piece, (int)size, MPI_BYTE, to, 0, MPI_COMM_WORLD);
    }
    return true;
}

static bool receive_profile(struct profile *whole, int from, struct error *error)
{
    AUTO_VECTOR byte_vector bytes = {0};
    CLEANUP(profile_deinit) struct profile part;
    MPI_Status status;

    profile_init(&part);
    for (int size = 1; size; bytes.count += (size_t)size) {
        vector_reserve(&bytes, bytes.count + PIECE_SIZE);
        MPI_Recv(bytes.items + bytes.count, PIECE_SIZE, MPI_BYTE, from, 0, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_BYTE, &size);
    }
    if (bytes.count && !profile_read(&part, (struct bytes){bytes.items, bytes.count}, error))
        return fail(error, "the profile from process %d %s", from, error->message);
    profile_merge(whole, &part);
    return true;
}

static bool reduce(struct merge_options *chosen, int rank, int size, struct error *error)
{
    CLEANUP(destination_deinit) struct destination destination = {0};
    CLEANUP(profile_deinit) struct profile profile;
    size_t first = chosen->files.count * (size_t)rank / (size_t)size;
    size_t end = chosen->files.count * (size_t)(rank + 1) / (size_t)size;

    profile_init(&profile);
    if ((rank == 0 && !destination_init(&destination, chosen->path, REPLACES_PROFILES, error)) ||
        !read_files(&profile, chosen->files.items + first, end - first,
                    chosen->input.search.sysroot, NULL, error))
        return false;
    for (int distance = 1; distance < size; distance *= 2) {
        if (rank & distance)
            return send_profile(&profile, rank - distance, error);
        if (rank + distance < size && !receive_profile(&profile, rank + distance, error))
            return false;
    }
    name_all_locations(&profile, &chosen->input.search);
    return check_whole(&profile, error) && profile_write(destination.descriptor, &profile, error) &&
           destination_keep(&destination, error);
}

int main(int count, char **arguments)
{
    CLEANUP(merge_options_deinit) struct merge_options chosen;
    struct error error;
    int rank;
    int size;

    argp_err_exit_status = EXIT_USAGE;
    if (!merge_options_init(&chosen, count, arguments, &error))
        return report_failure(&error);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (!reduce(&chosen, rank, size, &error))
        MPI_Abort(MPI_COMM_WORLD, report_failure(&error));
    MPI_Finalize();
    return EXIT_SUCCESS;
}

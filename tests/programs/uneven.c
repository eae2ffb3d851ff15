/* Rank n computes for n + 1 shares of time, and then all of them meet. With OpenMP, its first
 * thread computes for twice as long as its second. */
#include "common.h"

#ifdef _OPENMP
#include <omp.h>
#endif
#if defined(WITH_MPI) || !defined(_OPENMP)
#include <mpi.h>
#endif

SPINNER(compute)

int main(int count, char **arguments)
{
    double share = count > 1 ? strtod(arguments[1], NULL) : 200;
    int rank = 0;

#ifdef MPI_VERSION
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#endif
#ifdef _OPENMP
#pragma omp parallel num_threads(2)
    compute(share * (rank + 1) * (2 - omp_get_thread_num()));
#else
    compute(share * (rank + 1));
#endif
#ifdef MPI_VERSION
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
#endif
    return 0;
}

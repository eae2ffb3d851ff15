/* Rank or thread n computes for n + 1 shares of time, and then all of them meet. */
#include "common.h"

#ifdef _OPENMP
#include <omp.h>
#else
#include <mpi.h>
#endif

SPINNER(compute)

int main(int count, char **arguments)
{
    double share = count > 1 ? strtod(arguments[1], NULL) : 200;
#ifdef _OPENMP
#pragma omp parallel num_threads(2)
    compute(share * (2 - omp_get_thread_num()));
#else
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    compute(share * (rank + 1));
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
#endif
    return 0;
}

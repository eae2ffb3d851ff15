// An OpenMP region in a member of a template.
#include "common.h"

SPINNER(compute)

namespace grid
{

template <typename Number> struct Solver {
    Number milliseconds;

    __attribute__((noinline)) void relax() const
    {
#pragma omp parallel num_threads(2) /* relax */
        compute(milliseconds);
    }
};

} // namespace grid

int main()
{
    grid::Solver<float>{80}.relax();
}

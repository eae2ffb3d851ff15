/* A frame whose size depends on the length of SVE's vectors, with no frame pointer to help. */
#include "common.h"

#ifdef __ARM_FEATURE_SVE
#include <arm_sve.h>

SPINNER(spin)

KEPT void uses_vector(svfloat64_t *vector)
{
    __asm__ volatile("" : : "r"(vector) : "memory");
    spin(100);
}

SCENARIO(holds_vector)
{
    svfloat64_t vector = svdup_f64(1);

    uses_vector(&vector);
}

MAIN(ENTRY(holds_vector))
#endif

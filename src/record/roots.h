/* The root folders of processes that see other files than we do, in a container or a chroot. Their
 * debug files are sought some time after their code ran, perhaps when they have ended and their
 * mounts would be gone, so each root is held open for a little longer than its processes live. */
#pragma once

#include "base/vector.h"

#include <stdatomic.h>
#include <stdbool.h>

struct root {
    uint64_t identity;
    uint32_t tid; /* the last thread that was seen there */
    bool seemed_unused;
    int folder; /* -1 once it has been let go of, or if descriptors are few */
    int mount_namespace;
    char path[32];     /* that leads to the folder */
    atomic_uint users; /* while there are any, the path holds; any thread may stop using it */
};

/* All zeroes is ready for use. */
struct roots {
    uint64_t own_identity;
    uint32_t tid_in_own_root; /* the last found there; set it to zero after each round */
    VECTOR(struct root *) all;
};

void roots_deinit(struct roots *roots);

/* NULL if the thread's root is ours. The result lasts as long as `roots`. */
struct root *roots_of_thread(struct roots *roots, uint32_t tid);
/* Lets go of the roots that were unused both now and at the last call. */
void roots_expire(struct roots *roots);

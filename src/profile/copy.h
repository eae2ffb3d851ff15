/* A copy of a profile, for a reader that changes rows while a recording still owns them. */
#pragma once

#include "profile/profile.h"

/* `copy` must be newly initialized. Every row keeps its number. */
void profile_copy(struct profile *copy, struct profile *original);

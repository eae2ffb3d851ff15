/* A profile's file is private, since command lines may hold passwords. A page or an export is made
 * to be passed on, so it is written from a profile that has been through here. */
#pragma once

#include "profile/profile.h"

/* Cuts each command down to its program, and cuts the arguments off any process or thread that took
 * its name from its command line. The strings stay, but no row refers to them. */
void profile_forget_arguments(struct profile *profile);

/* Reads listed files into one profile, decoding them on every core and adding them in order. What
 * is amiss with them is said on stderr. */
#pragma once

#include "formats/file_list.h"
#include "profile/profile.h"
#include "symbols/locate.h"

struct reading {
    const struct file_list *list;
    size_t first; /* the index of the first file to read */
    size_t end;   /* and of the one after the last */
    const struct search *search;
    /* Called after each file, unless it is NULL. It may write the samples out and empty them. */
    bool (*after_file)(void *context, size_t files_done, struct error *error);
    void *context;
    size_t files_left_out; /* a result: the optional files that could not be read */
};

/* Adds to a newly initialized profile. */
bool read_files(struct profile *whole, struct reading *reading, struct error *error);

/* A list such as "2, 5-7" for the caller to free, or NULL. */
char *missing_ranks(const struct profile *profile);

/* Fails if nothing could be read, and names the ranks that a job lacks. */
bool check_whole(const struct profile *profile, struct error *error);

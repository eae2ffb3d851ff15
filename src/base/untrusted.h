/* Files at paths that a profiled process, or a profile, has named. Root may be recording another
 * user's process, and must not be led to open something on that user's behalf. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* As open_regular, but for no file of the kernel's own, where even reading can block or act. Root
 * follows no link that another user made. */
int open_untrusted(const char *path, int flags, struct stat *status);

/* Whether we are root and a file of this owner's is another user's. */
bool is_other_users(uid_t owner);
/* Whether every user may read a file, and reach it by a path. */
bool is_public(const char *path, const struct stat *file);

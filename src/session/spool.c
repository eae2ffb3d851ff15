#include "session/spool.h"

#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define LARGEST_IN_MEMORY ((off_t)MIB)

const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");

    return folder && *folder ? folder : P_tmpdir;
}

int spool_create(void)
{
    return memfd_create("profile", MFD_CLOEXEC);
}

/* Network file systems have no O_TMPFILE. */
static bool move_to(int spool, const char *folder)
{
    AUTO_CLOSE int file = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

    return file >= 0 && copy_range(file, spool, &(off_t){0}, file_size(spool)) &&
           dup3(file, spool, O_CLOEXEC) >= 0;
}

void spool_limit_memory(int spool, off_t earlier_size, const char *beside)
{
    if (earlier_size > LARGEST_IN_MEMORY || file_size(spool) <= LARGEST_IN_MEMORY)
        return;
    AUTO_FREE char *folder = folder_of(beside);
    if (!move_to(spool, folder))
        move_to(spool, temporary_folder());
}

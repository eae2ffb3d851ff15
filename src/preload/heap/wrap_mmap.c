/* The program's own anonymous mappings count as blocks. Those of files do not, nor do reservations
 * that allow no access.
 *
 * An allocator may map memory while it holds its lock, and dlsym may allocate. So until the next
 * definitions are known, these go straight to the kernel. */
#include "preload/heap/heap.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/mman.h>

#define LAST_ERROR_NUMBER 4095

static long as_libc_does(long result)
{
    if (result >= 0 || result < -LAST_ERROR_NUMBER)
        return result;
    errno = (int)-result;
    return -1;
}

EXPORTED void *mmap(void *address, size_t size, int protection, int flags, int file, off_t offset)
{
    if (!next_allocator.mmap)
        return (void *)as_libc_does(
            system_call(SYS_mmap, address, size, protection, flags, file, offset));
    struct release replaced = flags & MAP_FIXED ? begin_unmapping(address) : (struct release){0};
    void *start = next_allocator.mmap(address, size, protection, flags, file, offset);

    if (start == MAP_FAILED)
        return start;
    end_unmapping(replaced, size);
    if ((flags & MAP_ANONYMOUS) && protection != PROT_NONE)
        note_mapping(start, size, CALLER());
    return start;
}

EXPORTED __typeof__(mmap) mmap64 __attribute__((alias("mmap")));

EXPORTED int munmap(void *start, size_t size)
{
    if (!next_allocator.munmap)
        return (int)as_libc_does(system_call(SYS_munmap, start, size));
    struct release release = begin_unmapping(start);
    int result = next_allocator.munmap(start, size);

    if (result == 0)
        end_unmapping(release, size);
    return result;
}

EXPORTED void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    va_list arguments;

    va_start(arguments, flags);
    void *wanted = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(arguments, void *) : NULL;
    va_end(arguments);
    if (!next_allocator.mremap)
        return (void *)as_libc_does(system_call(SYS_mremap, old, old_size, size, flags, wanted));
    struct release release = begin_unmapping(old);
    void *start = next_allocator.mremap(old, old_size, size, flags, wanted);

    if (start != MAP_FAILED)
        end_remapping(release, flags & MREMAP_DONTUNMAP ? 0 : old_size, start, size);
    return start;
}

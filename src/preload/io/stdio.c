/* stdio makes its system calls inside libc, where no wrapper sees them, but always through a table
 * of each stream's methods. So the methods that read, write and close are replaced in those tables.
 * That counts the bytes as the kernel does, and costs putc and printf nothing. */
#include "preload/io/io.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>

static ssize_t (*real_read_method)(FILE *stream, void *buffer, ssize_t size);
static ssize_t (*real_write_method)(FILE *stream, const void *buffer, ssize_t size);
static int (*real_close_method)(FILE *stream);

static ssize_t read_method(FILE *stream, void *buffer, ssize_t size)
{
    return COUNTED(IO_READ, stream->_fileno, real_read_method(stream, buffer, size));
}

static ssize_t write_method(FILE *stream, const void *buffer, ssize_t size)
{
    return COUNTED(IO_WRITTEN, stream->_fileno, real_write_method(stream, buffer, size));
}

static int close_method(FILE *stream)
{
    forget_files(stream->_fileno, stream->_fileno);
    return real_close_method(stream);
}

static void replace_methods(struct address_span span)
{
    for (void **word = (void **)((span.low + 7) & -8); (uintptr_t)(word + 1) <= span.high; word++) {
        if (*word == real_read_method)
            *word = read_method;
        else if (*word == real_write_method)
            *word = write_method;
        else if (*word == real_close_method)
            *word = close_method;
    }
}

static struct address_span span_of_segment(const struct dl_phdr_info *library,
                                           const ElfW(Phdr) * segment)
{
    uintptr_t low = library->dlpi_addr + segment->p_vaddr;

    return (struct address_span){.low = low, .high = low + segment->p_filesz};
}

/* The tables lie together in libc's data, which the loader may have made read-only. */
static int replace_in_library(struct dl_phdr_info *library, size_t size, void *one_table)
{
    const uintptr_t page_mask = -getauxval(AT_PAGESZ);
    struct address_span data = {0};
    struct address_span guarded = {0};

    (void)size;
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        struct address_span span = span_of_segment(library, segment);
        if (segment->p_type == PT_GNU_RELRO)
            guarded = (struct address_span){.low = span.low & page_mask,
                                            .high = (span.low + segment->p_memsz) & page_mask};
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_W) &&
            span_contains(span, (uintptr_t)one_table))
            data = span;
    }
    if (!data.high)
        return false;
    size_t guarded_size = guarded.high - guarded.low;
    if (system_call(SYS_mprotect, guarded.low, guarded_size, PROT_READ | PROT_WRITE) == 0) {
        replace_methods(data);
        system_call(SYS_mprotect, guarded.low, guarded_size, PROT_READ);
    }
    return true;
}

/* libc flushes the streams only after the library has told of the process's end. This runs just
 * before that, and in glibc fcloseall is the very function that exit calls: it closes nothing. */
static void flush_streams(int status, void *unused)
{
    (void)status;
    (void)unused;
    if (is_in_own_process())
        fcloseall();
}

void watch_stdio(void)
{
    void *one_table = dlsym(RTLD_NEXT, "_IO_file_jumps");

    real_read_method = dlsym(RTLD_NEXT, "_IO_file_read");
    real_write_method = dlsym(RTLD_NEXT, "_IO_file_write");
    real_close_method = dlsym(RTLD_NEXT, "_IO_file_close");
    if (!one_table || !real_read_method || !real_write_method || !real_close_method)
        return;
    dl_iterate_phdr(replace_in_library, one_table);
    on_exit(flush_streams, NULL);
}

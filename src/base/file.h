/* Files and folders: opening them safely, reading and writing them whole, and closing them at the
 * end of a scope. Failures leave their cause in errno. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "base/vector.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>

#define AUTO_CLOSE CLEANUP(close_descriptor)
#define AUTO_FCLOSE CLEANUP(close_stream)
#define AUTO_CLOSEDIR CLEANUP(close_folder)

/* Keeps errno, and sets the descriptor to -1. */
void close_descriptor(int *descriptor);
void close_stream(FILE **stream);
void close_folder(DIR **folder);

/* Opens a regular file for reading. A device or FIFO is never opened, because opening one can block
 * or act. */
int open_regular(const char *path, struct stat *status);
/* The same from a descriptor that was opened with O_PATH. */
int reopen_regular(int handle, struct stat *status);

/* Appends the rest of a file. A zero byte follows the contents and is not counted. Fails with EFBIG
 * once there are more than `most` bytes. */
bool read_rest(int descriptor, size_t most, char_vector *contents);
/* Replaces `contents` with a whole file of the kernel's. */
bool read_file(const char *path, char_vector *contents);
/* The number that a small file such as a kernel setting holds. */
long read_number(const char *path, long if_unreadable);

typedef VECTOR(char *) name_list;

/* The names in a folder that do not start with a dot, with numbers in their natural order. On
 * failure the list is empty and errno is set; otherwise errno is zero. */
name_list list_folder(const char *path);
void name_list_deinit(name_list *names);
/* The name in a folder that equals this one but for letter case, or NULL. The caller frees it. */
char *find_name_in_folder(const char *path, const char *name);
/* A path relative to the folder of the running program, made plain if it exists. The caller frees
 * it. */
char *path_from_program(const char *relative);

/* Gives how much was written before any failure. */
size_t write_most(int descriptor, const void *data, size_t size);
bool write_all(int descriptor, const void *data, size_t size);
/* Writes the bytes of `from` between `*offset` and `end`, and advances the offset past those that
 * were written. */
bool copy_range(int to, int from, off_t *offset, off_t end);
/* Zero on failure. */
off_t file_size(int descriptor);
/* Creates STEM + SUFFIX, or if that exists STEM + SEPARATOR + a number + SUFFIX, for the user
 * alone. The caller frees `*path`, which is set even on failure. */
int create_new_file(const char *stem, const char *separator, const char *suffix, char **path);
/* The same with a hidden name of its own, in the folder of another path. */
int create_hidden_file(const char *beside, char **path);
/* The folder that holds a path. The caller frees it. */
char *folder_of(const char *path);
/* Whether a path or a descriptor leads to the file that has this status. */
bool path_is_file(const char *path, const struct stat *file);
bool descriptor_is_file(int descriptor, const struct stat *file);
/* Makes a folder and its missing parents. */
bool make_folders(const char *path, mode_t mode, struct error *error);

/* Nanoseconds since 1970. */
uint64_t modified_time(const struct stat *status);

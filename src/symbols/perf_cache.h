/* The folder ~/.debug, where `perf record` keeps a copy of each binary by its build ID, and where
 * the archives of `perf archive` are unpacked. */
#pragma once

/* The path of a binary's "elf" or a kernel's "kallsyms" there, or NULL if the build ID, which is in
 * hexadecimal, is empty. The caller frees it. */
char *perf_cache_path(const char *build_id, const char *name);

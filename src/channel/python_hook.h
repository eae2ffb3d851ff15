/* How the library reaches a Python that is started by a program that it stays out of, such as a
 * shell. Two entries at the front of PYTHONPATH name the folder of preload/python_hook, and the
 * channel. No other program minds them. Everything here is async-signal-safe. */
#pragma once

#include "channel/loadable.h"

#define HOOK_VARIABLE "PYTHONPATH"
#define HOOK_FOLDER "sonde/python" /* beside libsonde.so */
/* Before the channel's path, so that no Python can ever import from there. */
#define NO_FOLDER "/dev/null"

/* Whatever a program is built for, it may start Python. A privileged one gets nothing of ours.
 *
 * A script or a makefile that works on the variable gets the library instead, which only passes it
 * on. From the hook, "$PYTHONPATH:x" and "${PYTHONPATH:+$PYTHONPATH:}x" would make the same text,
 * though without it only the first has an empty entry, for the current folder. */
static inline bool takes_hook(const struct loadability *check)
{
    return !check->is_python && check->cause != SKIP_NOT_FOUND && check->cause != SKIP_PRIVILEGED &&
           (check->cause || !check->uses_python_path);
}

/* The setting "PYTHONPATH=..." that puts the hook before `others`, which may be NULL. */
size_t hook_setting_size(const char *others, const char *library, const char *channel);
void write_hook_setting(char *setting, const char *others, const char *library,
                        const char *channel);

/* The first hook in a value of PYTHONPATH, to which other entries may have been added. */
struct hook_entries {
    char *start; /* NULL if there is none */
    char *channel;
    char *end;
};

struct hook_entries find_hook(const char *list);

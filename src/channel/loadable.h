/* Whether the dynamic loader would put libsonde.so into a program, without a sound, and how to ask
 * it to. The recorder checks its command in this way, and the library each program that is started
 * from there. Everything here is async-signal-safe and needs little stack. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PRELOAD_VARIABLE "LD_PRELOAD"
/* In LD_PRELOAD, joins a sanitizer's runtime that Sonde has added to the library that follows it.
 * The loader reads it as any other separator. */
#define RUNTIME_JOINT " : "

/* Why a program or a thread is not sampled. `skip_reason` says what each means. */
enum skip_cause {
    SKIP_NONE,
    SKIP_NOT_FOUND,
    SKIP_UNREADABLE,
    SKIP_OTHER_ABI,
    SKIP_STATIC,
    SKIP_OTHER_LIBC,
    SKIP_PRIVILEGED,
    SKIP_OUT_OF_REACH,
    SKIP_TRACED,
    SKIP_OTHER_RECORDING,
    SKIP_HUGE_ENVIRONMENT,
    SKIP_NOT_STARTED,
    SKIP_SANDBOXED,
    SKIP_NO_TIMER,
    SKIP_UNSEEN_START,
    SKIP_UNSEEN_THREAD,
    SKIP_UNSAMPLED_PARENT,
    SKIP_NOT_PYTHON,
    SKIP_CAUSE_COUNT,
};

/* Words that follow "the program is". */
const char *skip_reason(enum skip_cause cause);

struct loadability {
    enum skip_cause cause;
    char runtime[128];     /* a sanitizer's library, which must come before ours; or empty */
    bool is_python;        /* it is CPython, or is linked with it */
    bool uses_python_path; /* it runs a script or a makefile that may work on PYTHONPATH */
};

/* A program as execveat names one: with an empty path, `folder` is the file itself. A script stands
 * for its interpreter. `arguments` may be NULL. */
struct loadability check_program(int folder, const char *path, char *const *arguments);

/* The same for the program that execvp would find. `search_path` is PATH's value, or NULL. */
struct loadability check_command(const char *name, const char *search_path, char *const *arguments);

/* The setting "LD_PRELOAD=..." that adds the library to `others`, which is NULL if the variable is
 * not set. */
size_t preload_setting_size(const char *others, const char *runtime, const char *library);
void write_preload_setting(char *setting, const char *others, const char *runtime,
                           const char *library);

/* Follows a program into the programs that it starts. If it gives one an environment without our
 * settings, they are added, and taken out again before that program can see them. */
#include "preload/library.h"

#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD_VARIABLE "LD_PRELOAD"
#define ADDED_VARIABLE "SONDE_ADDED"
#define WITHDRAWN_CHANNEL (CHANNEL_VARIABLE "=")
#define ADDED_CHANNEL 'c'
#define ADDED_PRELOAD 'p'

/* The copies are on the stack, since exec may be called from a signal handler or a vfork child. */
#define MOST_COPIED_SETTINGS 4096
#define LONGEST_COPIED_PRELOAD 16384

WRAPPED(execve)
WRAPPED(execvpe)
WRAPPED(fexecve)
WRAPPED(execveat)
WRAPPED(posix_spawn)
WRAPPED(posix_spawnp)

struct call {
    int (*make)(const struct call *call, char *const *environment);
    const char *path;
    char *const *arguments;
    int descriptor;
    int flags;
    __typeof__(posix_spawn) *spawn;
    pid_t *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static const char *value_of(char *const *setting)
{
    return setting ? strchr(*setting, '=') + 1 : "";
}

static int call_with_our_settings(const struct call *call, char *const *environment)
{
    char *const *preload = find_setting(environment, PRELOAD_VARIABLE);
    bool lacks_preload = !strstr(value_of(preload), "libsonde.so") &&
                         !strstr(value_of(preload), "libhpcrun-flat.so");
    bool lacks_channel = !find_setting(environment, CHANNEL_VARIABLE);
    size_t count = count_settings(environment);

    if ((!lacks_preload && !lacks_channel) || count > MOST_COPIED_SETTINGS ||
        strlen(value_of(preload)) > LONGEST_COPIED_PRELOAD)
        return call->make(call, environment);

    char *settings[count + 4];
    char preloads[sizeof PRELOAD_VARIABLE "=:" + strlen(process.library_path) +
                  strlen(value_of(preload))];
    char added[] = ADDED_VARIABLE "=--";
    for (size_t i = 0; i < count; i++)
        settings[i] = environment[i];
    if (lacks_preload) {
        char *end = stpcpy(stpcpy(preloads, PRELOAD_VARIABLE "="), process.library_path);
        stpcpy(stpcpy(end, preload ? ":" : ""), value_of(preload));
        settings[preload ? (size_t)(preload - environment) : count++] = preloads;
        added[sizeof added - 3] = ADDED_PRELOAD;
    }
    if (lacks_channel) {
        settings[count++] = process.channel_setting;
        added[sizeof added - 2] = ADDED_CHANNEL;
    }
    settings[count++] = added;
    settings[count] = NULL;
    return call->make(call, settings);
}

static void remove_setting(const char *name)
{
    for (char **at = (char **)find_setting(environ, name); at && *at; at++)
        at[0] = at[1];
}

void restore_environment(void)
{
    const char *added = value_of(find_setting(environ, ADDED_VARIABLE));
    char *preloads = (char *)value_of(find_setting(environ, PRELOAD_VARIABLE));
    const char *theirs = strchr(preloads, ':');

    if (strchr(added, ADDED_PRELOAD) && theirs)
        memmove(preloads, theirs + 1, strlen(theirs + 1) + 1);
    else if (strchr(added, ADDED_PRELOAD))
        remove_setting(PRELOAD_VARIABLE);
    if (strchr(added, ADDED_CHANNEL))
        remove_setting(CHANNEL_VARIABLE);
    remove_setting(ADDED_VARIABLE);
}

void withdraw_channel(char **environment)
{
    char **setting = (char **)find_setting(environment, CHANNEL_VARIABLE);

    if (setting)
        *setting = WITHDRAWN_CHANNEL;
}

/* The program may have copied its environment before the channel was withdrawn from it. */
static int call_unrecorded(const struct call *call, char *const *environment)
{
    size_t count = count_settings(environment);

    if (!process.has_retired || !find_setting(environment, PRELOAD_VARIABLE) ||
        count > MOST_COPIED_SETTINGS)
        return call->make(call, environment);

    char *settings[count + 2];
    for (size_t i = 0; i < count; i++)
        settings[i] = environment[i];
    settings[count] = find_setting(environment, CHANNEL_VARIABLE) ? NULL : WITHDRAWN_CHANNEL;
    settings[count + 1] = NULL;
    withdraw_channel(settings);
    return call->make(call, settings);
}

static bool will_be_recorded(pid_t pid)
{
    const struct channel *channel = process.channel;

    return channel && !process.has_retired && !channel->is_closed &&
           (channel->follows_children || channel->root_pid == pid);
}

static int replace_program(const struct call *call, char *const *environment)
{
    pid_t pid = process.has_retired ? 0 : getpid();
    bool is_sampled = is_in_own_process() && self.tid;

    if (!will_be_recorded(pid))
        return call_unrecorded(call, environment);
    if (is_sampled) {
        stop_sampling();
        send_maps(MESSAGE_MAPS);
        reveal_signals();
    }
    send_plain(MESSAGE_EXEC_BEGUN, pid, 0);
    int result = call_with_our_settings(call, environment);
    int cause = errno;
    send_plain(MESSAGE_EXEC_FAILED, pid, 0);
    if (is_sampled) {
        claim_signals();
        hide_blocked_signals(0);
        start_sampling();
    }
    errno = cause;
    return result;
}

static int make_execve(const struct call *call, char *const *environment)
{
    return real_execve()(call->path, call->arguments, environment);
}

static int make_execvpe(const struct call *call, char *const *environment)
{
    return real_execvpe()(call->path, call->arguments, environment);
}

static int make_fexecve(const struct call *call, char *const *environment)
{
    return real_fexecve()(call->descriptor, call->arguments, environment);
}

static int make_execveat(const struct call *call, char *const *environment)
{
    return real_execveat()(call->descriptor, call->path, call->arguments, environment, call->flags);
}

EXPORTED int execve(const char *path, char *const arguments[], char *const environment[])
{
    return replace_program(&(struct call){make_execve, .path = path, .arguments = arguments},
                           environment);
}

EXPORTED int execvpe(const char *name, char *const arguments[], char *const environment[])
{
    return replace_program(&(struct call){make_execvpe, .path = name, .arguments = arguments},
                           environment);
}

EXPORTED int fexecve(int descriptor, char *const arguments[], char *const environment[])
{
    return replace_program(
        &(struct call){make_fexecve, .arguments = arguments, .descriptor = descriptor},
        environment);
}

EXPORTED int execveat(int folder, const char *path, char *const arguments[],
                      char *const environment[], int flags)
{
    return replace_program(
        &(struct call){make_execveat, path, arguments, .descriptor = folder, .flags = flags},
        environment);
}

EXPORTED int execv(const char *path, char *const arguments[])
{
    return execve(path, arguments, environ);
}

EXPORTED int execvp(const char *name, char *const arguments[])
{
    return execvpe(name, arguments, environ);
}

static int exec_list(__typeof__(execve) *exec, const char *path, const char *first, va_list rest,
                     bool has_environment)
{
    size_t count = 1;
    va_list counted;

    va_copy(counted, rest);
    for (const char *argument = first; argument; argument = va_arg(counted, const char *))
        count++;
    va_end(counted);

    char *arguments[count];
    arguments[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        arguments[i] = va_arg(rest, char *);
    return exec(path, arguments, has_environment ? va_arg(rest, char *const *) : environ);
}

#define LIST_FORM(name, exec, has_environment)                                                     \
    EXPORTED int name(const char *path, const char *first, ...)                                    \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result = exec_list(exec, path, first, rest, has_environment);                          \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

LIST_FORM(execl, execve, false)
LIST_FORM(execle, execve, true)
LIST_FORM(execlp, execvpe, false)

static int make_spawn(const struct call *call, char *const *environment)
{
    return call->spawn(call->child, call->path, call->actions, call->attributes, call->arguments,
                       environment);
}

static int spawn_program(struct call call, char *const *environment)
{
    pid_t child = 0;

    if (!will_be_recorded(0))
        return call_unrecorded(&call, environment);
    call.child = call.child ? call.child : &child;
    int failure = call_with_our_settings(&call, environment);
    if (!failure)
        send_plain(MESSAGE_EXEC_BEGUN, *call.child, 0);
    return failure;
}

#define SPAWN_FORM(name)                                                                           \
    EXPORTED int name(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,   \
                      const posix_spawnattr_t *attributes, char *const arguments[],                \
                      char *const environment[])                                                   \
    {                                                                                              \
        struct call call = {make_spawn,    path,  arguments, 0,         0,                         \
                            real_##name(), child, actions,   attributes};                          \
        return spawn_program(call, environment);                                                   \
    }

SPAWN_FORM(posix_spawn)
SPAWN_FORM(posix_spawnp)

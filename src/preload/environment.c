/* How the library gets from a program into the programs that it starts. It takes its settings out
 * of the environment as it starts, and adds them for each new program that has been checked. So a
 * program never sees them, and one that is started in a way that the library does not see, or by a
 * program that it stayed out of, runs as it would alone. */
#include "channel/python_hook.h"
#include "preload/library.h"

#include <elf.h>
#include <string.h>
#include <unistd.h>

#define SEPARATORS ": "
/* The copies are on the stack, since exec may be called from a signal handler or a vfork child. */
#define MOST_COPIED_SETTINGS 4096
#define LONGEST_COPIED_PRELOAD 16384

char *const *find_setting(char *const *environment, const char *name)
{
    size_t length = strlen(name);

    for (; environment && *environment; environment++) {
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return environment;
    }
    return NULL;
}

const char *setting_value(char *const *environment, const char *name)
{
    char *const *setting = find_setting(environment, name);

    return setting ? *setting + strlen(name) + 1 : NULL;
}

size_t count_settings(char *const *environment)
{
    size_t count = 0;

    while (environment && environment[count])
        count++;
    return count;
}

const char *file_name(const char *path)
{
    for (const char *slash; (slash = strchr(path, '/'));)
        path = slash + 1;
    return path;
}

/* Where a list of libraries names Sonde's, from whichever folder; or NULL. */
static char *find_our_entry(const char *list)
{
    const char *const names[] = {file_name(process.library_path), "libsonde.so",
                                 "libhpcrun-flat.so"};

    for (const char *entry = list; entry && *entry; entry += *entry != '\0') {
        const char *end = entry + strcspn(entry, SEPARATORS);
        const char *name = end;
        while (name > entry && name[-1] != '/')
            name--;
        for (size_t i = 0; i < COUNT_OF(names) && name < end; i++) {
            if (strlen(names[i]) == (size_t)(end - name) && !strncmp(name, names[i], end - name))
                return (char *)entry;
        }
        entry = end;
    }
    return NULL;
}

/* The text is wiped too, for programs that read /proc/self/environ. */
static void remove_setting(char **environment, const char *name)
{
    char **at = (char **)find_setting(environment, name);

    if (at)
        memset(*at + strlen(name) + 1, 0, strlen(*at + strlen(name) + 1));
    for (; at && *at; at++)
        at[0] = at[1];
}

/* Takes entries out of a variable's list, with one of the separators beside them. */
static void remove_entries(char **environment, const char *name, char *entry, char *end)
{
    const char *list = setting_value(environment, name);

    if (entry == list && !*end) {
        remove_setting(environment, name);
        return;
    }
    if (entry > list)
        entry--;
    else
        end++;
    size_t rest = strlen(end);
    memmove(entry, end, rest + 1);
    memset(entry + rest, 0, (size_t)(end - entry));
}

void remove_hooks(char **environment)
{
    for (struct hook_entries hook;
         (hook = find_hook(setting_value(environment, HOOK_VARIABLE))).start;)
        remove_entries(environment, HOOK_VARIABLE, hook.start, hook.end);
}

static void remove_from_preloads(char *list, char *entry)
{
    const size_t joint_length = strlen(RUNTIME_JOINT);
    char *end = entry + strcspn(entry, SEPARATORS);

    if ((size_t)(entry - list) > joint_length &&
        strncmp(entry - joint_length, RUNTIME_JOINT, joint_length) == 0) {
        for (entry -= joint_length; entry > list && !strchr(SEPARATORS, entry[-1]);)
            entry--;
    }
    remove_entries(environ, PRELOAD_VARIABLE, entry, end);
}

bool hide_our_settings(void)
{
    char *preloads = (char *)setting_value(environ, PRELOAD_VARIABLE);
    char *entry = find_our_entry(preloads);
    size_t count_before = count_settings(environ);

    if (!entry)
        return false;
    remove_from_preloads(preloads, entry);
    remove_setting(environ, CHANNEL_VARIABLE);
    /* Some runtimes look for the auxiliary vector right behind the environment's end. The two words
     * that now lie between them become an entry of it that says nothing. */
    size_t count = count_settings(environ);
    if (count + 2 == count_before)
        environ[count + 1] = (char *)AT_IGNORE;
    /* This would be an outer recording's. */
    remove_hooks(environ);
    return true;
}

bool wants_to_follow(pid_t pid)
{
    const struct channel *channel = process.channel;

    if (!channel)
        return process.is_only_providing;
    return !process.has_retired && !channel->is_closed &&
           (channel->follows_children || channel->root_pid == pid);
}

/* A debugger would stop at our signals, and a tracer list them. */
static bool has_new_tracer(void)
{
    static const char label[] = "\nTracerPid:\t";
    char status[512] = "";

    read_small_file("/proc/thread-self/status", status, sizeof status - 1);
    for (const char *line = status; (line = strchr(line, '\n')); line++) {
        if (strncmp(line, label, sizeof label - 1) == 0) {
            uint64_t tracer = parse_decimal(line + sizeof label - 1);
            return tracer && tracer != (uint64_t)process.channel->tracer_pid;
        }
    }
    return false;
}

/* `access` goes by the real user, with the capabilities that an exec will leave. */
static bool can_reach(const char *path, int how)
{
    return system_call(SYS_faccessat, AT_FDCWD, path, how) == 0;
}

static enum skip_cause check_surroundings(char *const *environment)
{
    const char *preloads = setting_value(environment, PRELOAD_VARIABLE);
    const char *python_path = setting_value(environment, HOOK_VARIABLE);
    const char *channel = setting_value(environment, CHANNEL_VARIABLE);

    if (channel && *channel)
        return SKIP_OTHER_RECORDING;
    if (count_settings(environment) > MOST_COPIED_SETTINGS ||
        (preloads && strlen(preloads) > LONGEST_COPIED_PRELOAD) ||
        (process.enters_only_python && python_path && strlen(python_path) > LONGEST_COPIED_PRELOAD))
        return SKIP_HUGE_ENVIRONMENT;
    /* The loader is only to list the program's libraries, as for ldd. */
    if (find_setting(environment, "LD_TRACE_LOADED_OBJECTS"))
        return SKIP_TRACED;
    if (!can_reach(process.library_path, R_OK))
        return SKIP_OUT_OF_REACH;
    if (!process.channel)
        return SKIP_NONE;
    if (!can_reach(process.channel_setting + sizeof CHANNEL_VARIABLE, R_OK | W_OK) ||
        own_pid_namespace() != process.channel->pid_namespace)
        return SKIP_OUT_OF_REACH;
    return has_new_tracer() ? SKIP_TRACED : SKIP_NONE;
}

struct loadability check_launch(const struct launch *launch)
{
    struct loadability check = {.cause = SKIP_NOT_FOUND};

    if (launch->path && launch->is_searched)
        check = check_command(launch->path, setting_value(environ, "PATH"), launch->arguments);
    else if (launch->path)
        check = check_program(launch->folder, launch->path, launch->arguments);
    bool is_hooked = process.enters_only_python && takes_hook(&check);
    if (is_hooked || !check.cause)
        check.cause = check_surroundings(launch->environment);
    if (is_hooked && !check.cause)
        check.cause = SKIP_NOT_PYTHON;
    return check;
}

const char *variable_for(const struct loadability *check)
{
    if (check->cause == SKIP_NOT_PYTHON)
        return HOOK_VARIABLE;
    return check->cause ? NULL : PRELOAD_VARIABLE;
}

static int launch_with_hook(const struct launch *launch)
{
    char *const *environment = launch->environment;
    char *const *old_path = find_setting(environment, HOOK_VARIABLE);
    const char *others = setting_value(environment, HOOK_VARIABLE);
    const char *channel = process.channel_setting + sizeof CHANNEL_VARIABLE;
    size_t count = count_settings(environment);
    char *settings[count + 2];
    char path[hook_setting_size(others, process.library_path, channel)];

    memcpy(settings, environment, count * sizeof *settings);
    write_hook_setting(path, others, process.library_path, channel);
    settings[old_path ? (size_t)(old_path - environment) : count++] = path;
    settings[count] = NULL;
    return launch->make(launch, settings);
}

int make_launch(const struct launch *launch, const struct loadability *check)
{
    char *const *environment = launch->environment;

    if (check->cause == SKIP_NOT_PYTHON)
        return launch_with_hook(launch);
    if (check->cause)
        return launch->make(launch, environment);

    char *const *old_preloads = find_setting(environment, PRELOAD_VARIABLE);
    char *const *old_channel = find_setting(environment, CHANNEL_VARIABLE);
    const char *others = setting_value(environment, PRELOAD_VARIABLE);
    size_t count = count_settings(environment);
    char *settings[count + 3];
    char preloads[preload_setting_size(others, check->runtime, process.library_path)];

    memcpy(settings, environment, count * sizeof *settings);
    if (!find_our_entry(others)) {
        write_preload_setting(preloads, others, check->runtime, process.library_path);
        settings[old_preloads ? (size_t)(old_preloads - environment) : count++] = preloads;
    }
    settings[old_channel ? (size_t)(old_channel - environment) : count++] = process.channel_setting;
    settings[count] = NULL;
    return launch->make(launch, settings);
}

void send_exec(enum message_kind kind, pid_t pid, const struct launch *launch,
               enum skip_cause cause)
{
    bool has_path = launch->path && *launch->path;
    bool has_name = launch->arguments && launch->arguments[0];
    const char *name = file_name(has_path ? launch->path : has_name ? launch->arguments[0] : "");
    size_t length = strlen(name) < NAME_MAX ? strlen(name) : NAME_MAX;
    struct message *message = process.channel ? message_begin(kind, length) : NULL;

    if (!message)
        return;
    message->exec.pid = pid;
    message->exec.cause = cause;
    message->part_sizes[0] = length;
    memcpy(message_payload(message), name, length);
    message_send(message);
}

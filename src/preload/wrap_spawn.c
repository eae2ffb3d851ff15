/* The functions that start a child and run a program in it: posix_spawn, system and popen. */
#include "preload/library.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SHELL "/bin/sh"
#define LONGEST_ARGUMENT ((size_t)128 << 10) /* that the kernel takes */

extern char __libc_single_threaded __attribute__((weak)); /* since glibc 2.32 */

typedef __typeof__(posix_spawn) spawn_function;

struct spawn_call {
    spawn_function *function;
    pid_t *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int make_spawn(const struct launch *launch, char *const *environment)
{
    const struct spawn_call *call = launch->context;

    return call->function(call->child, launch->path, call->actions, call->attributes,
                          launch->arguments, environment);
}

static int spawn_program(struct spawn_call call, struct launch launch)
{
    struct loadability check = {.cause = SKIP_NOT_STARTED};
    bool is_followed = wants_to_follow(0);
    pid_t child = 0;

    launch.folder = AT_FDCWD;
    launch.make = make_spawn;
    launch.context = &call;
    call.child = call.child ? call.child : &child;
    if (is_followed)
        check = check_launch(&launch);
    reveal_mask(); /* which the child inherits */
    int failure = make_launch(&launch, &check);
    hide_mask();
    if (is_followed && check.cause && !failure)
        send_exec(MESSAGE_EXEC, *call.child, &launch, check.cause);
    return failure;
}

#define SPAWN_FORM(own_name, searches, lookup)                                                     \
    WRAPPED_AS(own_name, spawn_function, lookup)                                                   \
    EXPORTED int own_name(                                                                         \
        pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,                 \
        const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[])   \
    {                                                                                              \
        return spawn_program((struct spawn_call){.function = real_##own_name(),                    \
                                                 .child = child,                                   \
                                                 .actions = actions,                               \
                                                 .attributes = attributes},                        \
                             (struct launch){.path = path,                                         \
                                             .arguments = arguments,                               \
                                             .environment = environment,                           \
                                             .is_searched = (searches)});                          \
    }

#if defined(__x86_64__)
/* glibc has two versions here. The old one gives a file that is no program to the shell, and the
 * new one fails. Each caller gets the one that it was linked with. */
#define OLD_VERSION "GLIBC_2.2.5"
#define NEW_VERSION "GLIBC_2.15"

/* dlvsym alone would pass by another library that wraps the function. */
static void *find_version(const char *name, const char *version)
{
    void *next = dlsym(RTLD_NEXT, name);
    bool is_libcs = next == dlvsym(RTLD_NEXT, name, OLD_VERSION) ||
                    next == dlvsym(RTLD_NEXT, name, NEW_VERSION);

    return is_libcs ? dlvsym(RTLD_NEXT, name, version) : next;
}

#define BOTH_VERSIONS(name, searches)                                                              \
    SPAWN_FORM(old_##name, searches, find_version(#name, OLD_VERSION))                             \
    SPAWN_FORM(new_##name, searches, find_version(#name, NEW_VERSION))                             \
    __asm__(".symver old_" #name ", " #name "@" OLD_VERSION);                                      \
    __asm__(".symver new_" #name ", " #name "@@" NEW_VERSION);

BOTH_VERSIONS(posix_spawn, false)
BOTH_VERSIONS(posix_spawnp, true)
#else
SPAWN_FORM(posix_spawn, false, dlsym(RTLD_NEXT, "posix_spawn"))
SPAWN_FORM(posix_spawnp, true, dlsym(RTLD_NEXT, "posix_spawnp"))
#endif

WRAPPED(system)
WRAPPED(popen)

/* libc gives its shell the process's own environment. With one thread, that is exchanged for the
 * length of the call. Other threads might be using it, so then our settings go into the command,
 * which has that shell replace itself with a second one. */
struct shell_command {
    const char *text;
    const char *variable;   /* the one whose setting is made for the call */
    char **own_environment; /* while it is exchanged */
    char *memory;           /* of the other environment or the rewritten command; or NULL */
    size_t memory_size;
};

/* Not on the stack, since a handler may jump out of the call. */
static bool make_room(struct shell_command *command, size_t size)
{
    command->memory_size = size;
    command->memory = map_memory(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    return command->memory != NULL;
}

static int exchange_environment(const struct launch *launch, char *const *environment)
{
    struct shell_command *command = launch->context;
    char *const *setting = find_setting(environment, command->variable);
    size_t list_size = (count_settings(environment) + 1) * sizeof *environment;

    if (!make_room(command, list_size + strlen(*setting) + 1))
        return 0;
    command->own_environment = environ;
    char **copy = memcpy(command->memory, environment, list_size);
    copy[setting - environment] = command->memory + list_size;
    stpcpy(command->memory + list_size, *setting);
    environ = copy;
    return 0;
}

static char *append_quoted(char *end, const char *text)
{
    end = stpcpy(end, " '");
    for (; *text; text++) {
        if (*text == '\'')
            end = stpcpy(end, "'\\'");
        *end++ = *text;
    }
    return stpcpy(end, "'");
}

static int rewrite_command(const struct launch *launch, char *const *environment)
{
    const size_t most_growth = sizeof "'\\''" - 1;
    const size_t own_words = 64;
    struct shell_command *command = launch->context;
    const char *setting = *find_setting(environment, command->variable);
    size_t length = strlen(setting) + strlen(process.channel_setting) + strlen(command->text);

    /* The second shell would take a leading dash for an option. */
    if (*command->text == '-' || !make_room(command, own_words + most_growth * length))
        return 0;
    char *end = append_quoted(stpcpy(command->memory, "export"), setting);
    if (find_setting(environment, CHANNEL_VARIABLE))
        end = append_quoted(end, process.channel_setting);
    end = append_quoted(stpcpy(end, "; exec " SHELL " -c"), command->text);
    end = stpcpy(end, " sh");
    if ((size_t)(end - command->memory) < LONGEST_ARGUMENT)
        command->text = command->memory;
    return 0;
}

static struct shell_command prepare_command(const char *text)
{
    struct shell_command command = {.text = text};
    const struct launch launch = {.path = SHELL,
                                  .arguments = (char *const[]){"sh", "-c", (char *)text, NULL},
                                  .environment = environ,
                                  .folder = AT_FDCWD,
                                  .make = &__libc_single_threaded && __libc_single_threaded
                                              ? exchange_environment
                                              : rewrite_command,
                                  .context = &command};

    if (!text || !wants_to_follow(0))
        return command;
    struct loadability check = check_launch(&launch);
    command.variable = variable_for(&check);
    if (!command.variable)
        send_exec(MESSAGE_EXEC, 0, &launch, check.cause);
    else
        make_launch(&launch, &check);
    return command;
}

static void finish_command(const struct shell_command *command)
{
    if (command->own_environment)
        environ = command->own_environment;
    if (command->memory && !process.has_retired)
        system_call(SYS_munmap, command->memory, command->memory_size);
}

EXPORTED int system(const char *text)
{
    struct shell_command command = prepare_command(text);
    int status = real_system()(command.text);

    finish_command(&command);
    return status;
}

EXPORTED FILE *popen(const char *text, const char *mode)
{
    struct shell_command command = prepare_command(text);
    FILE *stream = real_popen()(command.text, mode);

    finish_command(&command);
    return stream;
}

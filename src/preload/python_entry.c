/* Gets the library into a Python that has loaded it through the hook; see channel/python_hook.h.
 * Loaded so late, it could stand in for none of libc's functions. So it starts the same command
 * again, with itself preloaded. The interpreter has done nothing yet that anybody could see. */
#include "channel/python_hook.h"
#include "preload/python.h"

#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define MOST_WORDS_BEFORE_SCRIPT 10 /* five interpreters, each with an option */
#define LOCALE_SETTING "LC_CTYPE="
/* Unlike /proc/self/exe, this is not one that Valgrind or an emulator disguises. */
#define OWN_PROGRAM "/proc/thread-self/exe"

/* As the kernel laid them out, with the first environment behind them. */
static char **first_arguments;
static int argument_count;

__attribute__((constructor)) static void note_arguments(int count, char **arguments)
{
    argument_count = count;
    first_arguments = arguments;
}

/* A program that only embeds Python may have done anything by now. */
static bool is_plain_interpreter(void)
{
    static const char *const names[] = {"python", "platform-python"};
    char path[PATH_MAX] = "";

    system_call(SYS_readlinkat, AT_FDCWD, OWN_PROGRAM, path, sizeof path - 1);
    const char *name = file_name(path);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *rest = name + strlen(names[i]);
        if (strncmp(name, names[i], strlen(names[i])) != 0)
            continue;
        while (*rest && strchr("0123456789.dt", *rest))
            rest++;
        return !*rest;
    }
    return false;
}

/* The arguments of the call that ran `path`, without what the kernel adds for a script. */
static char **arguments_of_call(const char *path)
{
    if (inode_of(path) == inode_of(OWN_PROGRAM))
        return first_arguments;
    for (int i = 1; i < argument_count && i <= MOST_WORDS_BEFORE_SCRIPT; i++) {
        if (strcmp(first_arguments[i], path) == 0)
            return first_arguments + i;
    }
    return NULL;
}

/* Python replaces the C locale in its environment, and behaves otherwise if it had to. The first
 * text is still among those that the kernel put between the arguments and the program's path. */
static void restore_locale(char **environment, const char *path)
{
    char **setting = (char **)find_setting(environment, "LC_CTYPE");
    char *text = first_arguments[argument_count - 1];

    while (setting && (text += strlen(text) + 1) < path) {
        if (strncmp(text, LOCALE_SETTING, strlen(LOCALE_SETTING)) == 0) {
            *setting = text;
            return;
        }
    }
}

/* The hook goes here, so that a Python which the loader keeps us out of does not start again. */
static int exec_without_hook(const struct launch *launch, char *const *environment)
{
    remove_hooks((char **)environment);
    return (int)system_call(SYS_execve, launch->path, launch->arguments, environment);
}

static void start_again(void)
{
    const char *path = (const char *)getauxval(AT_EXECFN);
    char **environment = first_arguments + argument_count + 1;
    const struct launch launch = {.path = path,
                                  .arguments = arguments_of_call(path),
                                  .environment = environment,
                                  .folder = AT_FDCWD,
                                  .make = exec_without_hook};
    struct loadability check = check_launch(&launch);

    if (!launch.arguments || check.cause)
        return;
    restore_locale(environment, path);
    make_launch(&launch, &check);
}

static struct channel *map_hooks_channel(void)
{
    struct hook_entries hook = find_hook(setting_value(environ, HOOK_VARIABLE));
    char *path = stpcpy(process.channel_setting, CHANNEL_VARIABLE "=");
    size_t length = (size_t)(hook.end - hook.channel);

    if (!hook.start || length >= sizeof process.channel_setting - sizeof CHANNEL_VARIABLE)
        return NULL;
    memcpy(path, hook.channel, length);
    path[length] = '\0';
    return map_channel(path);
}

/* Python calls this as it would an extension module's. It never gives a module. */
EXPORTED void *PyInit_sonde(void)
{
    static atomic_bool has_run; /* each subinterpreter imports the hook too */

    if (atomic_exchange(&has_run, true) || process.channel || !*process.library_path ||
        argument_count < 1)
        return NULL;
    enum python_finding finding = find_python();
    process.pid = own_pid();
    process.channel = finding == PYTHON_ABSENT ? NULL : map_hooks_channel();
    if (!process.channel)
        return NULL;
    if (finding == PYTHON_UNKNOWN)
        send_python_refusal(REFUSAL_UNKNOWN_VERSION);
    else if (!is_plain_interpreter())
        send_python_refusal(REFUSAL_EMBEDDED);
    else if (!process.channel->is_closed)
        start_again();
    leave_recording();
    return NULL;
}

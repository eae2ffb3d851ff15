/* The start and end of a program, and the events in between that concern the whole process. */
#include "preload/library.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

WRAPPED(dlclose)

struct process_state process;

bool is_in_own_process(void)
{
    return process.channel && !process.has_retired && getpid() == process.pid;
}

char *const *find_setting(char *const *environment, const char *name)
{
    size_t length = strlen(name);

    for (; environment && *environment; environment++) {
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return environment;
    }
    return NULL;
}

size_t count_settings(char *const *environment)
{
    size_t count = 0;

    while (environment && environment[count])
        count++;
    return count;
}

static struct channel *map_channel(const char *setting)
{
    int file = open(strchr(setting, '=') + 1, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct channel *channel = MAP_FAILED;
    struct stat status;

    if (file < 0)
        return NULL;
    /* The recorder may be long gone, and its pid another process's. */
    if (fstat(file, &status) == 0 && status.st_size == sizeof *channel)
        channel = mmap(NULL, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (channel == MAP_FAILED)
        return NULL;
    if (channel->magic != CHANNEL_MAGIC || channel->pid_namespace != own_pid_namespace() ||
        (!channel->follows_children && channel->root_pid != getpid())) {
        munmap(channel, sizeof *channel);
        return NULL;
    }
    madvise(channel, sizeof *channel, MADV_DONTDUMP);
    return channel;
}

static void end_process(int status, void *unused)
{
    (void)unused;
    if (!is_in_own_process())
        return;
    stop_sampling();
    send_maps(MESSAGE_MAPS);
    send_plain(MESSAGE_PROCESS_END, 0, 0);
    if (process.channel->is_detached && process.channel->root_pid == process.pid)
        wait_for_detached_recorder(status);
}

/* A program may also link this library, for the hpctoolkit_ functions. That starts no recording. */
static bool was_preloaded_by_hand(void)
{
    char *const *preloads = find_setting(environ, "LD_PRELOAD");
    const char *slash = strrchr(process.library_path, '/');

    return preloads && strstr(*preloads, slash ? slash + 1 : process.library_path) &&
           !find_setting(environ, CHANNEL_VARIABLE) && !find_setting(environ, SAMPLING_VARIABLE);
}

static void find_own_path(void)
{
    Dl_info info = {0};

    if (dladdr(&process, &info) && strlen(info.dli_fname) < sizeof process.library_path)
        memcpy(process.library_path, info.dli_fname, strlen(info.dli_fname));
}

static void join_recording(void)
{
    char *const *setting = find_setting(environ, CHANNEL_VARIABLE);
    char *const *sampling = find_setting(environ, SAMPLING_VARIABLE);

    if (!setting || strlen(*setting) >= sizeof process.channel_setting)
        return;
    memcpy(process.channel_setting, *setting, strlen(*setting));
    process.pid = getpid();
    process.channel = map_channel(*setting);
    if (!process.channel)
        return;
    process.is_paused =
        sampling ? strchr(*sampling, '=')[1] == '0' : process.channel->starts_paused;
    /* Yama lets only ancestors read a process, and a detached recorder is none. */
    if (process.channel->is_detached)
        prctl(PR_SET_PTRACER, process.channel->recorder_pid);
    /* Registered this early, it runs after the program's exit handlers and destructors. */
    on_exit(end_process, NULL);
    adopt_main_thread();
}

__attribute__((constructor)) void start_library(void)
{
    static atomic_bool has_started;
    int saved_errno = errno;

    if (has_started || !environ)
        return;
    char *const *channel = find_setting(environ, CHANNEL_VARIABLE);
    if (channel && !strchr(*channel, '=')[1]) {
        process.has_retired = has_started = true;
        return;
    }
    if (gettid() != getpid() || atomic_exchange(&has_started, true))
        return;
    find_own_path();
    if (was_preloaded_by_hand())
        start_detached_recorder();
    join_recording();
    restore_environment();
    errno = saved_errno;
}

EXPORTED void _exit(int status)
{
    end_process(status, NULL);
    for (;;)
        syscall(SYS_exit_group, status);
}

EXPORTED void _Exit(int status)
{
    _exit(status);
}

/* Before: earlier samples may be in the library. After: another may soon be at its address. */
EXPORTED int dlclose(void *handle)
{
    bool is_recorded = is_in_own_process();

    if (is_recorded)
        send_maps(MESSAGE_MAPS);
    int result = real_dlclose()(handle);
    if (is_recorded)
        send_maps(MESSAGE_MAPS);
    return result;
}

/* sonde.h announces a switch by making a file with one of these names. */
EXPORTED int memfd_create(const char *name, unsigned flags)
{
    int file = (int)syscall(SYS_memfd_create, name, flags);

    if (file >= 0 && (!strcmp(name, "sonde:start") || !strcmp(name, "sonde:stop")) &&
        is_in_own_process()) {
        process.is_paused = strcmp(name, "sonde:stop") == 0;
        send_plain(MESSAGE_SWITCH, 0, 0);
        self.sampled_until = read_clock(CLOCK_THREAD_CPUTIME_ID);
    }
    return file;
}

/* The start and end of a program. */
#include "preload/python.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

struct process_state process;

bool is_in_own_process(void)
{
    return process.channel && !process.has_retired && own_pid() == process.pid;
}

struct channel *map_channel(const char *path)
{
    int file =
        (int)system_call(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct channel *channel = NULL;
    struct stat status = {0};

    if (file < 0)
        return NULL;
    /* The recorder may be long gone, and its pid another process's. */
    system_call(SYS_newfstatat, file, "", &status, AT_EMPTY_PATH);
    if (status.st_size == sizeof *channel)
        channel = map_memory(sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED, file);
    system_call(SYS_close, file);
    if (!channel)
        return NULL;
    if (channel->magic != CHANNEL_MAGIC || channel->pid_namespace != own_pid_namespace() ||
        (!channel->follows_children && channel->root_pid != own_pid())) {
        system_call(SYS_munmap, channel, sizeof *channel);
        return NULL;
    }
    system_call(SYS_madvise, channel, sizeof *channel, MADV_DONTDUMP);
    return channel;
}

void leave_recording(void)
{
    system_call(SYS_munmap, process.channel, sizeof *process.channel);
    process.channel = NULL;
}

void end_process(int status, void *unused)
{
    (void)unused;
    if (!is_in_own_process())
        return;
    stop_sampling();
    tell_wrappers(OCCASION_END);
    send_maps(MESSAGE_MAPS);
    message_send(message_begin_described(MESSAGE_PROCESS_END));
    if (process.channel->is_detached && process.channel->root_pid == process.pid)
        wait_for_detached_recorder(status);
}

static void copy_if_it_fits(char *to, size_t room, const char *text)
{
    if (text && strlen(text) < room)
        memcpy(to, text, strlen(text) + 1);
}

static void join_recording(const char *path)
{
    const char *sampling = setting_value(environ, SAMPLING_VARIABLE);

    process.pid = own_pid();
    process.channel = map_channel(path);
    if (!process.channel)
        return;
    process.is_paused = sampling ? *sampling == '0' : process.channel->starts_paused;
    process.enters_only_python = process.channel->role == LIBRARY_FOR_PYTHON;
    enum python_finding python = find_python();
    if (python == PYTHON_UNKNOWN)
        send_python_refusal(REFUSAL_UNKNOWN_VERSION);
    if (python != PYTHON_KNOWN && process.enters_only_python) {
        /* A program that it starts may be a Python that we know. */
        process.is_only_providing = process.channel->follows_children;
        leave_recording();
        return;
    }
    process.takes_cpu_samples = python == PYTHON_KNOWN || process.channel->role == LIBRARY_ALONE ||
                                process.channel->role == LIBRARY_FOR_SAMPLES;
    /* Yama lets only ancestors read a process, and a detached recorder is none. */
    if (process.channel->is_detached)
        system_call(SYS_prctl, PR_SET_PTRACER, process.channel->recorder_pid);
    /* Registered this early, it runs after the program's exit handlers and destructors. */
    on_exit(end_process, NULL);
    adopt_main_thread();
    tell_wrappers(OCCASION_START);
}

/* With no channel, the library was preloaded by hand; or, during a recording that another engine
 * makes, it was preloaded for the hpctoolkit_ functions; or the program links it for those. */
__attribute__((constructor)) void start_library(void)
{
    static atomic_bool has_started;
    const char *channel_path = process.channel_setting + sizeof CHANNEL_VARIABLE;
    int saved_errno = errno;
    Dl_info own_file = {0};

    if (has_started || !environ || own_tid() != own_pid() || atomic_exchange(&has_started, true))
        return;
    char *const *channel = find_setting(environ, CHANNEL_VARIABLE);
    bool is_in_recording = channel || find_setting(environ, SAMPLING_VARIABLE);
    dladdr(&process, &own_file);
    copy_if_it_fits(process.library_path, sizeof process.library_path, own_file.dli_fname);
    copy_if_it_fits(process.channel_setting, sizeof process.channel_setting,
                    channel ? *channel : CHANNEL_VARIABLE "=");
    if (!hide_our_settings())
        return;
    if (!is_in_recording)
        start_detached_recorder();
    if (*channel_path)
        join_recording(channel_path);
    else
        process.is_only_providing = is_in_recording;
    errno = saved_errno;
}

/* The unusual ways in which threads and processes begin, are named and run programs. */
#include "common.h"

#include <dlfcn.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define REUSED_PID 500

SPINNER(spin)
SPINNER(before)
SPINNER(after)

static void wait_for_child(void)
{
    int status = -1;

    CHECK(waitpid(-1, &status, __WALL) > 0 && status == 0);
}

SCENARIO(spins)
{
    spin(strtod(arguments[0], NULL));
}

SCENARIO(spins_and_is_killed)
{
    before(200);
    raise(SIGKILL);
}

static int spin_as_child(void *unused)
{
    spin(100);
    return unused != NULL;
}

/* Three children that run none of fork's handlers. */
SCENARIO(copies_itself)
{
    static char stack[1 << 16];

    if (syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL) == 0)
        _exit(spin_as_child(NULL));
    wait_for_child();
    if (_Fork() == 0)
        _exit(spin_as_child(NULL));
    wait_for_child();
    CHECK(clone(spin_as_child, stack + sizeof stack, SIGCHLD, NULL) > 0);
    wait_for_child();
}

static void reuse_pid_for(char *scenario)
{
    pid_t wanted = REUSED_PID;
    struct clone_args request = {
        .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&wanted, .set_tid_size = 1};
    /* Through libc's own function, the child is not seen until it runs its program. */
    __typeof__(syscall) *call = dlsym(dlopen("libc.so.6", RTLD_NOW), "syscall");

    if (call(SYS_clone3, &request, sizeof request) == 0)
        CHECK(execl("/proc/self/exe", "births", scenario, "100", NULL) == 0);
    CHECK(wait(NULL) == REUSED_PID);
}

/* Needs a PID namespace of its own. Each child has the same ID. */
SCENARIO(reuses_pid)
{
    reuse_pid_for("spins_and_is_killed");
    reuse_pid_for("spins");
    reuse_pid_for("spins");
}

static void *exec_after_work(void *unused)
{
    before(100);
    CHECK(execl("/proc/self/exe", "births", "spins", "200", NULL) == 0);
    return unused;
}

SCENARIO(execs_from_thread)
{
    before(300);
    pthread_join(start_thread_with(exec_after_work, NULL), NULL);
}

KEPT void *hidden_worker(void *unused)
{
    spin(600);
    STAY();
    return unused;
}

/* As a library does that is loaded with RTLD_DEEPBIND. */
SCENARIO(starts_thread_directly)
{
    __typeof__(pthread_create) *create = dlsym(dlopen("libc.so.6", RTLD_NOW), "pthread_create");
    pthread_t thread;

    CHECK(create(&thread, NULL, hidden_worker, NULL) == 0);
    pthread_join(thread, NULL);
}

/* As Go does: first in a child, then in the process itself. */
SCENARIO(execs_directly)
{
    __typeof__(syscall) *call = dlsym(dlopen("libc.so.6", RTLD_NOW), "syscall");

    if (call(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL) != 0)
        wait_for_child();
    CHECK(call(SYS_execve, arguments[0], arguments, environ) == 0);
}

static void *use_shell(void *command)
{
    char line[256];

    CHECK(system(NULL) && system(command) == 0);
    FILE *output = popen(command, "r");
    while (fgets(line, sizeof line, output))
        fputs(line, stdout);
    CHECK(pclose(output) == 0 && WEXITSTATUS(system("exit 5")) == 5);
    CHECK(!getenv("SONDE_CHANNEL") && fflush(stdout) == 0);
    return NULL;
}

/* Runs its argument through both of libc's ways to a shell, with one thread and with two. */
SCENARIO(uses_shell)
{
    use_shell(arguments[0]);
    pthread_join(start_thread_with(use_shell, arguments[0]), NULL);
}

static pthread_barrier_t turn;

static void *change_names(void *unused)
{
    pthread_setname_np(pthread_self(), "first");
    before(100);
    prctl(PR_SET_NAME, "second");
    after(100);
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    spin(100);
    return unused;
}

SCENARIO(renames)
{
    pthread_barrier_init(&turn, NULL, 2);
    pthread_t thread = start_thread_with(change_names, NULL);
    pthread_barrier_wait(&turn);
    CHECK(pthread_setname_np(thread, "third") == 0);
    pthread_barrier_wait(&turn);
    pthread_join(thread, NULL);
}

KEPT void descend(int depth)
{
    volatile char frame[1000] = {0};

    if (depth)
        descend(depth - 1);
    else
        spin(1000);
    frame[0]++;
}

SCENARIO(goes_6_megabytes_deep)
{
    descend(6000);
}

MAIN(ENTRY(spins), ENTRY(spins_and_is_killed), ENTRY(copies_itself), ENTRY(reuses_pid),
     ENTRY(execs_from_thread), ENTRY(starts_thread_directly), ENTRY(execs_directly),
     ENTRY(uses_shell), ENTRY(renames), ENTRY(goes_6_megabytes_deep))

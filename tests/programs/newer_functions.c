/* Looks by name for functions that came with glibc 2.34 and 2.35, as portable programs do, and
 * uses those that it finds. */
#include "common.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/epoll.h>
#include <sys/wait.h>

static void close_descriptors(void)
{
    void (*close_all)(int) = dlsym(RTLD_DEFAULT, "closefrom");
    int (*close_some)(unsigned, unsigned, int) = dlsym(RTLD_DEFAULT, "close_range");

    CHECK(dup2(STDOUT_FILENO, 40) == 40 && dup2(STDOUT_FILENO, 41) == 41);
    if (close_all) {
        close_all(41);
        CHECK(close(41) < 0);
    }
    if (close_some)
        CHECK(close_some(40, 40, 0) == 0 ? close(40) < 0 : errno == ENOSYS);
}

static void wait_for_nothing(void)
{
    int (*wait_for)(int, struct epoll_event *, int, const struct timespec *, const sigset_t *) =
        dlsym(RTLD_DEFAULT, "epoll_pwait2");
    struct epoll_event event;

    if (wait_for)
        CHECK(wait_for(epoll_create1(0), &event, 1, &(struct timespec){0}, NULL) == 0 ||
              errno == ENOSYS);
}

static void run_child(char *program)
{
    pid_t (*copy)(void) = dlsym(RTLD_DEFAULT, "_Fork");
    int (*run)(int, const char *, char *const *, char *const *, int) =
        dlsym(RTLD_DEFAULT, "execveat");
    int status = -1;

    if (!copy || !run)
        return;
    if (copy() == 0)
        _exit(run(AT_FDCWD, "/proc/self/exe", (char *[]){program, "child", NULL}, environ, 0));
    CHECK(wait(&status) > 0 && status == 0);
}

int main(int count, char **arguments)
{
    CHECK(!dlerror() && !getenv("LD_LIBRARY_PATH"));
    if (count > 1)
        return 0;
    close_descriptors();
    wait_for_nothing();
    run_child(arguments[0]);
    puts("fine");
}

/* Starts a command in an unusual way. */
#include "common.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

/* The first argument is the errno with which perf_event_open is to fail. */
SCENARIO(deny_perf)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)strtoul(arguments[0], NULL, 10)),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};

    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    CHECK(execvp(arguments[1], arguments + 1) == 0);
}

SCENARIO(from_memory)
{
    int memory = memfd_create("hidden", MFD_CLOEXEC);

    CHECK(sendfile(memory, open(arguments[0], O_RDONLY), NULL, 1 << 30) > 0);
    CHECK(fexecve(memory, arguments, environ) == 0);
}

MAIN(ENTRY(deny_perf), ENTRY(from_memory))

/* What a sleeping thread is waiting for, from its system call. */
#pragma once

#include "sources/stream.h"

#define SYSTEM_CALL_ARGUMENTS 6

struct system_call {
    long number; /* negative if the thread sleeps outside any, as in a page fault */
    uint64_t arguments[SYSTEM_CALL_ARGUMENTS];
    uint64_t sp;
    uint64_t pc;
};

/* Parses /proc/PID/task/TID/syscall. False if the thread is not asleep. */
bool parse_system_call(const char *text, struct system_call *call);

/* Joining a thread counts as a lock here; find_awaited tells them apart. */
enum wait_kind classify_wait(const struct system_call *call);

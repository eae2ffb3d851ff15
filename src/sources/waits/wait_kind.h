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

/* The thread that the call waits for, if it looks like pthread_join's; otherwise zero. */
uint32_t joined_thread(const struct system_call *call);
enum wait_kind classify_wait(const struct system_call *call);

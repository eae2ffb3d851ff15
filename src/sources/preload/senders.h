/* Tells whether a message may speak for the thread that it names. The recorder reads the files and
 * memory of each thread that it hears of, perhaps as root, so a message must not lead it to a
 * process outside the recording. */
#pragma once

#include "base/map.h"

#include <stdbool.h>
#include <sys/types.h>

struct preload_senders {
    pid_t root;
    ino_t channel_inode;
    struct map members; /* by pid */
    /* By pid and tid, so that most messages cost no system call. */
    struct map member_threads;
    struct map gone_threads; /* in this round */
};

enum sender {
    SENDER_STRANGER, /* a thread outside the recording, or one that is not of that process */
    SENDER_MEMBER,   /* a live thread of the recording */
    SENDER_GONE,     /* no thread that can be seen; its ID may be anybody's by the next scan */
};

enum sender preload_senders_check(struct preload_senders *senders, pid_t pid, pid_t tid);
/* Whether a process, seen through one of its threads, has the channel mapped. */
bool preload_senders_has_channel(const struct preload_senders *senders, pid_t pid, pid_t tid);
void preload_senders_end_round(struct preload_senders *senders);
/* Forgets the processes that have ended, and has each thread checked again. */
void preload_senders_expire(struct preload_senders *senders);
void preload_senders_deinit(struct preload_senders *senders);

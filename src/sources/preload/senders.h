/* Tells whether a message may speak for the thread that it names. The recorder reads the files and
 * memory of each thread that it hears of, perhaps as root, so a message must not lead it to a
 * process outside the recording. */
#pragma once

#include "base/map.h"

#include <sys/types.h>

struct preload_senders {
    pid_t root;
    ino_t channel_inode;
    struct map members; /* by pid */
};

enum sender {
    SENDER_STRANGER,
    SENDER_MEMBER,
    SENDER_GONE, /* or hidden; its ID may be anybody's by the next look */
};

enum sender preload_senders_check(struct preload_senders *senders, pid_t pid, pid_t tid);
/* Forgets the processes that have ended. */
void preload_senders_expire(struct preload_senders *senders);
void preload_senders_deinit(struct preload_senders *senders);

/* Scans /proc for what the library cannot tell of: the threads and children that were started
 * behind its back, and the programs that it stayed out of. They enter the stream, so that their
 * time is their own. A busy thread of that kind is asked to let the library adopt it. */
#pragma once

#include "sources/preload/roster.h"
#include "sources/preload/senders.h"

struct task_search {
    struct roster *roster;
    struct preload_senders *senders;
    bool follows_children;
    bool has_thread_to_adopt; /* so the next scan should come soon */
    uint64_t next_scan_ns;
    uint64_t next_thorough_scan_ns;
};

/* Does nothing until a scan is due. The records bear `time_ns`. */
void task_search_scan(struct task_search *search, uint64_t time_ns, const struct sink *sink);

/* Applies the records that are about a thread: first to the tasks and their address spaces, then to
 * the accounting, and then to the collectors. */
#pragma once

#include "record/collector.h"

void task_events_take(struct collection *collection, const struct record *record);
/* Does nothing if the thread has ended already. */
void task_events_end_thread(struct collection *collection, struct live_thread *thread,
                            uint64_t time_ns);

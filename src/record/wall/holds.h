/* Notes whom each sampled sleep waited for, and from when to when that is certain. Readers turn
 * these holds into the metric caused-wait. */
#pragma once

#include "record/collector.h"

/* What the wall-time collector keeps for each thread. */
struct thread_holds {
    struct hold row; /* the one that is going on, if it has a holder; its times are not yet set */
    uint64_t begin_ns;
    uint64_t end_ns;
    uint64_t spacing_ns; /* of the polls */
    uint32_t holder_tid;
    bool is_join;
    bool lock_has_sleepers;
    id_vector children; /* the processes that it started, of which some may have ended */
};

/* For a RECORD_WAIT whose stack is `node`. */
void holds_begin(struct collection *collection, const struct live_thread *thread,
                 struct thread_holds *holds, const struct record *record, uint32_t node);
/* For every record about the thread, before holds_begin. */
void holds_observe(struct collection *collection, struct thread_holds *holds,
                   const struct record *record);
void holds_note_child(const struct collection *collection, struct thread_holds *parents,
                      uint32_t pid);
void holds_settle(struct collection *collection, const struct live_thread *thread,
                  struct thread_holds *holds, uint64_t time_ns);

/* Looks at threads through /proc, beside either engine: how long each has waited for a CPU and, for
 * a wall-clock profile, where each one sleeps. It sends no signal and stops nothing.
 *
 * A sleeping thread's system call, pc and sp come from /proc/PID/task/TID/syscall and its stack
 * from process_vm_readv. The stack is used only if the thread did not run while it was being read.
 * Waits are sampled: each look at a sleeping thread stands for the time since the look before. */
#pragma once

#include "sources/stream.h"

struct thread_watch;

/* `wall_period` is zero unless waits are to be sampled. With `sees_switches`, the stream says when
 * a thread wakes, so that one which stays asleep costs nothing. */
struct thread_watch *thread_watch_create(uint64_t wall_period, bool sees_switches);
void thread_watch_destroy(struct thread_watch *watch);

/* Must be shown every record of the engine's stream. */
void thread_watch_note(struct thread_watch *watch, const struct record *record);

/* Takes the looks that are due, or all of them if `is_last`. Returns when to call it next. */
uint64_t thread_watch_look(struct thread_watch *watch, bool is_last, const struct sink *sink);

/* Whether some sleeping thread could not be read for want of permission. */
bool thread_watch_was_denied(const struct thread_watch *watch);

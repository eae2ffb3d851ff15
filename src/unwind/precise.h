/* Precise samples (Intel's PEBS, AMD's IBS) name the instruction that caused an event, but their
 * stack is that of an interrupt which came some instructions later. So the walk starts from the
 * interrupt's pc, and the event's instruction is then put in its place. */
#pragma once

#include "unwind/unwind.h"

/* `registers` hold the event's pc. */
void unwind_precise(struct unwinder *unwinder, code_map *map, const struct registers *registers,
                    uint64_t interrupt_pc, struct stack_memory *memory);
/* The chain starts with the interrupt's pc. */
void unwind_precise_chain(struct unwinder *unwinder, code_map *map, uint64_t event_pc,
                          const void *addresses, size_t count);

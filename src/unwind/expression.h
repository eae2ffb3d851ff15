/* Evaluates the DWARF expressions that call frame information uses where a register plus an offset
 * will not do, as in realigned frames, PLT stubs and signal frames. They come from the profiled
 * program's files, so none is trusted. */
#pragma once

#include "unwind/row.h"

/* `initial`, if not NULL, is pushed first. Any expression ends within a fixed number of steps. */
enum stop expression_evaluate(struct bytes expression, const struct registers *registers,
                              struct stack_memory *memory, const uint64_t *initial,
                              uint64_t *result);

/* The parsers that libFuzzer drives. Each takes any bytes, and must neither fault nor leak. */
#pragma once

#include "base/cursor.h"

void fuzz_profile(struct bytes input);
/* Changes a .sonde file within one chunk, and mends its compression and checksums. Gives the new
 * size, or zero if it has changed nothing. */
size_t mutate_chunk(uint8_t *file, size_t size, size_t room, unsigned seed);

/* Runs one of the reading commands, which the input chooses. */
void use_profile(const char *path, struct bytes input);

void fuzz_database(struct bytes input);
void fuzz_unwinding(struct bytes input);
void fuzz_expression(struct bytes input);
void fuzz_symbols(struct bytes input);
void fuzz_jit_names(struct bytes input);
void fuzz_event_list(struct bytes input);
void fuzz_event_file(struct bytes input);
void fuzz_formula(struct bytes input);

/* The path of a file in memory that holds the input until the next call. */
const char *as_file(struct bytes input);

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

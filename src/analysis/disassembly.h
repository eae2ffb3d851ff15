/* The instructions of a profile's functions, from the very files that were recorded. */
#pragma once

#include "base/error.h"
#include "binary/instruction.h"
#include "profile/profile.h"
#include "symbols/loop_finder.h"

struct listed_instruction {
    uint64_t address;
    size_t size;
    char *text; /* a jump's or call's target is named */
    bool is_jump_target;
    bool begins_loop;
    uint32_t loop_depth;
    struct source_frame innermost; /* its text lasts as long as the disassembler */
    bool is_of_function;           /* the function asked for is among its frames */
};

typedef VECTOR(struct listed_instruction) instruction_list;

struct disassembler;

/* The profile and the search must outlive it. */
struct disassembler *disassembler_create(const struct profile *profile, struct search *search);
void disassembler_destroy(struct disassembler *disassembler);

/* The machine function around a location. False, with the reason, if its file or its bounds cannot
 * be had. */
bool disassembler_bounds(struct disassembler *disassembler, uint32_t location,
                         struct address_range *bounds, struct error *reason);

/* Appends the instructions within bounds that disassembler_bounds gave for a location of
 * `function`. */
void disassemble(struct disassembler *disassembler, uint32_t function, struct address_range bounds,
                 instruction_list *list);
void instruction_list_deinit(instruction_list *list);

/* For a module in which disassembler_bounds has succeeded: where an instruction leads, and the name
 * of the machine function at an address, which lasts as long as the disassembler. */
bool disassembler_decode(struct disassembler *disassembler, uint32_t module, uint64_t address,
                         struct instruction *instruction);
const char *disassembler_name_at(struct disassembler *disassembler, uint32_t module,
                                 uint64_t address);

/* Finds the loops of the locations for which the recording stored none. */
void disassembler_find_loops(struct disassembler *disassembler, struct profile *profile);

/* The address of a stack frame's code, which is either the instruction that was running or the
 * place that a call will return to. The unwinder, the namers and the profile all look frames up. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct frame_address {
    uint64_t link_address;
    bool is_return;
};

/* Where to look for a frame's unwind rule, function and line. A return address lies past its call
 * and may be the first byte of another function, so the call's last byte stands for it. */
static inline uint64_t address_for_lookup(struct frame_address address)
{
    return address.is_return ? address.link_address - 1 : address.link_address;
}

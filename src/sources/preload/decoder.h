/* Turns the messages of libsonde.so into the stream's records. Any process that has the channel can
 * write anything to it, at any moment. */
#pragma once

#include "base/map.h"
#include "channel/channel.h"
#include "sources/stream.h"

/* All zeroes has seen nothing. */
struct preload_decoder {
    struct map exec_balance; /* pid to execs begun less programs seen, around EVEN_BALANCE */
};

/* A private copy of a message's header, and its parts. */
struct checked_message {
    struct message header;
    struct bytes parts[2];
};

/* False if the parts do not lie in the channel. The header's `blocks` always do. */
bool check_message(const struct channel *channel, uint32_t block, struct checked_message *checked);

void deliver_message(struct preload_decoder *decoder, const struct checked_message *checked,
                     const struct sink *sink);
/* `is_from_later` keeps the mappings from replacing those that are known. */
void deliver_maps_part(const struct checked_message *checked, bool is_from_later,
                       const struct sink *sink);

void preload_decoder_expect_program(struct preload_decoder *decoder, uint32_t pid);
/* The programs that were started and never loaded the library. */
uint32_t preload_decoder_unseen_programs(const struct preload_decoder *decoder);
void preload_decoder_deinit(struct preload_decoder *decoder);

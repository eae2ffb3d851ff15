/* Turns the messages of libsonde.so into the stream's records. Any process that has the channel can
 * write anything to it, at any moment. */
#pragma once

#include "sources/preload/roster.h"

/* A private copy of a message's header, and its parts. */
struct checked_message {
    struct message header;
    struct bytes parts[MESSAGE_PARTS];
};

/* False if the parts do not lie in the pool. The header's `block_count` always does. */
bool check_message(const struct channel *channel, enum pool pool, uint32_t block,
                   struct checked_message *checked);

/* A part as a string, which the caller frees. */
char *message_text(struct bytes part);

/* A message with registers and a stack, as this kind of record. */
void deliver_sample(struct python_decoder *python, const struct checked_message *checked,
                    enum record_kind kind, const struct sink *sink);
/* The messages that mean the same with perf and without, since only the library can know of what
 * they tell. It ignores any other. */
void deliver_inside_view(struct python_decoder *python, const struct checked_message *checked,
                         const struct sink *sink);
/* Any message, where the library is the only source. */
void deliver_message(struct roster *roster, const struct checked_message *checked,
                     const struct sink *sink);
/* The mappings in a message. `is_from_later` keeps them from replacing those that are known. */
void deliver_mappings(const struct checked_message *checked, bool is_from_later,
                      const struct sink *sink);

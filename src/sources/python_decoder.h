/* Turns what the library's messages say about Python into the stream's frames. Any process that has
 * the channel can write anything to it, at any moment. */
#pragma once

#include "channel/channel.h"
#include "sources/engine.h"

/* All zeroes is empty. */
struct python_decoder {
    struct python_codes codes;
    VECTOR(struct python_frame) frames;
};

void python_decoder_deinit(struct python_decoder *decoder);

/* The parts of a MESSAGE_PYTHON_CODE. */
void python_decoder_add_code(struct python_decoder *decoder, const struct bytes parts[4]);
/* A sample's last part. The frames last until the next call. */
struct python_stack python_decoder_stack(struct python_decoder *decoder, struct bytes part);
void deliver_python_refusal(const struct message *message, struct bytes version,
                            const struct sink *sink);

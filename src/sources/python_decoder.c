#include "sources/python_decoder.h"

#include "base/text.h"

#include <sys/param.h>

void python_decoder_deinit(struct python_decoder *decoder)
{
    python_codes_deinit(&decoder->codes);
    vector_deinit(&decoder->frames);
}

static struct cpython_text text_of(struct bytes part, uint32_t width)
{
    return (struct cpython_text){.data = part.data,
                                 .size = (uint32_t)part.size,
                                 .width = width == 2 || width == 4 ? width : 1};
}

void python_decoder_add_code(struct python_decoder *decoder, const struct bytes parts[4])
{
    struct cursor cursor = cursor_from(parts[0], 0);
    struct python_code_part head;

    if (!cursor_copy(&cursor, &head, sizeof head))
        return;
    python_codes_add(&decoder->codes,
                     &(struct cpython_code){.name = text_of(parts[1], head.name_width),
                                            .file = text_of(parts[2], head.file_width),
                                            .line_table = text_of(parts[3], 1),
                                            .first_line = head.first_line,
                                            .minor_version = head.minor_version});
}

struct python_stack python_decoder_stack(struct python_decoder *decoder, struct bytes part)
{
    struct cursor cursor = cursor_from(part, 0);
    struct python_stack_part head;
    struct cpython_frame frame;

    if (!cursor_copy(&cursor, &head, sizeof head))
        return (struct python_stack){0};
    decoder->frames.count = 0;
    while (cursor_copy(&cursor, &frame, sizeof frame))
        vector_push(&decoder->frames, python_codes_resolve(&decoder->codes, &frame, frame.code));
    return (struct python_stack){.frames = decoder->frames.items,
                                 .count = decoder->frames.count,
                                 .is_known = true,
                                 .is_cut = head.is_cut != 0};
}

void deliver_python_refusal(const struct message *message, struct bytes version,
                            const struct sink *sink)
{
    static const char *const reasons[REFUSAL_COUNT] = {
        [REFUSAL_UNKNOWN_VERSION] = "a version that Sonde does not know, and leaves alone",
        [REFUSAL_EMBEDDED] = "embedded in a program that only --engine hybrid would enter",
    };
    AUTO_FREE char *text =
        format_text("%s (pid %u) is Python %.*s, %s", message->name, message->pid,
                    (int)MIN(version.size, LONGEST_PYTHON_VERSION), (const char *)version.data,
                    reasons[message->exec.cause % REFUSAL_COUNT]);

    deliver(sink, &(struct record){.kind = RECORD_PYTHON_REFUSAL,
                                   .time_ns = message->time_ns,
                                   .python_refusal = text});
}

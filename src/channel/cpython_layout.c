/* Where each version of CPython keeps what the walk reads. tests/test_python_layouts.py checks
 * every number against the version's headers. */
#include "channel/cpython.h"

#define RELEASE_CANDIDATE 0xc
#define FINAL_RELEASE 0xf

#define USUAL_OBJECT                                                                               \
    {                                                                                              \
        .type = 8, .size = 16, .bytes = 32                                                         \
    }
#define STRING_UNTIL_3_11                                                                          \
    {                                                                                              \
        .state = 32, .kind_shift = 2, .ascii_text = 48, .other_text = 72                           \
    }
#define STRING_FROM_3_12                                                                           \
    {                                                                                              \
        .state = 32, .kind_shift = 2, .ascii_text = 40, .other_text = 56                           \
    }

static const struct cpython_layout layouts[] = {
    {.minor_version = 9,
     .thread = {.frame = 24},
     .frame = {.previous = 24, .code = 32, .instruction = 104},
     .object = USUAL_OBJECT,
     .code = {.name = 112, .file = 104, .first_line = 40, .line_table = 120},
     .string = STRING_UNTIL_3_11},
    {.minor_version = 10,
     .thread = {.frame = 24},
     .frame = {.previous = 24, .code = 32, .instruction = 96},
     .object = USUAL_OBJECT,
     .code = {.name = 112, .file = 104, .first_line = 40, .line_table = 120},
     .string = STRING_UNTIL_3_11},
    {.minor_version = 11,
     .thread = {.frame = 56},
     .cframe = {.frame = 8, .previous = 16},
     .frame = {.previous = 48, .code = 32, .instruction = 56, .owner = 69, .is_entry = 68},
     .object = USUAL_OBJECT,
     .code = {.name = 128,
              .file = 112,
              .first_line = 72,
              .line_table = 136,
              .first_traceable = 168,
              .bytecode = 184},
     .string = STRING_UNTIL_3_11},
    {.minor_version = 12,
     .thread = {.frame = 56},
     .cframe = {.frame = 0, .previous = 8},
     .frame = {.previous = 8, .code = 0, .instruction = 56, .owner = 70},
     .object = USUAL_OBJECT,
     .code = {.name = 128,
              .file = 112,
              .first_line = 68,
              .line_table = 136,
              .first_traceable = 176,
              .bytecode = 192},
     .string = STRING_FROM_3_12},
    {.minor_version = 13,
     .thread = {.frame = 72},
     .frame = {.previous = 8, .code = 0, .instruction = 56, .owner = 70},
     .object = USUAL_OBJECT,
     .code = {.name = 128,
              .file = 112,
              .first_line = 68,
              .line_table = 136,
              .first_traceable = 184,
              .bytecode = 200},
     .string = STRING_FROM_3_12},
    {.minor_version = 14,
     .thread = {.frame = 72},
     .frame = {.previous = 8, .code = 0, .instruction = 56, .owner = 74},
     .object = USUAL_OBJECT,
     .code = {.name = 128,
              .file = 112,
              .first_line = 68,
              .line_table = 136,
              .first_traceable = 192,
              .bytecode = 208},
     .string = STRING_FROM_3_12},
    {.minor_version = 14,
     .is_free_threaded = true,
     .thread = {.frame = 72},
     .frame = {.previous = 8, .code = 0, .instruction = 56, .owner = 78, .bytecode_copy = 72},
     .object = {.type = 24, .size = 32, .bytes = 48},
     .code = {.name = 144,
              .file = 128,
              .first_line = 84,
              .line_table = 152,
              .first_traceable = 208,
              .bytecode = 232,
              .bytecode_copies = 224},
     .string = {.state = 48, .kind_shift = 8, .ascii_text = 56, .other_text = 72}},
};

const struct cpython_layout *cpython_layout_of(uint32_t version, bool is_free_threaded)
{
    /* Layouts change until a version's first release candidate. */
    if (version >> 24 != 3 || (version >> 4 & 0xf) < RELEASE_CANDIDATE)
        return NULL;
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++) {
        if (layouts[i].minor_version == (uint8_t)(version >> 16) &&
            layouts[i].is_free_threaded == is_free_threaded)
            return &layouts[i];
    }
    return NULL;
}

uint32_t cpython_parse_version(const char *text)
{
    uint32_t version = 0;

    for (int part = 0; part < 3; part++) {
        uint8_t number = 0;
        if ((part && *text++ != '.') || *text < '0' || *text > '9')
            return 0;
        for (; *text >= '0' && *text <= '9'; text++)
            number = (uint8_t)(number * 10 + *text - '0');
        version = (version | number) << 8;
    }
    if (*text == 'a' || *text == 'b')
        return version | (uint32_t)(0xa + *text - 'a') << 4;
    return version | (*text == 'r' ? RELEASE_CANDIDATE : FINAL_RELEASE) << 4;
}

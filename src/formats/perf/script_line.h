/* Takes apart the kinds of line that `perf script` prints. See script.h. */
#pragma once

#include "formats/text_line.h"

/* A slice is empty where the line lacks that field. */
struct script_header {
    struct slice thread_name;
    struct slice event;
    struct slice rest; /* a tracepoint's fields, or the sampled frame */
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns;
    uint64_t period;
    bool has_pid;
    bool has_tid;
    bool has_cpu;
    bool has_time;
    bool has_period;
};

struct script_frame {
    uint64_t address;
    struct slice symbol; /* without its offset */
    struct slice module;
    bool has_module;
    bool is_inlined; /* into the next frame; perf says so in place of the module */
};

/* With `-F +srcline`, this follows each frame. */
struct script_source {
    struct slice file; /* empty if perf did not know it */
    uint32_t line;
    bool is_inlined;
};

/* A line with a time, a number and an event, or a sampled frame. */
bool parse_script_header(struct slice line, struct script_header *header);
/* Any line at all, as one with none of those, though it may end with an event. */
void parse_bare_header(struct slice line, struct script_header *header);
/* The frame at the end of a header. */
bool parse_sampled_frame(const struct script_header *header, struct script_frame *frame);

/* Words such as "add" and "1000" could be addresses, so a frame must also have perf's padding or a
 * module. */
bool parse_script_frame(struct slice line, struct script_frame *frame);
bool parse_script_source(struct slice line, struct script_source *source);

/* Whether a frame's line begins with a tab, and then an address in perf's 16 columns. */
bool has_perfs_indent(struct slice line);

#include "formats/perf/script_line.h"

#include "base/clock.h"

/* The columns that perf pads these to. Nothing else tells a period from a thread's ID, or either
 * from an address. */
#define PERIOD_WIDTH 10
#define ADDRESS_WIDTH 16
/* A thread's name has at most 15 characters, and few fields come between it and the event. */
#define WORDS_SEARCHED 16
#define MOST_DIGITS 19
#define INLINED "inlined"

static struct slice word_after(const char *at, const char *end)
{
    struct slice word = {.start = trimmed_start(at, end)};

    for (word.end = word.start; word.end < end && !is_blank(*word.end);)
        word.end++;
    return word;
}

static struct slice word_before(const char *start, const char *at)
{
    const char *end = trimmed_end(start, at);

    return (struct slice){.start = last_word(start, end), .end = end};
}

static bool parse_decimal(const char *start, const char *end, uint64_t *value)
{
    *value = 0;
    if (start >= end || end - start > MOST_DIGITS)
        return false;
    for (; start < end && is_digit(*start); start++)
        *value = *value * 10 + (uint64_t)(*start - '0');
    return start == end;
}

static int hex_digit(char character)
{
    if (is_digit(character))
        return character - '0';
    return character >= 'a' && character <= 'f' ? character - 'a' + 10 : -1;
}

static bool parse_hex(struct slice word, uint64_t *value)
{
    const char *at = word.start;

    for (*value = 0; at < word.end && hex_digit(*at) >= 0; at++)
        *value = *value << 4 | (uint64_t)hex_digit(*at);
    return at == word.end && at > word.start && slice_length(word) <= ADDRESS_WIDTH;
}

/* Such as 75695.008865: in seconds. */
static bool parse_time(struct slice word, uint64_t *time_ns)
{
    const char *point = word.end[-1] == ':' ? memchr(word.start, '.', slice_length(word)) : NULL;
    uint64_t fraction;

    if (!point || !parse_decimal(word.start, point, time_ns) ||
        !parse_decimal(point + 1, word.end - 1, &fraction))
        return false;
    uint64_t scale = SECOND;
    for (const char *digit = point + 1; digit < word.end - 1; digit++)
        scale /= 10;
    *time_ns = *time_ns * SECOND + fraction * scale;
    return scale > 0;
}

/* A task that had been reaped has the ID -1. */
static bool parse_id(const char *start, const char *end, uint32_t *id)
{
    bool is_negative = start < end && *start == '-';
    uint64_t value;

    if (!parse_decimal(start + is_negative, end, &value) || value > INT32_MAX)
        return false;
    *id = (uint32_t)(is_negative ? -value : value);
    return true;
}

static bool parse_ids(struct slice word, struct script_header *header)
{
    const char *slash = memchr(word.start, '/', slice_length(word));

    header->has_tid = parse_id(slash ? slash + 1 : word.start, word.end, &header->tid) &&
                      (!slash || parse_id(word.start, slash, &header->pid));
    header->has_pid = header->has_tid && slash;
    return header->has_tid;
}

static bool is_cpu(struct slice word)
{
    uint32_t unneeded;

    return slice_length(word) > 2 && *word.start == '[' && word.end[-1] == ']' &&
           parse_id(word.start + 1, word.end - 1, &unneeded);
}

static bool is_task_field(struct slice word)
{
    return is_cpu(word) || parse_ids(word, &(struct script_header){0});
}

/* With `-F +misc`: U for user mode, and so on. */
static bool is_mode(struct slice word)
{
    return slice_length(word) == 1 && strchr("KUHGg", *word.start);
}

/* Whether a word fills so many columns, with the blanks before it. */
static bool is_padded_to(const char *line_start, struct slice word, ptrdiff_t width)
{
    const char *before = trimmed_end(line_start, word.start);

    return word.end - before - (before > line_start) >= width;
}

/* The fields before the time are read from the right, since the name may hold anything. */
static void parse_task(const char *start, const char *end, struct script_header *header)
{
    struct slice word = word_before(start, end);

    if (is_mode(word) && is_task_field(word_before(start, word.start)))
        word = word_before(start, word.start);
    header->has_cpu = is_cpu(word);
    if (header->has_cpu)
        word = word_before(start, word.start);
    if (parse_ids(word, header))
        word = word_before(start, word.start);
    header->thread_name = (struct slice){.start = trimmed_start(start, word.end), .end = word.end};
}

/* The same where there is no time, so that a period may be the last of them. */
static void parse_task_and_period(const char *start, const char *end, struct script_header *header)
{
    struct slice word = word_before(start, end);
    struct slice before = word_before(start, word.start);
    bool follows_ids = is_cpu(before) ||
                       (is_task_field(before) && memchr(before.start, '/', slice_length(before)));

    header->has_period = (follows_ids || is_padded_to(start, word, PERIOD_WIDTH)) &&
                         parse_decimal(word.start, word.end, &header->period);
    parse_task(start, header->has_period ? word.start : end, header);
}

static bool is_event(struct slice word)
{
    return slice_length(word) > 1 && word.end[-1] == ':';
}

static void take_event(struct slice word, struct script_header *header)
{
    header->event = (struct slice){.start = word.start, .end = word.end - 1};
    header->rest.start = word.end;
}

static void parse_after_time(struct slice line, struct slice time, struct script_header *header)
{
    struct slice word = word_after(time.end, line.end);
    struct slice next = word_after(word.end, line.end);

    header->rest.start = time.end;
    header->has_period = (is_event(next) || !is_padded_to(line.start, word, ADDRESS_WIDTH)) &&
                         parse_decimal(word.start, word.end, &header->period);
    if (header->has_period) {
        header->rest.start = word.end;
        word = next;
    }
    if (is_event(word))
        take_event(word, header);
}

static bool is_address_field(const char *line_start, struct slice word)
{
    uint64_t unneeded;

    return parse_hex(word, &unneeded) && is_padded_to(line_start, word, ADDRESS_WIDTH);
}

static struct script_header empty_header(struct slice line)
{
    struct slice none = {.start = line.end, .end = line.end};

    return (struct script_header){.thread_name = none, .event = none, .rest = none};
}

bool parse_script_header(struct slice line, struct script_header *header)
{
    struct slice word = word_after(line.start, line.end);
    struct slice before = {.start = line.start, .end = line.start};

    *header = empty_header(line);
    if (has_perfs_indent(line))
        return false;
    for (int i = 0; i < WORDS_SEARCHED && slice_length(word); i++) {
        struct slice next = word_after(word.end, line.end);
        if (parse_time(word, &header->time_ns)) {
            header->has_time = true;
            parse_task(line.start, word.start, header);
            parse_after_time(line, word, header);
            return true;
        }
        /* A name may have such a word too, as "tmux: server" does. */
        bool ends_fields =
            is_event(word) && (is_task_field(before) || is_address_field(line.start, next));
        if (ends_fields || (i && is_address_field(line.start, word))) {
            parse_task_and_period(line.start, word.start, header);
            header->rest.start = before.end;
            if (ends_fields)
                take_event(word, header);
            return true;
        }
        before = word;
        word = next;
    }
    return false;
}

void parse_bare_header(struct slice line, struct script_header *header)
{
    struct slice last = word_before(line.start, line.end);

    *header = empty_header(line);
    parse_task_and_period(line.start, is_event(last) ? last.start : line.end, header);
    if (is_event(last))
        take_event(last, header);
}

static bool equals(struct slice slice, const char *text)
{
    return slice_length(slice) == strlen(text) && memcmp(slice.start, text, strlen(text)) == 0;
}

/* Takes " (...)" off the end, which may hold more brackets, as "(/bin/app (deleted))" does. */
static bool take_module(struct slice *text, struct slice *module)
{
    const char *at = text->end;
    size_t depth = 0;

    if (at == text->start || at[-1] != ')')
        return false;
    do {
        at--;
        depth += (*at == ')') - (*at == '(');
    } while (depth && at > text->start);
    *module = (struct slice){.start = at + 1, .end = text->end - 1};
    /* In a name, such as "f (int, char)", they hold blanks and are no path. */
    if (depth || at == text->start || !is_blank(at[-1]) ||
        (*module->start != '/' && *module->start != '[' &&
         memchr(module->start, ' ', slice_length(*module))))
        return false;
    text->end = trimmed_end(text->start, at);
    return true;
}

static const char *without_offset(struct slice symbol)
{
    const char *digits = symbol.end;

    while (digits > symbol.start && hex_digit(digits[-1]) >= 0)
        digits--;
    bool has_offset = digits - symbol.start > 3 && memcmp(digits - 3, "+0x", 3) == 0;
    return has_offset ? digits - 3 : symbol.end;
}

static bool parse_frame(struct slice line, struct script_frame *frame)
{
    struct slice address = word_after(line.start, line.end);
    struct slice rest = {.start = address.end, .end = line.end};

    *frame = (struct script_frame){0};
    if (!parse_hex(address, &frame->address))
        return false;
    frame->has_module = take_module(&rest, &frame->module);
    frame->is_inlined = frame->has_module && equals(frame->module, INLINED);
    if (!frame->has_module || frame->is_inlined)
        frame->module = (struct slice){.start = line.end, .end = line.end};
    rest.start = trimmed_start(rest.start, rest.end);
    frame->symbol = (struct slice){.start = rest.start, .end = without_offset(rest)};
    return true;
}

/* A data address may come before the instruction's. */
bool parse_sampled_frame(const struct script_header *header, struct script_frame *frame)
{
    struct slice rest = header->rest;
    struct slice first = word_after(rest.start, rest.end);
    struct slice address = first;
    uint64_t unneeded;

    for (struct slice word = first; slice_length(word); word = word_after(word.end, rest.end)) {
        if (is_address_field(rest.start, word))
            address = word;
    }
    /* A tracepoint's fields may hold what looks like an address. */
    bool is_in_column = parse_hex(first, &unneeded) && is_address_field(rest.start, address);
    return parse_frame((struct slice){.start = address.start, .end = rest.end}, frame) &&
           (is_in_column || frame->has_module);
}

bool parse_script_frame(struct slice line, struct script_frame *frame)
{
    return parse_frame(line, frame) &&
           (frame->has_module || is_address_field(line.start, word_after(line.start, line.end)));
}

/* It is "  file:line", or "  module[address]" where the line is not known. */
bool parse_script_source(struct slice line, struct script_source *source)
{
    struct slice note;
    uint64_t number;

    *source = (struct script_source){.file = {.start = line.end, .end = line.end}};
    if (slice_length(line) < 3 || memcmp(line.start, "  ", 2) != 0 || is_blank(line.start[2]))
        return false;
    source->is_inlined = take_module(&line, &note);
    if (source->is_inlined && !equals(note, INLINED))
        return false;
    const char *colon = memrchr(line.start, ':', slice_length(line));
    if (!colon || !parse_decimal(colon + 1, line.end, &number))
        return line.end[-1] == ']' && last_word(line.start, line.end) == line.start + 2;
    source->line = (uint32_t)number;
    if (source->line)
        source->file = (struct slice){.start = line.start + 2, .end = colon};
    return true;
}

bool has_perfs_indent(struct slice line)
{
    return slice_length(line) > ADDRESS_WIDTH && *line.start == '\t' &&
           is_address_field(line.start + 1, word_after(line.start, line.end));
}

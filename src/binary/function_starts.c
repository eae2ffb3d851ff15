#include "binary/function_starts.h"

#include "base/order.h"
#include "base/registers.h"
#include "binary/instruction.h"
#include "binary/section.h"

#include <sys/param.h>

#define CHUNK_SIZE (32 * KIB)
/* Code this near a chunk is decoded with it, for the jumps that cross its edges. */
#define MARGIN (8 * KIB)
/* A shorter stretch is the padding between two functions. */
#define USUAL_ALIGNMENT 16

enum byte_mark {
    MARK_UNREACHED = 1 << 0, /* an instruction that the one before does not fall into */
    MARK_CALLED = 1 << 1,    /* the target of a direct call */
};

struct jump {
    size_t from;
    size_t to;
    bool is_conditional;
};

/* A run of decoded code. Places in it are offsets from its start. */
struct sweep {
    uint64_t address;
    struct bytes code;
    uint8_t *marks;
    VECTOR(struct jump) jumps;
};

static void note_target(struct sweep *sweep, size_t at, const struct instruction *instruction)
{
    size_t target = instruction->target - sweep->address;

    if (target >= sweep->code.size)
        return;
    if (instruction->flow == FLOW_CALL)
        sweep->marks[target] |= MARK_CALLED;
    else if (instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH)
        vector_push(&sweep->jumps,
                    {.from = at, .to = target, .is_conditional = instruction->flow == FLOW_BRANCH});
}

/* A function may end in a call that never returns. The next one mostly begins with a push. */
static bool may_begin_function(const struct sweep *sweep, size_t at)
{
    struct instruction first;

    return instruction_decode(bytes_from(sweep->code, at), sweep->address + at, &first) &&
           instruction_pushes_register(&first);
}

static void decode_all(struct sweep *sweep)
{
    bool is_reached = false;
    enum flow last_flow = FLOW_NEXT;
    struct instruction next;

    for (size_t at = 0; at < sweep->code.size; at += next.size) {
        /* Some linkers fill the space between functions with zeroes. */
        bool is_filler = !is_reached && HOST_CPU == CPU_X86_64 && !sweep->code.data[at];
        if (is_filler ||
            !instruction_decode_flow(bytes_from(sweep->code, at), sweep->address + at, &next))
            next = (struct instruction){.size = 1, .flow = FLOW_TRAP};
        if (last_flow == FLOW_CALL && (next.flow == FLOW_PADDING || may_begin_function(sweep, at)))
            is_reached = false;
        if (next.flow == FLOW_PADDING)
            continue;
        if (!is_reached && next.flow != FLOW_TRAP)
            sweep->marks[at] |= MARK_UNREACHED;
        note_target(sweep, at, &next);
        is_reached = flow_falls_through(next.flow);
        last_flow = next.flow;
    }
}

/* For each byte, how many more jumps within a function pass over it than over the byte before. */
static int32_t *count_crossings(const struct sweep *sweep)
{
    int32_t *changes = allocate(sweep->code.size + 1, sizeof *changes);
    AUTO_FREE uint32_t *called_so_far = allocate(sweep->code.size, sizeof *called_so_far);

    for (size_t at = 1; at < sweep->code.size; at++)
        called_so_far[at] = called_so_far[at - 1] + !!(sweep->marks[at] & MARK_CALLED);
    vector_each (jump, &sweep->jumps) {
        bool may_be_tail_call = !jump->is_conditional && (sweep->marks[jump->to] & MARK_UNREACHED);
        if (may_be_tail_call || called_so_far[jump->from] != called_so_far[jump->to])
            continue;
        changes[MIN(jump->from, jump->to) + 1]++;
        changes[MAX(jump->from, jump->to) + 1]--;
    }
    return changes;
}

static address_vector find_starts(const struct image *image, struct address_range stretch,
                                  uint64_t chunk)
{
    struct sweep sweep = {.address = MAX(stretch.start, saturating_sub(chunk, MARGIN))};
    address_vector starts = {0};
    int32_t crossings = 0;

    sweep.code = image_bytes_at(image, sweep.address);
    sweep.code.size =
        MIN(sweep.code.size, MIN(stretch.end, chunk + CHUNK_SIZE + MARGIN) - sweep.address);
    AUTO_FREE uint8_t *marks = sweep.marks = allocate(sweep.code.size, 1);
    decode_all(&sweep);
    AUTO_FREE int32_t *changes = count_crossings(&sweep);
    for (size_t at = 0; at < sweep.code.size; at++) {
        crossings += changes[at];
        bool is_start = (marks[at] & MARK_CALLED) || ((marks[at] & MARK_UNREACHED) && !crossings);
        if (is_start && sweep.address + at >= chunk)
            vector_push(&starts, sweep.address + at);
    }
    vector_deinit(&sweep.jumps);
    return starts;
}

static const address_vector *starts_in_chunk(struct function_starts *starts,
                                             const struct image *image,
                                             struct address_range stretch, uint64_t chunk)
{
    uint32_t next = starts->chunks.count + 1;
    uint32_t index = map_get_or_put(&starts->chunk_by_address, chunk, next);

    if (index == next)
        vector_push(&starts->chunks, find_starts(image, stretch, chunk));
    return &starts->chunks.items[index - 1];
}

uint64_t function_start_at(struct function_starts *starts, const struct image *image,
                           struct address_range stretch, uint64_t link_address)
{
    if (!image->is_native || !range_contains(stretch, link_address))
        return link_address;
    if (stretch.end - stretch.start < USUAL_ALIGNMENT)
        return stretch.start;
    /* The stretch may be said to start in an earlier segment, or at zero. */
    vector_each (segment, &image->segments) {
        if (segment->p_type == PT_LOAD && segment->p_vaddr <= link_address)
            stretch.start = MAX(stretch.start, segment->p_vaddr);
    }
    uint64_t chunk = link_address - (link_address - stretch.start) % CHUNK_SIZE;
    const uint64_t *start =
        vector_floor(starts_in_chunk(starts, image, stretch, chunk), link_address);
    if (!start && chunk > stretch.start)
        start = vector_floor(starts_in_chunk(starts, image, stretch, chunk - CHUNK_SIZE), chunk);
    return start ? *start : chunk;
}

void function_starts_deinit(struct function_starts *starts)
{
    vector_each (chunk, &starts->chunks)
        vector_deinit(chunk);
    vector_deinit(&starts->chunks);
    map_deinit(&starts->chunk_by_address);
}

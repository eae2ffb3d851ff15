#include "binary/loops.h"

#include "base/order.h"
#include "binary/instruction.h"

#include <sys/param.h>

#define LARGEST_FUNCTION (4 * MIB)
#define NO_BLOCK UINT32_MAX

struct vertex {
    uint32_t successors[2];
    enum flow flow;
    uint64_t target;
    bool is_entered; /* by a direct jump or by falling through */
    bool is_padding;
    bool is_header;
    bool was_visited;
    uint32_t path_position; /* from 1 while it is on the search's path */
    uint32_t header; /* of the innermost loop that it is in, not counting one that it heads */
};

struct graph {
    struct function_loops *found;
    struct noreturn_test callees;
    /* One for each block, and one more that computed jumps go through. */
    VECTOR(struct vertex) vertices;
    id_vector cases; /* the successors of that one */
};

static void begin_block(struct graph *graph, uint64_t start)
{
    vector_push(&graph->found->blocks, {.start = start, .last = start, .loop = NO_LOOP});
    vector_push(&graph->vertices,
                {.successors = {NO_BLOCK, NO_BLOCK}, .is_padding = true, .header = NO_BLOCK});
}

struct decoded {
    uint64_t address;
    uint64_t target;
    enum flow flow;
};

static bool ends_block(enum flow flow)
{
    return flow != FLOW_NEXT && flow != FLOW_PADDING && flow != FLOW_CALL;
}

static void find_blocks(struct graph *graph, struct bytes code, uint64_t start)
{
    AUTO_VECTOR VECTOR(struct decoded) instructions = {0};
    AUTO_FREE bool *is_leader = allocate(code.size + 1, sizeof *is_leader);
    struct instruction next;

    is_leader[0] = true;
    for (size_t at = 0;
         at < code.size &&
         instruction_decode_flow((struct bytes){.data = code.data + at, .size = code.size - at},
                                 start + at, &next);
         at += next.size) {
        vector_push(&instructions,
                    {.address = start + at, .target = next.target, .flow = next.flow});
        is_leader[at + next.size] |= ends_block(next.flow);
        if ((next.flow == FLOW_JUMP || next.flow == FLOW_BRANCH) && next.target - start < code.size)
            is_leader[next.target - start] = true;
    }
    /* What follows a call that never returns is reached by a jump, so no other call is in doubt. */
    for (size_t i = instructions.count, may_end = false; i-- > 0;) {
        struct decoded *instruction = &instructions.items[i];
        if (may_end && instruction->flow == FLOW_CALL && instruction->target &&
            graph->callees.never_returns(graph->callees.context, instruction->target)) {
            instruction->flow = FLOW_RETURN;
            is_leader[instruction[1].address - start] = true;
        }
        may_end = is_leader[instruction->address - start] ||
                  (may_end && instruction->flow == FLOW_PADDING);
    }
    vector_each (instruction, &instructions) {
        if (is_leader[instruction->address - start])
            begin_block(graph, instruction->address);
        struct vertex *vertex = vector_last(&graph->vertices);
        vector_last(&graph->found->blocks)->last = instruction->address;
        vertex->flow = instruction->flow;
        vertex->target = instruction->target;
        vertex->is_padding &= instruction->flow == FLOW_PADDING || instruction->flow == FLOW_TRAP;
    }
}

/* A jump table's targets are not read. The blocks that nothing else leads to are taken for them. */
static void connect_blocks(struct graph *graph)
{
    uint32_t count = graph->found->blocks.count;

    vector_push(&graph->vertices, {.header = NO_BLOCK});
    for (uint32_t id = 0; id < count; id++) {
        struct vertex *vertex = &graph->vertices.items[id];
        const struct code_block *target = vector_floor(&graph->found->blocks, vertex->target);
        bool is_reached = vertex->is_entered || !vertex->is_padding || id == 0;
        if (is_reached && id + 1 < count && flow_falls_through(vertex->flow))
            vertex->successors[0] = id + 1;
        if ((vertex->flow == FLOW_JUMP || vertex->flow == FLOW_BRANCH) && target &&
            target->start == vertex->target)
            vertex->successors[1] = (uint32_t)(target - graph->found->blocks.items);
        else if (vertex->flow == FLOW_JUMP_COMPUTED)
            vertex->successors[1] = count;
        for (size_t i = 0; i < COUNT_OF(vertex->successors); i++) {
            if (vertex->successors[i] != NO_BLOCK)
                graph->vertices.items[vertex->successors[i]].is_entered = true;
        }
    }
    for (uint32_t id = 1; id < count; id++) {
        if (!graph->vertices.items[id].is_entered && !graph->vertices.items[id].is_padding)
            vector_push(&graph->cases, id);
    }
}

/* Threads a header into a block's chain of headers, which stays in order of depth on the search's
 * path. */
static void weave_header(struct vertex *vertices, uint32_t block, uint32_t header)
{
    while (header != NO_BLOCK && block != header) {
        uint32_t own = vertices[block].header;
        if (own == NO_BLOCK || vertices[own].path_position < vertices[header].path_position) {
            vertices[block].header = header;
            block = header;
            header = own;
        } else {
            block = own;
        }
    }
}

static void follow_known_edge(struct vertex *vertices, uint32_t from, uint32_t to)
{
    vertices[to].is_header |= vertices[to].path_position != 0;
    /* An edge into the middle of a finished loop belongs to the nearest loop around that one which
     * is still open. */
    while (to != NO_BLOCK && !vertices[to].path_position)
        to = vertices[to].header;
    weave_header(vertices, from, to);
}

struct visit {
    uint32_t block;
    uint32_t next_edge;
};

/* One depth-first search finds every loop and its nesting, even where a loop has several entries.
 * The method is that of Wei, Mao, Zou and Chen, "A New Algorithm for Identifying Loops in
 * Decompilation". */
static void search_from(struct graph *graph, uint32_t root)
{
    struct vertex *vertices = graph->vertices.items;
    AUTO_VECTOR VECTOR(struct visit) path = {0};

    vertices[root].was_visited = true;
    vertices[root].path_position = vector_push(&path, {.block = root}) + 1;
    while (path.count) {
        uint32_t block = vector_last(&path)->block;
        uint32_t edge = vector_last(&path)->next_edge++;
        bool is_dispatch = block == graph->found->blocks.count;
        if (edge == (is_dispatch ? graph->cases.count : COUNT_OF(vertices->successors))) {
            vertices[block].path_position = 0;
            if (--path.count)
                weave_header(vertices, vector_last(&path)->block, vertices[block].header);
            continue;
        }
        uint32_t next = is_dispatch ? graph->cases.items[edge] : vertices[block].successors[edge];
        if (next != NO_BLOCK && vertices[next].was_visited) {
            follow_known_edge(vertices, block, next);
        } else if (next != NO_BLOCK) {
            vertices[next].was_visited = true;
            vertices[next].path_position = vector_push(&path, {.block = next}) + 1;
        }
    }
}

bool loop_is_within(const struct function_loops *found, uint32_t inner, uint32_t outer)
{
    while (inner != NO_LOOP && inner != outer)
        inner = found->loops.items[inner].parent;
    return inner == outer;
}

static void number_loops(struct graph *graph)
{
    struct function_loops *found = graph->found;
    const struct vertex *vertices = graph->vertices.items;
    AUTO_FREE uint32_t *loop_of = allocate(graph->vertices.count, sizeof *loop_of);

    for (uint32_t id = 0; id < graph->vertices.count; id++) {
        uint32_t shown = id < found->blocks.count ? id
                         : graph->cases.count     ? graph->cases.items[0]
                                                  : 0;
        if (vertices[id].is_header)
            loop_of[id] = vector_push(
                &found->loops, {.header = found->blocks.items[shown].start, .parent = NO_LOOP});
    }
    for (uint32_t id = 0; id < graph->vertices.count; id++) {
        uint32_t around = vertices[id].header == NO_BLOCK ? NO_LOOP : loop_of[vertices[id].header];
        if (vertices[id].is_header)
            found->loops.items[loop_of[id]].parent = around;
        if (id < found->blocks.count)
            found->blocks.items[id].loop = vertices[id].is_header ? loop_of[id] : around;
    }
    for (uint32_t id = 0; id < found->blocks.count; id++) {
        struct code_block *block = &found->blocks.items[id];
        for (size_t i = 0; i < COUNT_OF(vertices->successors) && block->loop != NO_LOOP &&
                           ends_block(vertices[id].flow);
             i++) {
            uint32_t next = vertices[id].successors[i];
            if (next != NO_BLOCK)
                block->ends_in_loop_branch |=
                    (vertices[next].is_header && loop_of[next] == block->loop) ||
                    (next < found->blocks.count &&
                     !loop_is_within(found, found->blocks.items[next].loop, block->loop));
        }
    }
}

void function_loops_init(struct function_loops *found, const struct image *image,
                         struct address_range function, struct noreturn_test callees)
{
    struct graph graph = {.found = found, .callees = callees};
    struct bytes code = image_bytes_at(image, function.start);

    *found = (struct function_loops){0};
    code.size = MIN(code.size, function.end - function.start);
    if (image->is_native && code.size <= LARGEST_FUNCTION)
        find_blocks(&graph, code, function.start);
    if (found->blocks.count) {
        connect_blocks(&graph);
        search_from(&graph, 0);
        number_loops(&graph);
    }
    vector_deinit(&graph.vertices);
    vector_deinit(&graph.cases);
}

void function_loops_deinit(struct function_loops *found)
{
    vector_deinit(&found->blocks);
    vector_deinit(&found->loops);
}

uint32_t loop_at(const struct function_loops *found, uint64_t link_address)
{
    const struct code_block *block = vector_floor(&found->blocks, link_address);

    return block ? block->loop : NO_LOOP;
}

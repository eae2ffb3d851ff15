/* What the recorder reads of a profiled program: its ELF files and its JIT compiler's names. */
#include "fuzz.h"

#include "base/file.h"
#include "runtimes/jit_names.h"
#include "symbols/loop_finder.h"
#include "unwind/expression.h"
#include "unwind/unwind.h"

#include <fcntl.h>
#include <sys/param.h>

#define STACK_ADDRESS 0x7000000
#define STACK_WORDS 64
#define MOST_ADDRESSES 96
#define JIT_STRIDE 25 /* since each address of JIT code costs a search for its prologue */

static struct address_range code_of(const struct image *image)
{
    vector_each (segment, &image->segments) {
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
            return (struct address_range){segment->p_vaddr, segment->p_vaddr + segment->p_filesz};
    }
    return (struct address_range){0};
}

static uint64_t address_in(struct address_range code, uint64_t index)
{
    return code.start + (code.end - code.start) / MOST_ADDRESSES * index + index % 3;
}

static struct registers registers_on_stack(void)
{
    struct registers registers = {0};

    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        register_set(&registers, number, STACK_ADDRESS + number * sizeof(uint64_t));
    return registers;
}

/* Takes over the module. */
static void unwind_all_over(struct address_range code, struct unwind_module *module,
                            uint64_t stride)
{
    CLEANUP(unwinder_deinit) struct unwinder unwinder = {0};
    struct code_range range = {.start = code.start, .end = code.end, .module = module};
    code_map map = {.items = &range, .count = 1};
    struct registers registers = registers_on_stack();
    uint64_t stack[STACK_WORDS];

    /* Words that could be return addresses and frame pointers, so that walks go on. */
    for (uint64_t i = 0; i < STACK_WORDS; i++)
        stack[i] = i % 3 ? address_in(code, i) : STACK_ADDRESS + (i + 2) * sizeof *stack;
    for (uint64_t i = 0; i < MOST_ADDRESSES; i += stride) {
        struct stack_memory memory = {.near = {STACK_ADDRESS, {(uint8_t *)stack, sizeof stack}}};
        register_set(&registers, REGISTER_PC, address_in(code, i));
        unwind(&unwinder, &map, &registers, &memory);
    }
    unwind_module_destroy(module);
}

static struct bytes read_as_jit_code(void *image, uint64_t address, uint8_t *buffer, size_t size)
{
    struct bytes code = image_bytes_at(image, address);

    (void)buffer;
    return (struct bytes){.data = code.data, .size = MIN(code.size, size)};
}

void fuzz_unwinding(struct bytes input)
{
    AUTO_IMAGE struct image *image =
        image_adopt(copy_bytes(input.data, input.size), input.size, "");

    if (!image)
        return;
    unwind_all_over(code_of(image), unwind_module_create(image), 1);
    unwind_all_over(
        code_of(image),
        unwind_module_create_jit((struct code_reader){.read = read_as_jit_code, .context = image}),
        JIT_STRIDE);
}

void fuzz_expression(struct bytes input)
{
    struct registers registers = registers_on_stack();
    struct stack_memory memory = {.near = {STACK_ADDRESS, input}};
    uint64_t result;

    expression_evaluate(input, &registers, &memory, NULL, &result);
    expression_evaluate(input, &registers, &memory, &(uint64_t){STACK_ADDRESS}, &result);
}

void fuzz_symbols(struct bytes input)
{
    AUTO_IMAGE struct image *image =
        image_adopt(copy_bytes(input.data, input.size), input.size, "");
    CLEANUP(loop_nest_deinit) struct loop_nest nest = {0};
    AUTO_VECTOR source_frames frames = {0};
    struct search search = {0};

    if (!image)
        return;
    struct loop_finder loops = {.symbolizer = symbolizer_create(&search, image, NULL, "fuzzed")};
    for (uint64_t i = 0; i < MOST_ADDRESSES; i++) {
        symbolize(loops.symbolizer, address_in(code_of(image), i), &frames);
        loop_finder_nest(&loops, address_in(code_of(image), i), &nest);
    }
    loop_finder_deinit(&loops);
    symbolizer_destroy(loops.symbolizer);
}

void fuzz_jit_names(struct bytes input)
{
    CLEANUP(jit_names_deinit) struct jit_names names = {0};
    AUTO_CLOSE int descriptor = open(as_file(input), O_RDONLY | O_CLOEXEC);

    for (size_t i = 0; i < COUNT_OF(jit_formats); i++) {
        CLEANUP(jit_file_deinit) struct jit_file file = {.format = jit_formats[i]};
        jit_names_read(&names, &file, descriptor);
    }
    for (size_t i = 0; i < MIN(names.symbols.count, MOST_ADDRESSES); i++) {
        const struct jit_symbol *symbol = &names.symbols.items[i];
        if (!jit_names_find(&names, symbol->start + symbol->size - 1, symbol->time_ns))
            abort();
    }
}

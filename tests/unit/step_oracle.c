/* step_oracle [--from-start] PROGRAM...: runs a program one instruction at a time, keeps the true
 * call stack by watching calls push their return addresses, and compares the unwinder with it at
 * every instruction. It begins at the program's first SIGUSR2, or at its first instruction. Prints
 * its counts as JSON.
 *
 * The unwinder gets what the perf engine would: the registers, and the stack from sp up. With
 * WITH_RED_ZONE set it also gets the bytes just below sp, as from the preload engine. */
#include "base/text.h"
#include "own_code.h"
#include "target/procfs.h"

#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_COPY 65528
#define RED_ZONE 128
#define MOST_REPORTS 12

struct true_frame {
    uint64_t return_address;
    uint64_t slot; /* it has returned once sp is above this */
};

struct oracle {
    pid_t child;
    struct own_code code;
    struct unwinder unwinder;
    VECTOR(struct true_frame) truth;
    struct registers registers;
    uint8_t stack[STACK_COPY];
    size_t steps;
    size_t inferred;
    size_t truncated;
    size_t wrong;
};

static void read_registers(struct oracle *oracle)
{
    struct user_regs_struct now = {0};

    ptrace(PTRACE_GETREGS, oracle->child, NULL, &now);
    const uint64_t values[] = {now.rax, now.rdx, now.rcx, now.rbx, now.rsi, now.rdi,
                               now.rbp, now.rsp, now.r8,  now.r9,  now.r10, now.r11,
                               now.r12, now.r13, now.r14, now.r15, now.rip};
    for (unsigned number = 0; number < COUNT_OF(values); number++)
        register_set(&oracle->registers, number, values[number]);
}

static void unwind_child(struct oracle *oracle)
{
    uint64_t sp = oracle->registers.values[REGISTER_SP] - (getenv("WITH_RED_ZONE") ? RED_ZONE : 0);
    struct stack_memory memory = {
        .near = {sp, {oracle->stack, process_read(oracle->child, sp, oracle->stack, STACK_COPY)}}};

    unwind(&oracle->unwinder, &oracle->code.map, &oracle->registers, &memory);
    if (!oracle->unwinder.frames.count) {
        own_code_deinit(&oracle->code);
        own_code_init(&oracle->code, oracle->child);
        unwind(&oracle->unwinder, &oracle->code.map, &oracle->registers, &memory);
    }
}

static void report(const struct oracle *oracle, const char *what)
{
    fprintf(stderr, "%s (stop %d, true depth %zu):", what, oracle->unwinder.stop,
            oracle->truth.count + 1);
    vector_each (frame, &oracle->unwinder.frames)
        fprintf(stderr, " %s+%#lx",
                base_name(oracle->code.modules.items[frame->range->owner].image->path),
                frame->link_address);
    fputc('\n', stderr);
}

static void compare(struct oracle *oracle)
{
    const struct unwinder *unwinder = &oracle->unwinder;
    size_t callers = unwinder->frames.count ? unwinder->frames.count - 1 : 0;
    bool is_rooted = unwinder->stop == STOP_THREAD_ENTRY || unwinder->stop == STOP_FIBER_ENTRY;
    bool is_wrong = callers > oracle->truth.count || (is_rooted && callers != oracle->truth.count);

    for (size_t i = 1; i <= callers && !is_wrong; i++) {
        const struct unwound_frame *frame = &unwinder->frames.items[i];
        is_wrong = frame->link_address + frame->range->bias !=
                   oracle->truth.items[oracle->truth.count - i].return_address;
    }
    oracle->steps++;
    oracle->inferred += is_rooted && unwinder->is_inferred;
    if (is_wrong && oracle->wrong++ < MOST_REPORTS)
        report(oracle, "wrong");
    if (!is_wrong && !is_rooted && oracle->truncated++ < MOST_REPORTS)
        report(oracle, "truncated");
}

/* What lies above the starting point is taken on trust. A run from the start covers that part. */
static void adopt_stack(struct oracle *oracle)
{
    unwind_child(oracle);
    for (size_t i = oracle->unwinder.frames.count; i-- > 1;) {
        const struct unwound_frame *frame = &oracle->unwinder.frames.items[i];
        vector_push(&oracle->truth,
                    {frame->link_address + frame->range->bias, frame->sp - sizeof(uint64_t)});
    }
}

static void follow_step(struct oracle *oracle, const struct registers *before, bool entered_handler)
{
    uint64_t pc = oracle->registers.values[REGISTER_PC];
    uint64_t sp = oracle->registers.values[REGISTER_SP];
    uint64_t top = 0;

    process_read(oracle->child, sp, &top, sizeof top);
    while (oracle->truth.count && sp > vector_last(&oracle->truth)->slot)
        oracle->truth.count--;
    if (entered_handler)
        vector_push(&oracle->truth, {before->values[REGISTER_PC], sp + sizeof top});
    bool was_call = sp == before->values[REGISTER_SP] - sizeof top &&
                    top - before->values[REGISTER_PC] - 1 < MAX_INSTRUCTION_SIZE &&
                    pc - before->values[REGISTER_PC] - 1 >= top - before->values[REGISTER_PC];
    if (entered_handler || was_call)
        vector_push(&oracle->truth, {top, sp});
}

static int step_to_end(struct oracle *oracle)
{
    int status = 0;

    for (long pending = 0;;) {
        struct registers before = oracle->registers;
        ptrace(PTRACE_SINGLESTEP, oracle->child, NULL, pending);
        if (waitpid(oracle->child, &status, 0) < 0 || !WIFSTOPPED(status))
            return status;
        read_registers(oracle);
        follow_step(oracle, &before, pending != 0);
        pending = WSTOPSIG(status) == SIGTRAP || WSTOPSIG(status) == SIGUSR2 ? 0 : WSTOPSIG(status);
        unwind_child(oracle);
        compare(oracle);
    }
}

int main(int count, char **arguments)
{
    static struct oracle oracle;
    bool from_start = count > 2 && strcmp(arguments[1], "--from-start") == 0;
    int status = 0;

    oracle.child = count > 1 ? fork() : -1;
    if (oracle.child == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execv(arguments[1 + from_start], arguments + 1 + from_start);
        _exit(127);
    }
    while (waitpid(oracle.child, &status, 0) > 0 && WIFSTOPPED(status) && !from_start &&
           WSTOPSIG(status) != SIGUSR2)
        ptrace(PTRACE_CONT, oracle.child, NULL, NULL);
    if (!WIFSTOPPED(status))
        return 2;
    read_registers(&oracle);
    if (!from_start)
        adopt_stack(&oracle);
    status = step_to_end(&oracle);
    printf("{\"steps\": %zu, \"inferred\": %zu, \"truncated\": %zu, \"wrong\": %zu}\n",
           oracle.steps, oracle.inferred, oracle.truncated, oracle.wrong);
    return status != 0;
}

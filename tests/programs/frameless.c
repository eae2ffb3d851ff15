/* Runs generated code that has no prologue and no return instruction, under a chain of frame
 * pointers that passes its caller by. */
#include "common.h"

#include <string.h>
#include <sys/mman.h>

/* 1: dec %rdi; jnz 1b; pop %rax; jmp *%rax */
static const unsigned char counts_down[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0x58, 0xff, 0xe0};

KEPT void skipped_caller(void (*code)(long count))
{
    code(500000000);
    STAY();
}

int main(void)
{
    void *code = mmap(NULL, sizeof counts_down, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (code == MAP_FAILED)
        return 1;
    memcpy(code, counts_down, sizeof counts_down);
    skipped_caller((void (*)(long))code);
    return 0;
}

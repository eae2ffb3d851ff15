/* Functions whose layout and unwind tables no compiler would leave alone. */
#define BEGIN(name) .globl name; .type name, @function; name:
#define END(name) .size name, . - name

        .text

BEGIN(bare_leaf)
1:      dec %rdi
        jnz 1b
        ret
END(bare_leaf)

BEGIN(pushing_leaf)
        push %rbp
        push %rbx
        sub $40, %rsp
        mov %rdi, %rbp
1:      push %rbp
        pop %rbx
        dec %rbp
        jnz 1b
        add $40, %rsp
        pop %rbx
        pop %rbp
        ret
END(pushing_leaf)

BEGIN(bare_caller)
        push %rbp
        sub $32, %rsp
        mov %rdi, %rbp
        call *%rbp
        add $32, %rsp
        pop %rbp
        ret
END(bare_caller)

/* As in V8's built-in code, these three have no symbols of their own, and return from a stack pointer
 * that the code alone does not show, or call with a misaligned one. */
BEGIN(nameless_callers)
        jmp 1f
END(nameless_callers)
1:      push %rbp
        push %rbp
        call 2f
        pop %rbp
        pop %rbp
        ret
2:      push %rbp
        mov %rsp, %rbp
        call 3f
        leave
        pop %rcx
        xor %edx, %edx
        add %rdx, %rsp
        push %rcx
        ret
3:      push %rbp
        mov %rsp, %rbp
        push %rbx
        lea 16(%rbp), %rbx
        and $-16, %rsp
        call *%rdi
        mov 8(%rbp), %rcx
        mov %rbx, %rsp
        mov -8(%rbp), %rbx
        mov (%rbp), %rbp
        push %rcx
        ret

/* Its table takes a pointer to a function for its return address. */
BEGIN(lies_about_frame)
        .cfi_startproc
        lea innocent_neighbour+1(%rip), %rax
        push %rax
1:      dec %rdi
        jnz 1b
        pop %rax
        ret
        .cfi_endproc
END(lies_about_frame)

BEGIN(ends_in_call)
        .cfi_startproc
        push %rax
        .cfi_adjust_cfa_offset 8
        call *%rdi
        .cfi_endproc
END(ends_in_call)

BEGIN(innocent_neighbour)
        .cfi_startproc
        .cfi_def_cfa_offset 4096
        nop
        ret
        .cfi_endproc
END(innocent_neighbour)

BEGIN(traps_at_once)
        .cfi_startproc
        ud2
        .cfi_endproc
END(traps_at_once)

        .section .note.GNU-stack, "", @progbits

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

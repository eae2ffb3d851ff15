/* Functions whose layout and unwind tables no compiler would leave alone. */
#define BEGIN(name) .globl name; .type name, %function; name:
#define END(name) .size name, . - name

        .text

BEGIN(bare_leaf)
1:      subs x0, x0, 1
        b.ne 1b
        ret
END(bare_leaf)

/* It uses the frame pointer and the link register as scratch. */
BEGIN(pushing_leaf)
        stp x29, x30, [sp, -32]!
        sub sp, sp, 48
        mov x29, x0
1:      mov x30, x29
        subs x29, x29, 1
        b.ne 1b
        add sp, sp, 48
        ldp x29, x30, [sp], 32
        ret
END(pushing_leaf)

BEGIN(bare_caller)
        str x30, [sp, -48]!
        blr x0
        ldr x30, [sp], 48
        ret
END(bare_caller)

/* Its table takes a pointer to a function for its return address. */
BEGIN(lies_about_frame)
        .cfi_startproc
        mov x9, x30
        adr x30, innocent_neighbour + 4
1:      subs x0, x0, 1
        b.ne 1b
        ret x9
        .cfi_endproc
END(lies_about_frame)

BEGIN(ends_in_call)
        .cfi_startproc
        stp x29, x30, [sp, -16]!
        .cfi_def_cfa_offset 16
        .cfi_offset x29, -16
        .cfi_offset x30, -8
        blr x0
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
        udf 0
        .cfi_endproc
END(traps_at_once)

        .section .note.GNU-stack, "", %progbits

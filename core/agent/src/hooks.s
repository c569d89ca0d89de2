# What `retake cc` links into every program and library: the callbacks that coverage instrumentation calls.
#
# Each one only returns, so the program runs normally on its own. retake writes the real code over them in its
# private copies of the process. The order and the size of the slots are fixed: see `protocol::HookSlot`.
#
# They are protected: a module calls its own directly, and a library that was linked without them finds the program's.

        .macro  callback name
        .globl  \name
        .protected \name
        .type   \name, @function
\name:
        .endm

        .macro  slot
        ret
        .balign 128, 0xcc
        .endm

        .section .retake_hooks, "ax", @progbits
        .balign 128
        .cfi_startproc
        callback __sanitizer_cov_trace_pc
        slot
        .irp    size, 1, 2, 4, 8
        callback __sanitizer_cov_trace_cmp\size
        callback __sanitizer_cov_trace_const_cmp\size
        slot
        .endr
        callback __sanitizer_cov_trace_cmpf
        slot
        callback __sanitizer_cov_trace_cmpd
        slot
        callback __sanitizer_cov_trace_switch
        slot
        .cfi_endproc

        .text
# clang's -finstrument-functions calls these. glibc has them too, but behind the cost of the PLT.
        .weak   __cyg_profile_func_enter, __cyg_profile_func_exit
        .protected __cyg_profile_func_enter, __cyg_profile_func_exit
__cyg_profile_func_enter:
__cyg_profile_func_exit:
        ret
        .fill   47, 1, 0xcc

# An index outside its array comes here, in place of UBSan's handler.
        .weak   __retake_out_of_bounds
        .type   __retake_out_of_bounds, @function
__retake_out_of_bounds:
        ret
        .fill   15, 1, 0xcc
        .size   __retake_out_of_bounds, 16

# A leak would otherwise change the exit status of configure checks and of tests that passed before.
        .weak   __retake_leak_options
        .type   __retake_leak_options, @function
__retake_leak_options:
        lea     .Lleak_options(%rip), %rax
        ret

        .section .rodata
.Lleak_options:
        .asciz  "detect_leaks=0"

        .section .note.GNU-stack, "", @progbits

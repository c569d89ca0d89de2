/* Stands in for a kernel that lacks what rewinding needs. */
#include "../planted.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

void target(int value)
{
    if (value == 1357911)
        BUG();
}

int main(void)
{
    /* No process may write-protect a terabyte, as a worker must do with ASan's shadow. */
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 10, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1]) + 4),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 256, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 12),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){6, steps}))
        return 1;
    target(1);
    return 0;
}

/* deny CALL PROGRAM...: runs the program with one system call refused, as a container's filter may do. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "check.h"

int main(int argc, char **argv) {
    int call = !strcmp(argv[1], "membarrier")          ? SYS_membarrier
               : !strcmp(argv[1], "process_vm_readv")  ? SYS_process_vm_readv
               : !strcmp(argv[1], "process_vm_writev") ? SYS_process_vm_writev
                                                       : -1;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    CHECK(call >= 0 && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}));
    CHECK(!execvp(argv[2], argv + 2));
}

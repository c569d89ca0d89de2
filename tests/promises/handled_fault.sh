# A fault that the program's own handler repairs is no crash.
cat > t.c <<'C'
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
static char *page;
static void open_up(int sig) { mprotect(page, 4096, PROT_READ | PROT_WRITE); }
int put(int value) {
    if (value & 1) mprotect(page, 4096, PROT_READ); /* a write barrier, as in a collector */
    page[0] = value;
    return page[0];
}
int main(void) {
    page = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, open_up);
    put(6);
    printf("ok %d\n", put(7));
}
C
retake cc -O0 t.c -o t && ./t || exit 99
retake fuzz -f put --runs 200 --seed 1 -- ./t; [ $? = 0 ]

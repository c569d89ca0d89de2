# --html, --sarif and --lcov write through a FIFO or a symbolic link.
cat > t.c <<'C'
#include <stddef.h>
int parse(const char *p, size_t n) { if (n && p[0] == 35) return p[n]; return 0; }
int main(void) { return parse("abc", 3); }
C
retake cc t.c -o t || exit 99
retake fuzz -f parse --seed 1 --runs 20000 --stop-on-finding -- ./t 2>/dev/null; [ $? = 1 ] || exit 99
mkfifo pipe1 pipe2; exec 7<>pipe1 8<>pipe2; : > real.sarif; ln -s real.sarif link.sarif
retake dedup retake-out --html pipe1 --sarif link.sarif >/dev/null; retake cov retake-out --lcov pipe2 >/dev/null
stat -c '%n: %F' pipe1 pipe2 link.sarif; [ -p pipe1 ] && [ -p pipe2 ] && [ -L link.sarif ]

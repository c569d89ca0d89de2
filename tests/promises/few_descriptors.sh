# With ulimit -n 512, fuzzing works or names the limit.
cat > t.c <<'C'
#include <stddef.h>
int parse(const char *p, size_t n) { if (n && p[0] == 35) return p[n]; return 0; }
int main(void) { return parse("abc", 3); }
C
retake cc t.c -o t || exit 99
ulimit -n 512; retake fuzz -f parse --seed 1 --runs 20000 --stop-on-finding -- ./t 2>err; s=$?; cat err
[ $s = 1 ] || grep -qiE 'ulimit|open files|descriptor' err

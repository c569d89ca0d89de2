# A log of ASan's finding is not clean on a build that lacks ASan.
cat > t.c <<'C'
#include <stddef.h>
int parse(const char *p, size_t n) { if (n && p[0] == '#') return p[n]; return 0; }
int main(void) { return parse("abc", 3); }
C
retake cc t.c -o t && retake fuzz -f parse --seed 1 --runs 20000 --stop-on-finding -- ./t 2>/dev/null; [ $? = 1 ] || exit 99
cc -g t.c -o t   # what a plain `make` does
retake replay retake-out; a=$?
retake fuzz -f parse --seed 1 --runs 2000 -- ./t; echo "replay: $a, fuzz: $?"
[ $a != 0 ]

# A function reads p[0] when its length is 0.
cat > t.c <<'C'
#include <stddef.h>
int parse(const char *p, size_t n) { return p[0] == '#' && n > 2; }
int main(void) { return parse("abc", 3); }
C
retake cc t.c -o t || exit 99
retake fuzz -f parse --seed 1 --runs 100000 -- ./t; [ $? = 1 ]

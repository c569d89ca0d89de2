# What the real run has buffered when a call is kept must reach its file once.
cat > t.c <<'C'
#include <stdio.h>
int target(const char *p, unsigned long n) { return n && p[0] == 35; }
int main(void) { printf("once"); return target("abc", 3); }
C
retake cc t.c -o t || exit 99
retake fuzz -f target --runs 100 -- sh -c './t > written'
[ "$(cat written)" = once ]

# One memcpy can overrun its source or its destination. Those are two findings.
cat > t.c <<'C'
#include <stdlib.h>
#include <string.h>
int parse(const char *p, size_t n) {
  char *out = malloc(400); size_t k = n;
  if (n && p[0] != 'a') k++;   /* bug 1: off by one */
  memcpy(out, p, k);           /* bug 2: no bound on n */
  free(out); return 0; }
int main(void) { return parse("abc", 3); }
C
retake cc t.c -o t || exit 99
retake fuzz -f parse --seed 1 --runs 60000 -- ./t 2>&1 | grep -E 'Finding|Finished' | tee out
sed -i 's/k++;/;/' t.c; retake cc t.c -o t; echo "with bug 1 fixed:"; retake fuzz -f parse -o o2 --seed 1 --runs 60000 --stop-on-finding -- ./t 2>&1 | grep -E 'Finding|Finished'
grep -q '(write)' out

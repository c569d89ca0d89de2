# The function now appends to a file first. The log is not clean.
cat > t.c <<'C'
#include <stdio.h>
int parse(const char *p, size_t n) {
#ifdef AUDIT
  FILE *f = fopen("audit.log", "a"); if (!f) return -1; fputs("parse\n", f); fclose(f);
#endif
  if (n && p[0] == '#') return p[n]; return 0; }
int main(void) { return parse("abc", 3); }
C
retake cc t.c -o t && retake fuzz -f parse --seed 1 --runs 20000 --stop-on-finding -- ./t 2>/dev/null; [ $? = 1 ] || exit 99
retake cc -DAUDIT t.c -o t; touch audit.log
retake replay --json retake-out; a=$?
retake fuzz -f parse --seed 1 --runs 5000 -- ./t; echo "replay $a, fuzz $?"
[ $a != 0 ]

# A function appends to a log file and then overflows. That is a finding.
cat > t.c <<'C'
#include <stdio.h>
int parse(const char *p, size_t n) {
  FILE *f = fopen("debug.log", "a"); if (f) { fputs("parse\n", f); fclose(f); }
  if (n && p[0] == '#') return p[n]; return 0; }
int main(void) { return parse("abc", 3); }
C
retake cc t.c -o t || exit 99
retake fuzz -f parse --seed 1 --runs 20000 -- ./t; s=$?; retake replay retake-out; echo "fuzz $s, replay $?"; [ $s != 0 ]

# A function that first writes a file is fuzzed beyond that.
cat > t.c <<'C'
#include <stdio.h>
int save(const char *p, size_t n) {
  FILE *f = fopen("out.dat", "w"); if (!f) return -1;
  int r = n && p[0] == '#' ? p[n] : 0;   /* the bug */
  fwrite(p, 1, n, f); fclose(f); return r; }
int main(void) { return save("abc", 3); }
C
retake cc t.c -o t || exit 99
retake fuzz -f save --seed 1 --runs 30000 -- ./t 2>err; s=$?; cat err; echo "exit $s"
[ $s = 1 ]

# The program's own run writes a file and goes on. cov counts the lines after that.
cat > t.c <<'C'
#include <stdio.h>
int twice(int x) { return x > 5 ? x / 2 : x * 2; }
int main(void) {
  FILE *f = fopen("result.dat", "w");
  if (!f) return 1;
  twice(1);
  fputs("done\n", f);
  return fclose(f);
}
C
retake cc -O0 t.c -o t && retake fuzz -f twice --seed 1 --runs 200 -- ./t && retake cov retake-out || exit 99
grep -q '^DA:7,[1-9]' retake-out/coverage.info

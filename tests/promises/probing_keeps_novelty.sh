# A path that an experiment takes first still gets a log in the corpus.
cat > t.c <<'C'
#include <stddef.h>
volatile int sink;
void sum(const char *buf, size_t n) {
  if (n == 0)
    sink = -1;
  for (size_t i = 0; i < n; i++) sink += buf[i];
}
int main(void) { sum("abc", 3); }
C
retake cc -O0 t.c -o t && retake fuzz -f sum --seed 1 --runs 3000 -- ./t && retake cov retake-out || exit 99
grep -q '^DA:5,[1-9]' retake-out/coverage.info

# The logs of a corpus share one copy of standard input.
cat > t.c <<'C'
#include <stdio.h>
int parse(const char *p, size_t n) { int s = 0;
  for (size_t i = 0; i < n; i++) switch (p[i]) { case 'a': s++; break; case '{': s += 2; break; case '}': s *= 3; break; case '[': s ^= 5; break; }
  return s; }
int main(void) { while (getchar() != EOF); parse("abc", 3); }
C
retake cc t.c -o t || exit 99; head -c 1000000 /dev/zero > in
retake fuzz -f parse --seed 1 --runs 1000 -- ./t < in 2>/dev/null; mb=$(du -sm retake-out | cut -f1); echo "1 MB of input: $mb MB of corpus"; [ $mb -le 10 ]

# A short --all run keeps the corpus that -f built from calls which --all leaves out.
cat > lib.c <<'C'
#include <stddef.h>
static int strict;
void set_strict(void) { strict = 1; }
int parse(const char *p, size_t n) { int s = 0; if (!strict) return 0;
  for (size_t i = 0; i < n; i++) switch (p[i]) { case 'a': s++; break; case '{': s += 2; break; case '}': s *= 3; break; case '[': s ^= 5; break;
    case ']': s -= 7; break; case ',': s /= 2; break; case ':': s |= 64; break; case '"': s = -s; break; }
  return s; }
C
echo 'int parse(const char *, unsigned long); void set_strict(void); int main(void) { for (int i = 0; i < 70; i++) parse("abc", 3); set_strict(); parse("abc", 3); }' > t.c
retake cc t.c lib.c -o t && retake fuzz -f parse --seed 1 --runs 100000 -- ./t 2>/dev/null; retake fuzz -f parse --seed 1 --runs 1000 -- ./t 2>/dev/null; before=$(ls retake-out/corpus | wc -l)
retake fuzz --all --seed 1 --runs 1000 -- ./t 2>/dev/null; after=$(ls retake-out/corpus | wc -l)
echo "corpus: $before, then $after"; [ $after -ge $((before / 2)) ]

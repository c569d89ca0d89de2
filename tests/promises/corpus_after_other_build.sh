# A run on a broken build, or one with no coverage, keeps the corpus.
cat > t.c <<'C'
#include <stddef.h>
int parse(const char *p, size_t n) {
#ifdef BROKEN
  return -1;
#endif
  int s = 0;
  for (size_t i = 0; i < n; i++) switch (p[i]) { case 'a': s++; break; case '{': s += 2; break; case '}': s *= 3; break; case '[': s ^= 5; break;
    case ']': s -= 7; break; case ',': s /= 2; break; case ':': s |= 64; break; case '"': s = -s; break; }
  return s; }
int main(void) { parse("abc", 3); }
C
retake cc t.c -o t && retake fuzz -f parse --seed 1 --runs 50000 -- ./t 2>/dev/null || exit 99
retake fuzz -f parse --seed 1 --runs 500 -- ./t 2>/dev/null; before=$(ls retake-out/corpus | wc -l); cp -r retake-out keep
cc -g -fsanitize=address t.c -o t; retake fuzz -f parse --seed 1 --runs 500 -- ./t 2>/dev/null; plain=$(ls retake-out/corpus | wc -l)
rm -r retake-out; cp -r keep retake-out
retake cc -DBROKEN t.c -o t; retake fuzz -f parse --seed 1 --runs 500 -- ./t; broken=$(ls retake-out/corpus | wc -l)
echo "corpus: $before logs; after a plain ASan build: $plain; after a broken build: $broken"
[ $broken -ge $((before / 2)) ] && [ $plain -ge $((before / 2)) ]

# The test's own run dies of an ASan error outside the fuzzed function, and the run says so.
cat > t.c <<'C'
#include <stdlib.h>
int add(int a, int b) { return a ^ b; }
int parse(const char *p, size_t n) { if (n && p[0] == '#') return p[n]; return 0; }
char *make(void) { return malloc(3); }
int main(void) { add(1, 2); char *s = make(); s[3] = 0; return parse(s, 3); }
C
retake cc t.c -o t 2>/dev/null || exit 99
retake fuzz --all --time 2s -- ./t 2>err; s=$?; cat err; echo "exit $s"
[ $s != 0 ] && grep -q 'with no edit at all' err

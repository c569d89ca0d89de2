# When the time is up before the program has started, debug info is not blamed.
cat > t.c <<'C'
#include <stddef.h>
int parse(const char *p, size_t n) { if (n && p[0] == 35) return p[n]; return 0; }
int main(void) { return parse("abc", 3); }
C
retake cc t.c -o t || exit 99
retake fuzz -f parse --seed 1 --runs 20000 --stop-on-finding -- ./t 2>/dev/null; [ $? = 1 ] || exit 99
for i in $(seq 40); do cp -r retake-out/findings/$(ls retake-out/findings | grep -v x | head -1) retake-out/findings/x$i; done
retake fuzz -f parse --time 100ms --json -- ./t 2>err; echo "exit $?"; cat err; ! grep -q 'no debug info' err

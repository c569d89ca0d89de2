# make check stops at a failing test before it reaches the bug, and the run says so.
cat > lib.c <<'C'
#include <stddef.h>
int add(int a, int b) { return a ^ b; }
int parse(const char *p, size_t n) { if (n && p[0] == '#') return p[n]; return 0; }
C
echo 'int add(int, int); int main(void) { return add(1, 1) != 2; }' > test1.c
echo 'int parse(const char *, unsigned long); int main(void) { return parse("abc", 3); }' > test2.c
printf 'check:\n\t./test1\n\t./test2\n' > Makefile
retake cc test1.c lib.c -o test1 && retake cc test2.c lib.c -o test2 || exit 99
retake fuzz --all --public --time 2s -- make check 2>err; s=$?; cat err; echo "exit $s"
[ $s != 0 ] && grep -q 'with no edit at all' err

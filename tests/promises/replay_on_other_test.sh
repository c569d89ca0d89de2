# A log is not clean on a --program that is another test.
cat > lib.c <<'C'
#include <stddef.h>
static int comments; void allow_comments(void) { comments = 1; }
int parse(const char *p, size_t n) { if (comments && n && p[0] == '#') return p[n]; return 0; }
C
H='int parse(const char *, unsigned long); void allow_comments(void);'
echo "$H"' int main(void) { return parse("abc", 3); }' > test1.c; echo "$H"' int main(void) { allow_comments(); return parse("abc", 3); }' > test2.c
retake cc test1.c lib.c -o test1 && retake cc test2.c lib.c -o test2 || exit 99
retake fuzz -f parse --seed 1 --runs 20000 --stop-on-finding -- sh -c './test1; ./test2' 2>/dev/null; [ $? = 1 ] || exit 99
retake replay --program ./test1 retake-out; [ $? != 0 ]

# A test gains a call before the logged one. The log is not clean.
cat > lib.c <<'C'
#include <stddef.h>
#include <string.h>
int parse(const char *p, size_t n, const char *dialect) {
  if (strcmp(dialect, "extended-csv-with-comments")) return 0;
  if (n && p[0] == '#') return p[n];
  return 0;
}
C
cat > t.c <<'C'
#include <stddef.h>
int parse(const char *, size_t, const char *);
int main(void) {
  //NEW parse("x", 1, "plain");
  return parse("abc", 3, "extended-csv-with-comments");
}
C
retake cc t.c lib.c -o t && retake fuzz -f parse --seed 1 --runs 50000 --stop-on-finding -- ./t 2>/dev/null; [ $? = 1 ] || exit 99
sed -i 's,//NEW,,' t.c; retake cc t.c lib.c -o t
retake replay retake-out; [ $? != 0 ]

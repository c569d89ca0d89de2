# A secret that a Makefile puts on a test's command line stays out of logs.
cat > t.c <<'C'
#include <stddef.h>
int parse(const char *p, size_t n) { if (n && p[0] == '#') return p[n]; return 0; }
int main(void) { return parse("abc", 3); }
C
printf 'check:\n\t@./t --password=$(DB_PASSWORD)\n' > Makefile; retake cc t.c -o t || exit 99
DB_PASSWORD=hunter2SECRET retake fuzz --all --seed 1 --runs 20000 --stop-on-finding -- make check 2>/dev/null; [ $? = 1 ] || exit 99
! grep -r hunter2SECRET retake-out

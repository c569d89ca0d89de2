# Findings that are replayed in a second checkout run that checkout's program.
mkdir a; cd a
cat > t.c <<'C'
#include <stddef.h>
int parse(const char *p, size_t n) { if (n && p[0] == '#') return p[n]; return 0; }
int main(void) { return parse("abc", 3); }
C
retake cc t.c -o t && retake fuzz -f parse --seed 1 --runs 20000 --stop-on-finding -- ./t 2>/dev/null; [ $? = 1 ] || exit 99
for c in ../b .worktrees/b; do mkdir -p $c; cp -r t.c retake-out $c; (cd $c; retake cc t.c -o t); done
sed -i 's/p\[n\]/p[n-1]/' t.c; retake cc t.c -o t   # fixed in checkout a alone
echo "-- beside:"; (cd ../b; retake replay retake-out); x=$?
echo "-- nested (git worktree):"; (cd .worktrees/b; retake replay retake-out); y=$?
echo "exit $x and $y"; [ $x != 0 ] && [ $y != 0 ]

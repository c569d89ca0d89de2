# An earlier finding still counts after its caller is renamed, or its project moves.
mkdir a; cd a
cat > t.c <<'C'
#include <string.h>
int parse(const char *p, size_t n) { if (n > 8 && !memcmp(p, "MAGIC123", 8)) return p[n]; return 0; }
int test_one(void) { return parse("abc", 3); }
int main(void) { return test_one(); }
C
retake cc t.c -o t && retake fuzz -f parse --seed 1 --runs 200000 --stop-on-finding -- ./t 2>/dev/null; [ $? = 1 ] || exit 99
again() { rm -rf retake-out/corpus;  # the manual says to commit only the findings
  retake fuzz -f parse --seed 1 --runs 10 -- ./t 2>err; s=$?; echo "$1: exit $s, $(grep Finished err)"; [ $s != 0 ] || grep -q findings/ err; }
again unchanged || exit 99
cd ..; mv a b; cd b; again moved; x=$?; cd ..; mv b a; cd a
sed -i s/test_one/test_parse/ t.c; retake cc t.c -o t; again renamed; [ $? = 0 ] && [ $x = 0 ]

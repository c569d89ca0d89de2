# Of 100 public functions with 6 calls each, a late one has a shallow bug.
for i in $(seq 100); do echo "int f$i(const char *p, unsigned long n) { return n && p[0] == 35 ? p[$([ $i = 95 ] && echo n || echo n-1)] : 0; }"; done > lib.c
{ for i in $(seq 100); do echo "int f$i(const char *, unsigned long);"; done; echo 'int main(void) {'
  for i in $(seq 100); do echo "for (int k = 1; k <= 6; k++) f$i(\"abcdef\", k);"; done; echo '}'; } > t.c
retake cc lib.c t.c -o t || exit 99
retake fuzz --all --public --seed 1 --runs 100000 --json -- ./t 2>err >out; s=$?
grep -E 'warning|Finished|Finding' err; echo "exit $s; $(grep -o '"name"' out | wc -l) of 100 functions listed"
[ $s = 1 ]

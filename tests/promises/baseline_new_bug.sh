# One bug is fixed and another is added far away in the same function. --baseline calls it new.
gen() { { echo '#include <stdlib.h>'; echo '#include <string.h>'; echo 'int table[4];'; echo 'int handle(int op) {'
  echo "  if (op == 1) { char *name = malloc(4); name[$1] = 1; free(name); }"; for i in $(seq 200); do echo "  if (op == 100 + $i) return $i;"; done
  echo "  if (op == 2) { volatile int i = $2; table[i] = 7; }"; echo '  return 0; }'; echo 'int main(int c, char **v) { return handle(atoi(v[1])); }'; } > t.c; cc -g -fsanitize=address t.c -o t; }
mkdir old new
gen 4 0; ./t 1 2> old/r.txt; retake dedup --json old > base.json
gen 3 4; ./t 2 2> new/r.txt
grep -h SUMMARY old/r.txt new/r.txt
retake dedup --baseline base.json new; [ $? = 1 ]

# Six findings on adjacent lines all survive a new line above them.
{ echo '#include <string.h>'; echo 'int parse(const char *p, size_t n) {'
  for k in A B C D E F; do echo "  if (n && p[0] == '$k') return p[n];"; done; echo '  return 0; }'; echo 'int main(void) { return parse("abc", 3); }'; } > t.c
retake cc t.c -o t && retake fuzz -f parse --seed 1 --runs 30000 -- ./t 2>/dev/null
list() { grep -ho '"data": ".' retake-out/findings/*/log.json | cut -c10 | sort | tr -d '\n'; }
before=$(list); [ "$before" = ABCDEF ] || exit 99
sed -i '1i // a comment' t.c; retake cc t.c -o t
retake fuzz -f parse --seed 1 --runs 1 -- ./t 2>&1 | grep Finished
after=$(list); echo "findings before: $before, after: $after"; [ "$before" = "$after" ]

# AFL++ renames crashes/ to crashes.DATE on each resume. Those crashes count too.
mkdir -p out/default/{crashes,hangs,crashes.2026-12-01-03:00:00}; touch out/default/fuzzer_stats
printf A > out/default/crashes/id:000000; printf B > out/default/crashes.2026-12-01-03:00:00/id:000000
cat > t.c <<'C'
#include <stdio.h>
#include <stdlib.h>
static void first(void) { char *volatile p = malloc(1); p[1] = 0; }
static void second(void) { char *volatile p = malloc(1); free(p); free(p); }
int main(void) { int c = getchar(); if (c == 'A') first(); if (c == 'B') second(); return 0; }
C
retake cc t.c -o t || exit 99
retake dedup --json out -- ./t | python3 -c 'import json, sys; sys.exit(len(json.load(sys.stdin)["buckets"]) != 2)'

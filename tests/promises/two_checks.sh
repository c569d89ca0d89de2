# Two failed checks that abort through the same helpers are two bugs.
cat > t.c <<'C'
#include <stdio.h>
#include <stdlib.h>
static void die(const char *why) { fputs(why, stderr); abort(); }
static void check_failed(const char *why) { die(why); }
#define CHECK(x) ((x) ? (void)0 : check_failed(#x "\n"))
static void open_box(int c) { CHECK(c != 'a'); }
static void close_box(int c) { CHECK(c != 'b'); }
int main(void) { int c = getchar(); open_box(c); close_box(c); return 0; }
C
mkdir in; printf a > in/a; printf b > in/b; retake cc -O0 t.c -o t || exit 99
retake dedup --json in -- ./t | python3 -c 'import json, sys; sys.exit(len(json.load(sys.stdin)["buckets"]) != 2)'

# Without its runner's variable the test crashes elsewhere. That crash does not replace the real one.
cat > t.c <<'C'
#include <stdlib.h>
#include <string.h>
int store(const char *text) { char copy[8]; if (*getenv("MODE") == '1') strcpy(copy, text); return copy[0]; }
int main(void) { store("abc"); }
C
retake cc t.c -o t || exit 99
retake fuzz -f store --seed 1 --runs 5000 --json -- sh -c 'MODE=1 ./t; true' | grep -q stack-buffer-overflow

# Code that writes to its own pipe reads the same bytes back.
cat > t.c <<'C'
#include <assert.h>
#include <unistd.h>
static int wake[2];
int post(int urgent) { char c; if (urgent == 7) { assert(write(wake[1], "x", 1) == 1); assert(read(wake[0], &c, 1) == 1); } return 0; }
int main(int argc, char **argv) { return pipe(wake) || post(argc > 1 ? 7 : 0); }
C
retake cc t.c -o t && ./t real || exit 99
retake fuzz -f post --seed 1 --runs 3000 -- ./t; [ $? = 0 ]

/* Leaves every kind of trace, and aborts if it finds one from an earlier call. */
#include "../planted.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

static int calls;
static __thread int thread_calls;
static char *earlier;
static FILE *inherited;

int target(const unsigned char *data, size_t size)
{
    char text[8] = "";
    assert(calls++ == 0 && thread_calls++ == 0 && earlier[0]++ == 'a');
    assert(fgetc(inherited) == 'f');
    assert(signal(SIGPIPE, SIG_IGN) == SIG_DFL);

    int descriptor = open("input.txt", O_RDONLY);
    assert(descriptor < 10 && read(descriptor, text, 4) == 4 && !strcmp(text, "file"));

    size_t bytes = (size_t)(1 + (size ? data[0] % 3 : 0)) << 20;
    char *large = calloc(bytes, 1);
    assert(large[bytes - 1]++ == 0);
    for (size_t i = 0; i < size && i < 64; i++) {
        if (data[i] == 'x') free(malloc(100 * i));
        else if (data[i] > 0xf0) printf("%zu\n", i);
        else if (data[i] == '/' && i == 3) close(dup(1));
        else if (data[i] < '0') sink++;
    }
    if (size > 2 && data[1] == 'Z' && data[2] == 'Y')
        BUG();
    assert(close(0) == 0);
    assert(size != 3 || close(0) == -1);
    assert(size != 4 || open("input.txt", O_RDONLY) == 0);
    return 0;
}

int main(void)
{
    earlier = strdup("a");
    inherited = fopen("input.txt", "r");
    return target((const unsigned char *)"some data", 9);
}

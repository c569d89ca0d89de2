/* Makes one small call with as many megabytes of live heap as its argument says. */
#include <stdlib.h>
#include <string.h>

static char *volatile last;

int count_digits(const char *text, size_t size)
{
    char *copy = memcpy(malloc(size), text, size);
    int digits = 0;
    while (size--)
        digits += copy[size] >= '0' && copy[size] <= '9';
    free(copy);
    return digits;
}

int main(int count, char **arguments)
{
    for (long blocks = 256 * atol(arguments[count - 1]); blocks > 0; blocks--)
        last = memset(malloc(4000), 1, 4000);
    return count_digits("route 66", 8) != 2;
}

/* Fuzzing goes on after a crash, and each bug is one finding. */
#include "../planted.h"

int target(const char *text)
{
    if (text[0] == 'a')
        BUG();
    if (text[0] == 'b')
        assert(text[1] != 'c');
    if (text[0] == 'd')
        exit(3);
    if (text[0] == 'e')
        return malloc((size_t)1 << 50) != NULL;
    return 0;
}

int main(void) { return target("x"); }

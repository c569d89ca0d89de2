/* The bug needs a mode and a variable, neither of which a log edits. */
#include "../planted.h"

#ifndef MODE
#define MODE 1
#endif

int target(const char *text, size_t length, int mode)
{
    if (mode != 1 || !getenv("FEATURE") || length == 0 || text[0] != '#')
        return 0;
#ifdef FIXED
    length--;
#endif
    return text[length];
}

int main(void) { return target("abc", 3, MODE); }

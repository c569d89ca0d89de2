#include "../planted.h"

void target(const char *text, size_t length, int level, int unused)
{
    sink = unused;
    if (level > 1000 && memchr(text, '!', length))
        BUG();
}

int main(void)
{
    target("a rather long line of text", 26, 3, 9);
    return 0;
}

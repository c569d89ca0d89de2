/* Two pointers into one object move together. */
#include "../planted.h"

int target(const char *begin, const char *end)
{
    for (const char *at = begin; at < end; at++)
        if (*at == '%')
            sink = at[1];
    return 0;
}

int main(void) { const char *text = "plain text"; return target(text, text + 5); }

/* A format string is left to match its arguments. */
#include "../planted.h"

int target(int level, const char *format, ...)
{
    char line[64];
    va_list rest;
    va_start(rest, format);
    sink = level + vsnprintf(line, sizeof line, format, rest);
    va_end(rest);
    return 0;
}

int main(void) { return target(1, "%s is %d", "answer", 42); }

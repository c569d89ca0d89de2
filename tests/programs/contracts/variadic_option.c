/* The option tells the type of the argument after it. */
#include "../planted.h"

enum option { LEVEL, NAME };

void target(int times, enum option option, ...)
{
    va_list rest;
    va_start(rest, option);
    sink = times ^ (option == NAME ? (long)strlen(va_arg(rest, char *)) : va_arg(rest, int));
    va_end(rest);
}

int main(void) { return target(1, LEVEL, 3), 0; }

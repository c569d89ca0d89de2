#include "../planted.h"

struct settings { int level; };

static void long_text(void) { BUG(); }
static void other_level(void) { BUG(); }

struct settings *make(void) { return calloc(1, sizeof(struct settings)); }

void target(const char *text, size_t length, struct settings *settings)
{
    if (length > 16)
        long_text();
    if (settings->level != 0)
        other_level();
}

#ifndef LIBRARY
int main(void)
{
    target("ab", 2, &(struct settings){0});
    return 0;
}
#endif

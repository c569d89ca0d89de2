/* Nothing tells that these are a string and a struct, so they are no outputs. */
#include "../planted.h"

struct table { unsigned used; char cells[12]; };

void target(const char *text, size_t length, int flags, void *t, void *where)
{
    struct table *table = where;
    sink += strlen(t) + table->cells[table->used] + (length ? *text : flags);
}

int main(void)
{
    struct table table = {3, "abc"};
    target("some", 4, 0, "label", &table);
    return 0;
}

/* An array of structs grows, and its new elements are mutated too. */
#include "../planted.h"

struct item { int id; char kind; };

int target(const struct item *items, int count)
{
    if (count > 5) { sink++; if (items[5].id == 123456) BUG(); }
    return 0;
}

int main(void) { return target((struct item[]){{1, 'a'}, {2, 'b'}}, 2); }

/* One struct is split over both kinds of register, one is in memory, and the result is too. */
#include "../planted.h"

struct mixed { double weight; int id; short tail; };
struct large { long values[5]; char mark; };

struct large target(struct mixed mixed, struct large large, int last)
{
    if (mixed.id == 4242) { sink++; if (mixed.weight < 0) { sink++; if (large.values[3] == 987654321) { sink++;
        if (large.mark == 'Z') { sink++; if (last == 17) BUG(); } } } }
    return large;
}

int main(void)
{
    return target((struct mixed){1.0, 2, 3}, (struct large){{11, 12, 13, 14, 15}, 'a'}, 6).values[0] != 11;
}

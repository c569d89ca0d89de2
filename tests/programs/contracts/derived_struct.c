/* The tag in a struct's head says which larger struct it is part of. */
#include "../planted.h"

struct value { enum { NUMBER, LIST } type; int id; };
struct list { struct value head; size_t count; struct value **items; };

long target(struct value *value)
{
    return value->type == LIST ? (long)((struct list *)value)->count : value->id;
}

int main(void)
{
    static struct value number = {NUMBER, 1};
    struct list list = {{LIST, 2}, 0, NULL};
    sink = target(&number) + target(&list.head);
    return 0;
}

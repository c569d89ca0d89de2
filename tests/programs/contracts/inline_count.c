/* A count fits the array beside it. */
#include "../planted.h"

struct stack { int count; long items[6]; };

int target(const struct stack *stack)
{
    for (unsigned i = 0; i < (unsigned)stack->count; i++)
        sink += stack->items[i];
    return 0;
}

int main(void) { return target(&(struct stack){2, {1, 2}}); }

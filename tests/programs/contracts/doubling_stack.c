/* A stack that grows by doubling, which an empty block would not survive. */
#include "../planted.h"

struct stack { int *start, *end, *top; };

void target(struct stack *stack, int item)
{
    if (stack->top == stack->end) {
        size_t count = stack->end - stack->start;
        stack->start = realloc(stack->start, 2 * count * sizeof(int));
        stack->top = stack->start + count;
        stack->end = stack->start + 2 * count;
    }
    *stack->top++ = item;
}

int main(void)
{
    int *items = calloc(4, sizeof(int));
    struct stack stack = {items, items + 4, items + 1};
    target(&stack, 7);
    return 0;
}

/* Nodes deep in a ring are reached, and the ring stays a ring. */
#include "../planted.h"

struct node { int value; struct node *next; };

int target(const struct node *first)
{
    if (first->next->next->next->next != first)
        abort();
    if (first->next->next->next->value == 24680)
        BUG();
    return 0;
}

int main(void)
{
    struct node *nodes[4];
    for (int i = 0; i < 4; i++)
        nodes[i] = malloc(sizeof **nodes);
    for (int i = 0; i < 4; i++)
        *nodes[i] = (struct node){i, nodes[(i + 1) % 4]};
    return target(nodes[0]);
}

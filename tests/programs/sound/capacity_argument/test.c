/* A capacity that describes the caller's struct must not grow past it. */
#include <string.h>
struct stack { unsigned capacity, used; long slots[8]; };
void stack_init(struct stack *s, unsigned capacity) { s->capacity = capacity ? capacity : 8; s->used = 0; memset(s->slots, 0, s->capacity * sizeof(long)); }
int main(void) { struct stack s; stack_init(&s, 0); return 0; }

/* What is used never exceeds the capacity, nor a position what is used. */
#include "../planted.h"

struct builder { char *data; size_t len, cap, pos; };

int target(struct builder *builder, char next)
{
    assert(builder->pos <= builder->len && builder->len <= builder->cap);
    if (builder->len + 2 > builder->cap)
        builder->data = realloc(builder->data, builder->cap *= 2);
    builder->data[builder->len++] = next;
    memset(builder->data + builder->len, 0, builder->cap - builder->len);
    return 0;
}

int main(void) { return target(&(struct builder){strcpy(malloc(16), "abc"), 3, 16, 1}, 'd'); }

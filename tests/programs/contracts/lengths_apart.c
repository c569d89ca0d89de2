#include "../planted.h"

struct number { int used, alloc; int sign; uint64_t *digits; };
struct bytes { unsigned char *data; int flags; size_t size; int mode; };

void target(struct number *number, const struct bytes *bytes)
{
    assert(number->used <= number->alloc);
    for (int index = number->used; index < number->alloc; index++)
        number->digits[index] = 0;
    for (size_t index = 0; index < bytes->size; index++)
        sink += bytes->data[index];
}

int main(void)
{
    target(&(struct number){1, 8, 0, calloc(8, 8)}, &(struct bytes){calloc(6, 1), 1, 6, 2});
    return 0;
}

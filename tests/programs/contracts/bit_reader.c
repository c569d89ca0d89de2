/* The position counts bits, and `value` is one result, however many bits are asked for. */
#include "../planted.h"

struct bits { const uint8_t *data; size_t size, bitpos; };

void target(const struct bits *bits, unsigned nbits, uint32_t *value)
{
    *value = 0;
    if (nbits <= 32 && nbits <= bits->size * 8 - bits->bitpos)
        for (size_t bit = bits->bitpos; bit < bits->bitpos + nbits; bit++)
            *value = *value << 1 | (bits->data[bit / 8] >> bit % 8 & 1);
}

int main(void)
{
    uint32_t value;
    target(&(struct bits){(uint8_t[]){1, 2, 3, 4, 5, 6}, 6, 15}, 5, &value);
    return 0;
}

/* Each member of a union without pointers is a way to change it. */
#include "../planted.h"

union word { uint32_t whole; float real; struct { uint16_t low, high; } halves; };

int target(union word by_value, const union word *by_pointer)
{
    if (by_value.halves.high == 0xbeef) { sink++; if (by_pointer->whole == 0x5eed5eed) BUG(); }
    return 0;
}

int main(void) { return target((union word){7}, &(union word){9}); }

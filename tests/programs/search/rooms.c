/* Two rooms, of which the far one is behind an indirect call, and a function that leads to neither. */
#include "../planted.h"

static void far_room(const unsigned char *data)
{
    if (data[1] == 'p')
        if (data[2] == 'e')
            if (data[3] == 'n') {
                /* A line with no code. */
                sink = 42;
                if (data[4] == '!')
                    BUG();
            }
}

static void near_room(const unsigned char *data) { sink = data[1]; }

static void (*volatile rooms[])(const unsigned char *) = {near_room, far_room};

void target(const unsigned char *data, size_t size)
{
    if (size >= 5)
        rooms[data[0] == 'o'](data);
}

void elsewhere(int value) { sink = value; }

int main(void)
{
    elsewhere(1);
    target((const unsigned char *)"hello", 5);
    return 0;
}

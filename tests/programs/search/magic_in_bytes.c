/* A 64-bit number, a big-endian one and a switch, all inside a buffer. */
#include "../planted.h"

int target(const unsigned char *data, size_t size)
{
    uint64_t magic;
    uint32_t command;
    if (size < 16)
        return 0;
    memcpy(&magic, data, 8);
    memcpy(&command, data + 12, 4);
    if (magic != 0x1badb002deadbeefULL)
        return 0;
    sink++;
    if (((uint32_t)data[8] << 24 | data[9] << 16 | data[10] << 8 | data[11]) != 0x0a1b2c3d)
        return 0;
    switch (command) {
    case 0x11111111: return sink = 1;
    case 0x7654321: BUG(); break;
    case 0x33333333: return sink = 3;
    }
    return 0;
}

int main(void) { return target((const unsigned char *)"0123456789", 10); }

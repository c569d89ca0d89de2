#include "../planted.h"

struct packet {
    unsigned char kind;
    unsigned char payload[7];
    uint64_t seal;
};

static uint64_t seal_of(const struct packet *packet)
{
    uint64_t seal = packet->kind * 0x9e3779b97f4a7c15u;
    for (int index = 0; index < 7; index++)
        seal = (seal ^ packet->payload[index]) * 0x100000001b3u;
    return seal;
}

/* A table lookup in place of the comparison, from which a fuzzer could learn. */
static bool is_zero(uint64_t value)
{
    static const volatile bool zero[256] = {true};
    bool all = true;
    for (int shift = 0; shift < 64; shift += 8)
        all &= zero[value >> shift & 255];
    return all;
}

void target(struct packet *packet)
{
    if (is_zero(packet->seal ^ seal_of(packet)) && packet->kind == 200)
        BUG();
}

int main(void)
{
    struct packet packet = {1, "hello", 0};
    packet.seal = seal_of(&packet);
    target(&packet);
    return 0;
}

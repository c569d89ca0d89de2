/* A flexible member grows together with its length. */
#include "../planted.h"

struct packet { uint16_t kind; uint32_t length; unsigned char payload[]; };

int target(const struct packet *packet)
{
    if (packet->length > 40) { sink++; if (packet->payload[packet->length - 1] == 'Q') { sink++; if (packet->kind == 9) BUG(); } }
    return 0;
}

int main(void)
{
    struct packet *packet = malloc(sizeof *packet + 4);
    *packet = (struct packet){1, 4};
    memcpy(packet->payload, "abcd", 4);
    return target(packet);
}

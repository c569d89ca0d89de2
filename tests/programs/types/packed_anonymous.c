/* A packed struct goes in memory however small, and anonymous members have plain names. */
#include "../planted.h"

struct __attribute__((packed)) header { char mark; uint32_t code; };
struct nested { struct { int inner; union { short half; char byte; }; }; };

int target(struct header header, struct nested *nested)
{
    if (header.code == 0xdeadc0de) { sink++; if (nested->inner == 5000) { sink++; if (nested->half == 1234) BUG(); } }
    return 0;
}

int main(void) { return target((struct header){'h', 1}, &(struct nested){{2, {3}}}); }

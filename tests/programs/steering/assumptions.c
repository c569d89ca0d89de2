/* Each assertion is a contract that nothing in the types shows. */
#include "../planted.h"

struct request {
    int version;
    int slot;
    int mode;
    const unsigned char *body;
    int quota;
};

void target(const struct request *request, const char *label)
{
    assert(request->version == 3);
    assert(request->slot >= 0 && request->slot <= 7);
    assert(request->mode == 10 || request->mode == 20);
    assert(request->quota >= 2 && request->quota <= 64);
    assert(memcmp(request->body, "RQ", 2) == 0);
    for (int index = 0; index < request->quota; index++)
        sink += request->body[index];
    if (!label)
        BUG();
}

int main(void)
{
    struct request request = {3, 1, 10, (const unsigned char *)"RQ body", 7};
    target(&request, "label");
    return 0;
}

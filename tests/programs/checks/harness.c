/* A libFuzzer harness. With -DSEALED, its input has a sum that only its own mutator can keep right. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static volatile int sink, is_ready;

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    is_ready = *count > 0 && **arguments;
    return 0;
}

#ifdef SEALED
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

static uint32_t sum(const uint8_t *data, size_t size) {
    uint32_t total = 7;
    while (size--)
        total = total * 2654435761u + *data++;
    return total;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    size = LLVMFuzzerMutate(data + 4, size < 4 ? 0 : size - 4, room - 4);
    uint32_t seal = sum(data + 4, size) * 40503;
    memcpy(data, &seal, 4);
    return size + 4 + 0 * seed;
}
#endif

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!is_ready)
        abort();
#ifdef SEALED
    uint32_t seal;
    if (size < 4 || (memcpy(&seal, data, 4), (seal - sum(data + 4, size - 4) * 40503) * 2654435761u >> 1))
        return 0;
    if (size > 6)
        sink = data[size];
#else
    if (size > 0 && data[0] == '#') {
        sink = 1;
        return -1;
    }
    if (size >= 4 && !memcmp(data, "FUZZ", 4))
        sink = data[size - FIXED];
#endif
    return 0;
}

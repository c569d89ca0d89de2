/* Feeds standard input to a libFuzzer harness once, so that AFL++ forks for every input. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int main(void)
{
    static uint8_t input[1 << 16];
    ssize_t size = read(0, input, sizeof input);
    return size < 0 || LLVMFuzzerTestOneInput(memcpy(malloc(size), input, size), size);
}

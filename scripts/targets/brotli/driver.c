/* Unpacks what it has packed. */
#include <brotli/decode.h>
#include <brotli/encode.h>
#include <string.h>

#define PACKS_INPUTS

static const char *const inputs[] = {
    "The tide rises, the tide falls, and the table says when: high at four, low at ten, high at four.",
    "aaaaaaaaaaaaaaaaabababababababababab 0123456789 0123456789",
};

static size_t pack(const char *text, char packed[256])
{
    size_t size = 256;
    BrotliEncoderCompress(9, 10, BROTLI_MODE_TEXT, strlen(text), (const uint8_t *)text, &size, (uint8_t *)packed);
    return size;
}

int load(const char *data, size_t size)
{
    uint8_t text[4096];
    size_t room = sizeof text;
    return BrotliDecoderDecompress(size, (const uint8_t *)data, &room, text) == BROTLI_DECODER_RESULT_SUCCESS;
}

int main(void)
{
    char packed[256];
    for (size_t index = 0; index < sizeof inputs / sizeof *inputs; index++)
        if (!load(packed, pack(inputs[index], packed)))
            return 1;
    return 0;
}

#include "../planted.h"

char *codec_decode(const char *text);

int main(void)
{
    char *decoded = codec_decode("text");
    sink = decoded[0];
    free(decoded);
    return 0;
}

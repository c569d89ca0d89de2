/* A library with an error exit that no input of its user's reaches. */
#include "../planted.h"

int codec_healthy = 1;

char *codec_decode(const char *text)
{
    if (!text)
        return NULL;
    if (!codec_healthy)
        return NULL;
    return strdup(text);
}

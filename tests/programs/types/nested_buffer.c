/* A buffer behind two structs grows with its length field. */
#include "../planted.h"

struct text { char *bytes; size_t len; };
struct document { int version; struct text *title; };

int target(struct document *document)
{
    char copy[32];
    if (document->version == 2)
        memcpy(copy, document->title->bytes, document->title->len);
    __asm__ volatile("" : : "r"(copy) : "memory");
    return 0;
}

int main(void) { return target(&(struct document){1, &(struct text){strdup("title"), 5}}); }

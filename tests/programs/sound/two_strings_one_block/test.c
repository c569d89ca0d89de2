/* Two strings in one block keep their terminators. */
#include <stdlib.h>
#include <string.h>
struct note { char *title; char *body; };
size_t note_size(const struct note *n) { return strlen(n->title) + strlen(n->body); }
int main(void) {
    char *p = malloc(12); memcpy(p, "Hello\0abc", 10);
    struct note n = { p, p + 6 }; int r = note_size(&n) != 8; free(p); return r;
}

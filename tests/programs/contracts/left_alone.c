/* Function pointers, FILEs, descriptors, contexts and tagged pointers do not change. */
#include "../planted.h"

#include <unistd.h>

struct value { enum { NUMBER, TEXT } kind; union { long number; const char *text; }; };
struct context { int secret; };

int target(size_t (*measure)(const char *), FILE *stream, int fd, void *context, struct value *value, int free_number)
{
    assert(fd == 1 && fileno(stream) == 2 && ((struct context *)context)->secret == 7);
    return sink = free_number + (value->kind == TEXT ? measure(value->text) : 1), 0;
}

int main(void) { return target(strlen, stderr, 1, &(struct context){7}, &(struct value){NUMBER, {5}}, 0); }

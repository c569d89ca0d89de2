/* A member named `number` is not the length of the string beside it. */
#include <stdlib.h>
#include <string.h>
struct option { long number; char *parsed; };
char *copy_value(struct option *o) { return strdup(o->parsed); }
int main(void) { struct option o = { 0, "1" }; free(copy_value(&o)); return 0; }

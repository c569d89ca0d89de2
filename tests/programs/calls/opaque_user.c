/* Calls opaque_library.c, which it is linked with. */
#include "../planted.h"

struct table *table_new(void);
int target(struct table *table, int key);

int main(void) { return target(table_new(), 3); }

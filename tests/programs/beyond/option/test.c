/* A value that one call accepts breaks a later one. */
#include "table.h"
#include <assert.h>
int main(void) {
    table *t = table_new();
    assert(table_set_padding(t, 2) == 0);
    assert(table_row_width(t, "total") == 7);
    table_free(t);
    return 0;
}

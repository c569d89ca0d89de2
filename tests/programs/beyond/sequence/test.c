/* No argument reaches the bug: a call must come after another that the test makes last. */
#include "builder.h"
#include <assert.h>
int main(void) {
    builder *b = builder_new();
    assert(builder_add(b, 'h') == 0);
    assert(builder_add(b, 'i') == 0);
    builder_trim(b);
    assert(builder_length(b) == 2);
    builder_free(b);
}

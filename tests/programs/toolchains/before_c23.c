/* C23 has taken `bool`, and has given `()` another meaning. */
#include <stdlib.h>
typedef int bool;
struct hooks { int (*old)(); bool strict; };
int twice(int n) { return 2 * n; }
int target(const struct hooks *hooks, int code)
{
    if (code == 77) { volatile char *volatile block = malloc(4); block[4] = 1; }
    return hooks->old(1);
}

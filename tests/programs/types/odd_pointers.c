/* NULL, interior, dangling and wild pointers do not trouble the mutator. */
#include "../planted.h"

struct pair { int left, right; };

int target(const char *null, const char *interior, struct pair *freed, struct pair *wild, int *member)
{
    sink = (long)null + strlen(interior) + (long)freed + (long)wild;
    if (*member == 13579) { sink++; if (interior[0] == '!') BUG(); }
    return 0;
}

int main(void)
{
    struct pair pair = {1, 2}, *volatile freed = malloc(sizeof pair);
    free(freed);
    return target(NULL, &"some literal"[5], freed, (struct pair *)0x1234, &pair.right);
}

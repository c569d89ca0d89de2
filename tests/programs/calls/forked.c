/* Only the second child can crash, and the parent must see no child but its own. */
#include "../planted.h"

#include <sys/wait.h>
#include <unistd.h>

static int role;

void target(int value)
{
    if (role == 2 && value == 424242)
        BUG();
}

int main(void)
{
    int children = 0;
    target(0);
    for (role = 1; role <= 2; role++)
        if (fork() == 0)
            return target(1), 0;
    while (wait(NULL) > 0)
        children++;
    return fprintf(fopen("result", "a"), "%d children\n", children) < 0;
}

/* A server: it makes its call and then waits for ever. */
#include "../planted.h"

#include <unistd.h>

void target(int value) { sink = value; }

int main(void)
{
    target(1);
    for (;;)
        pause();
}

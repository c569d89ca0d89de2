/* Bitfields change without harm to their neighbours. */
#include "../planted.h"

struct flags { unsigned low : 3; int middle : 7; unsigned long wide : 40; bool on : 1; void (*guard)(void); };

int target(struct flags *flags)
{
    if (flags->guard != abort)
        abort();
    if (flags->low == 5) { sink++; if (flags->middle == -33) { sink++; if (flags->wide > 1UL << 38) { sink++; if (flags->on) BUG(); } } }
    return 0;
}

int main(void) { return target(&(struct flags){1, 2, 3, false, abort}); }

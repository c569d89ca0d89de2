/* Typedefs and qualifiers hide nothing, and a constant struct is copied out of read-only memory. */
#include "../planted.h"

typedef const volatile unsigned level_t;
typedef struct { level_t level; _Atomic int shared; } settings_t;
typedef const settings_t *settings_ref;

int target(settings_ref restrict settings)
{
    if (settings->level == 0xabcdef)
        BUG();
    return 0;
}

int main(void) { static const settings_t defaults = {1, 2}; return target(&defaults); }

/* So does a wide one. */
#include "../planted.h"

#include <wchar.h>

int target(const wchar_t *text)
{
    if (wcslen(text) > 12) { sink++; if (text[1] == 0x20ac) BUG(); }
    return 0;
}

int main(void) { return target(L"abc"); }

/* With a large `size`, one of ASan's own checks fails. */
#include <stddef.h>

void __asan_poison_intra_object_redzone(void *start, size_t size);

int target(int size) {
    static _Alignas(8) char object[8];
    if (size > 4096) __asan_poison_intra_object_redzone(object, size);
    return 0;
}

int main(void) { return target(1); }

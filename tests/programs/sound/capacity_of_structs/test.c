/* A growable array of structs keeps its count within its capacity. */
#include "stack.h"
int main(void) {
    struct frames f = {0};
    for (int i = 0; i < 7; i++) frames_add(&f, i, 8 * i);
    int bad = f.used != 7;
    frames_done(&f);
    return bad;
}

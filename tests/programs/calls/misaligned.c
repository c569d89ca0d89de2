/* At -O2, gcc calls `target` with a stack that is not aligned, since it knows that `target` has no need of that. */
static volatile int cells[4];

__attribute__((noinline)) void target(int index) {
    cells[0] = 100 / index;
    cells[1] = cells[2] + index;
}

int main(void) {
    target(cells[3] + 1);
    return 0;
}

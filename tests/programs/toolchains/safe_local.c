/* clang can prove that `value` needs no red zone. */
void target(unsigned count, unsigned *value) { *value = count * 3; }
int main(void) { unsigned value; target(5, &value); return value != 15; }

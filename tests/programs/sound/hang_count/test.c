/* A count that only real nesting raises is no hang when set to millions. */
static volatile unsigned column;
static void put(void) { column++; }
static void pad(int level, int lines) { while (lines-- > 0) for (int i = 0; i < level; i++) put(); }
void show(unsigned char depth) { pad(depth, 3); }
int main(void) { show(2); return 0; }

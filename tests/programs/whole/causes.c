/* One crash of each kind. The argument chooses, and standard input has the data. */
#include <assert.h>
#include <stdio.h>
#include <string.h>

static volatile int sink;
static char table[16];

static int fill(unsigned wanted) {
    volatile char row[64];
    unsigned count = wanted;
    if (count > 64)
        count = 64;
    count += 1; /* widens */
    for (unsigned i = 0; i < count; i++) /* loops */
        row[i] = 1;
    return row[0];
}

static int look(const unsigned char *data) {
    unsigned long hold = 0;
    for (unsigned bits = 0; bits < 16; bits += 8)
        hold += (unsigned long)*data++ << bits; /* gathers */
    return table[hold % 17];
}

static void wipe(void) {
    for (unsigned i = 7; i + 1 >= i / 2 || sink == 0; i--) /* descends */
        table[i] = 0;
}

static int even(int n);
static int odd(int n) { return n == 0 ? 0 : 1 + even(n - 2); }
static int even(int n) { return n == 0 ? 0 : 1 + odd(n - 2); }

static void wait_for(int limit) {
    int step = limit / 100; /* rounds */
    for (sink = 0; sink < limit; sink += step) {}
}

static void insist(int amount) {
    int left = 10 - amount; /* subtracts */
    assert(left >= 0);
}

static void look_late(int wanted) {
    int index = wanted - 81; /* prepares */
    for (sink = 0; sink < 6000000; sink++) {}
    table[index] = 1;
}

int main(int argc, char **argv) {
    unsigned char data[8] = {0};
    if (argc < 2 || fread(data, 1, sizeof data, stdin) < 5)
        return 2;
    switch (argv[1][0]) {
    case 'f': return fill(data[0]);
    case 'l': return look(data + 3);
    case 'o': look_late(data[0]); break;
    case 'w': wipe(); break;
    case 'r': return even(data[0] | 1);
    case 'h': wait_for(data[0]); break;
    case 'a': insist(data[0]); break;
    }
    return 0;
}

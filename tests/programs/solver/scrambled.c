/* Each bug lies behind arithmetic that mutation cannot undo. -DCASE=N chooses one, and -DFIXED mends it. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef FIXED
#define CHECKED 1
#else
#define CHECKED 0
#endif

static volatile int sink;

static uint32_t scramble(uint32_t value) { return (value ^ value >> 13) * 0x2c1b3c6du + 0x51ed270bu; }

static int overflow(void) {
    char *block = malloc(4);
    block[CHECKED ? 3 : 4] = 1;
    free(block);
    return 1;
}

static int look_at(const unsigned char *data) {
    uint32_t word[2];
    memcpy(word, data, sizeof word);
    uint32_t key = scramble(word[0]);
#if CASE == 2
    switch (key - 0x70000000u) { /* switches */
    case 0: sink = 5; break;
    case 1: sink += 7; break;
    case 2: sink ^= 9; break;
    case 3: sink *= 3; break;
    case 4: sink -= 1; break;
    case 5: return overflow();
    case 6: sink |= 64; break;
    case 7: sink &= 11; break;
    }
#elif CASE == 3
    static const uint16_t weights[8] = {7919, 31, 50021, 977, 12007, 4, 60013, 313};
    uint32_t sum = scramble(word[0] >> 8) + weights[data[4] & 7];
    if (sum == 0x1f5c99c0u) return overflow(); /* weighs */
#elif CASE == 4
    uint32_t count = key + 2, bytes = count * 24;
    if (count < 2 || bytes > 4096 || (CHECKED && count > 4096)) return 0;
    char *rows = malloc(bytes); /* allocates */
    sprintf(rows, "%24d", sink); /* No question of bounds sees this write. */
    free(rows);
#elif CASE == 5
    return 1000 / ((key ^ 0x0badcafe) | CHECKED); /* divides */
#elif CASE == 6
    char *cells = calloc(4096, 1);
    uint32_t is_far = (uint64_t)(uint32_t)(key + 0x5a5a5a5a) - 1 >> 63;
    sink = cells[(word[1] & 4095) + is_far * (CHECKED ? 0 : 4096)]; /* indexes */
    free(cells);
#elif CASE == 7
    char name[5] = "";
    memcpy(name, &key, 4);
    if (strcasecmp(name, "w@r]") == 0) return overflow(); /* compares */
#else
    if (key == 0x12345678 && scramble(word[1] + word[0]) == 0x9abcdef0) return overflow(); /* decides */
#endif
    return 0;
}

#if CASE == 8
enum mode { PLAIN = 3, FANCY = 12 };
struct options { enum mode mode; short level; };
int target(unsigned width, const struct options *options) {
    return scramble(width + options->level * options->mode) == 0x12345678 ? overflow() : 0; /* sums */
}
int main(void) { return target(5, &(struct options){PLAIN, 2}); }
#elif CASE == 9
int target(FILE *file) {
    unsigned char data[8];
    return getc(file) == 'S' && fread(data, 1, 8, file) == 8 ? look_at(data) : 0;
}
int main(void) { return target(fopen("sample", "rb")); }
#elif CASE == 10
int target(size_t (*read_more)(void *, unsigned char *, size_t), void *source) {
    unsigned char data[8];
    return read_more(source, data, 8) == 8 ? look_at(data) : 0;
}
static size_t from_text(void *source, unsigned char *data, size_t size) {
    memcpy(data, source, size);
    return size;
}
int main(void) { return target(from_text, "01234567"); }
#else
int target(const unsigned char *data, size_t size) { return size >= 8 ? look_at(data) : 0; }
int main(int count, char **arguments) {
    /* With these words, `key` is 0x70000001 for the switch, and 0 for the allocation. */
    uint32_t words[2] = {CASE == 2 ? 0x966a645d : 0x184a58c, 77};
    size_t size = count > 1 ? fread(words, 1, 8, stdin) : 8;
    sink = target((unsigned char *)words, size);
}
#endif

/* The `main` of a libFuzzer harness. It runs the files that it is given; `retake fuzz` edits its call of the entry. */
#include <dirent.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *count, char ***arguments);
__attribute__((weak)) size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

/* retake's order to the harness's own mutator. The room for the result follows it. */
struct order {
    uint32_t seed, room, length;
};

static uint32_t state;

static size_t below(size_t bound) {
    state = state * 1664525 + 1013904223;
    return (uint64_t)state * bound >> 32;
}

/* For a harness's own mutator to call. retake's own mutations get their turns beside that. */
__attribute__((weak)) size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room) {
    size_t kind = size == 0 ? 0 : below(6), at = below(size + (kind == 0));
    if (kind == 0 && size < room) {
        memmove(data + at + 1, data + at, size++ - at);
        data[at] = below(256);
    } else if (kind == 1 && size > 1) {
        memmove(data + at, data + at + 1, --size - at);
    } else if (at < size) {
        data[at] = kind == 2 ? data[at] ^ 1 << below(8) : kind == 3 ? data[below(size)] : below(256);
    }
    return size;
}

static void mutate(const uint8_t *data, size_t size, struct order *order) {
    uint8_t *copy = malloc(order->room);
    size = size < order->room ? size : order->room;
    state = order->seed;
    size = LLVMFuzzerCustomMutator(memcpy(copy, data, size), size, order->room, order->seed);
    order->length = size < order->room ? size : order->room;
    memcpy(order + 1, copy, order->length);
}

int retake_harness(const uint8_t *data, size_t size, uintptr_t order) {
    if (order == 0)
        return LLVMFuzzerTestOneInput(data, size) == -1 ? -1 : 0;
    mutate(data, size, (struct order *)order);
    return 0;
}

/* The block has just the input's size, so that AddressSanitizer sees a read past its end. */
static void run(const void *input, size_t size) {
    uint8_t *data = malloc(size ? size : 1);
    retake_harness(memcpy(data, input, size) + (size == 0), size, 0);
    free(data);
}

static int run_file(const char *path) {
    FILE *file = fopen(path, "rb");
    char *input = NULL;
    size_t size = 0, room = 0;
    while (file && size == room) {
        input = realloc(input, room = 2 * room + 4096);
        size += fread(input + size, 1, room - size, file);
    }
    if (!file || ferror(file)) {
        perror(path);
        return 1;
    }
    fclose(file);
    fprintf(stderr, "Running: %s\n", path);
    run(input, size);
    free(input);
    return 0;
}

static int run_path(const char *path) {
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, alphasort), failures = 0;
    if (count < 0)
        return run_file(path);
    for (int index = 0; index < count; index++) {
        char *inner = malloc(strlen(path) + strlen(entries[index]->d_name) + 2);
        sprintf(inner, "%s/%s", path, entries[index]->d_name);
        if (entries[index]->d_name[0] != '.')
            failures += run_path(inner);
        free(inner);
        free(entries[index]);
    }
    free(entries);
    return failures;
}

int main(int count, char **arguments) {
    int paths = 0, failures = 0;
    if (LLVMFuzzerInitialize)
        LLVMFuzzerInitialize(&count, &arguments);
    for (int index = 1; index < count; index++) {
        if (arguments[index][0] != '-') {
            paths++;
            failures += run_path(arguments[index]);
        }
    }
    /* libFuzzer starts from this input too when it has no other. */
    if (paths == 0)
        run("\n", 1);
    return failures ? 2 : 0;
}

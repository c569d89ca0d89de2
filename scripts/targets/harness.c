/* The libFuzzer harness for every driver that has `inputs` and `load`. */
#define main driver_main
#include <driver.c>
#undef main
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
#ifdef TAKES_FILE
    FILE *file = fmemopen((void *)data, size, "rb");
    if (file) {
        load(file);
        fclose(file);
    }
#else
    load((const char *)data, size);
#endif
    return 0;
}

/* With WRITE_SEEDS=FOLDER, it only writes the driver's inputs there. */
int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    const char *folder = getenv("WRITE_SEEDS");
    for (size_t index = 0; folder && index < sizeof inputs / sizeof *inputs; index++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/seed%zu", folder, index);
        FILE *file = fopen(path, "wb");
#ifdef PACKS_INPUTS
        char packed[256];
        if (!file || !fwrite(packed, pack(inputs[index], packed), 1, file) || fclose(file))
            abort();
#else
        if (!file || fputs(inputs[index], file) < 0 || fclose(file))
            abort();
#endif
    }
    if (folder)
        exit(0);
    return 0;
}

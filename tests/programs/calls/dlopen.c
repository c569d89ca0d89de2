/* Loads opaque_library.c only once it runs. */
#include "../planted.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
    void *library = dlopen(argv[argc - 1], RTLD_NOW);
    void *(*table_new)(void) = dlsym(library, "table_new");
    int (*function)(void *, int) = dlsym(library, "target");
    return function(table_new(), 3);
}

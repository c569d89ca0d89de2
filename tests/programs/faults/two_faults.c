/* The careless allocation happens only once the file cannot be opened. */
#include "../planted.h"

int main(void)
{
    FILE *file = fopen("/dev/null", "r");
    if (file)
        return fclose(file);
    char *volatile message = malloc(1);
    message[0] = '!';
    puts(message[0] ? "failed" : "");
    free(message);
    return 1;
}

/* The test's own callback expects the test's one input. */
#include <stdlib.h>
#include <string.h>
int run_line(const char *line, int (*call)(int, char **)) { int argc = *line != 0; char **argv = calloc(argc, sizeof *argv); if (argc) argv[0] = (char *)line; int r = call(argc, argv); free(argv); return r; }
static int expect_go(int argc, char **argv) { (void)argc; return strcmp(argv[0], "go"); }
int main(void) { return run_line("go", expect_go); }

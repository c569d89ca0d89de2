/* What the test programs share. In each of them, the function to fuzz is called `target`. */
#include <assert.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A heap overflow that no optimiser removes. */
#define BUG() do { volatile char *volatile block = malloc(4); block[4] = 1; } while (0)

/* Keeps a result, and so the reads behind it, alive. */
static volatile long sink __attribute__((unused));

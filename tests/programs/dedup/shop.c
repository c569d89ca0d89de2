/* The first byte of the input chooses a bug, and the second a route to it. Several bugs crash in one helper. */
#include "../planted.h"
#include <pthread.h>
#include <unistd.h>

static void put(char *to, int index) { to[index] = 1; }
static void fill(char *to, int count) { for (int i = 0; i < count; i++) put(to, i); }
static void label(int count) { char *text = malloc(4); fill(text, count); free(text); }
static void price(int count) { char *text = malloc(6); fill(text, count); free(text); }
static void discard(char *item) { free(item); }
static void sell(char *item) { discard(item); }
static void show(char *item) { sink = item[0]; }
static void weigh(char *item) { sink = item[1]; }
static int odd(int depth);
static int even(int depth) { return depth < 0 ? 0 : odd(depth + 1) + (int)sink; }
static int odd(int depth) { return even(depth + 1) + (int)sink; }
static void *race(void *unused) { sink++; return unused; }

int main(int argc, char **argv)
{
    FILE *input = argc > 1 ? fopen(argv[1], "r") : stdin;
    int bug = getc(input), route = getc(input) == '1';
    char *volatile item = malloc(8);
    pthread_t thread;
    switch (bug) {
    case 'l': label(9 + route); break;
    case 'p': price(9 + route); break;
    case 'f': sell(item); if (route) show(item); else weigh(item); return 0;
    case 'r': return route ? odd(0) : even(0);
    case 'n': item = NULL; put(item, route); break;
    case 'k': item = malloc(99); item = NULL; break;
    case 'u': sink = (0x7fffffff - 1) + argc + route + 2; break;
    case 'm': if (item[route]) puts("set"); break;
    case 't': pthread_create(&thread, NULL, race, NULL); sink++; pthread_join(thread, NULL); break;
    case 'h': for (;;) sink++;
    case 'w': unlink(argv[1]); fopen("written", "w"); break;
    }
    free(item);
    return 0;
}

/* The first byte of the input chooses a bug, and the second a route to it. Their stacks mislead. */
#include <stdio.h>
#include <stdlib.h>

struct track { int *title, *artist; };
static volatile int sink;
static int cells[4];

static void give_up_fatally(void) { abort(); }

static void expect_digit(int letter) {
    if (letter < '0' || letter > '9') give_up_fatally();
}

static int read_u8(const unsigned char *at) { return *at; }


static int read_u16(const unsigned char *at) { return read_u8(at) | read_u8(at + 1) << 8; }


static void header(const unsigned char *data) { sink = read_u16(data + 4); }


static void trailer(const unsigned char *data) { sink = read_u16(data + 5); }


static void print(const int *text) { sink = *text; }


static void measure(const int *text) { sink = text[1]; }


static int *cell(int index) { return &cells[index]; }


static void show(struct track *track, int route) { print(route ? track->title : track->artist); }


int main(int argc, char **argv) {
    FILE *input = fopen(argv[1], "r");
    int bug = getc(input), route = getc(input) == '1';
    struct track track = {cells, cells};
    unsigned char *data = calloc(4, 1);
    int *volatile place = cells;
    switch (bug) {
    case 'n':
        place = NULL;
        if (route) print(place); else measure(place);
        break;
    case 'p':
        place = cell(4 + route);
        if (route) *place = 1;
        else sink = *place;
        break;
    case 't':
        track.title = NULL;
        break;
    case 'u':
        track.artist = NULL;
        break;
    case 'h': header(data); break;
    case 'r': trailer(data); break;
    case 'a': expect_digit('a'); break;
    case 'b': expect_digit('b'); break;
    case 'k': data = NULL; break;
    }
    fopen("written", "w");
    show(&track, bug == 't');
    free(data);
}

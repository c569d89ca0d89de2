#include <stdio.h>

enum kind { BOX, STAR };

struct point {
    float x;
    double y;
};

struct shape {
    enum kind kind;
    unsigned is_filled : 1;
    char label[8];
    struct point *corners;
    size_t corner_count;
    struct shape *next;
};

int target(const struct shape *shapes, struct point origin, const char **names, FILE *log);

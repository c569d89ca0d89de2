/* Arrays in a struct, of one and two dimensions, and of structs. */
#include "../planted.h"

struct board { int grid[3][4]; struct { short x, y; } points[3]; char name[8]; };

int target(struct board *board)
{
    sink = strlen(board->name);
    if (board->grid[2][1] == 777777) { sink++; if (board->points[2].y == -321) { sink++; if (!strcmp(board->name, "seven..")) BUG(); } }
    return 0;
}

int main(void) { return target(&(struct board){.grid[2][1] = 5, .points[2].y = 6, .name = "x"}); }

/* One bug for each value of `kind`, each some way after its cause. */
#include "../planted.h"

struct account {
    char name[8];
    int *balance;
    enum { OPEN, CLOSED } state;
    unsigned flags : 3;
};

int total, divisor = 1, slot;

int twice(int n) { return 2 * n; }

static void add(int amount)
{
    total += amount; /* adds */
}

static void close_account(struct account *account, int kind)
{
    account->state = CLOSED;
    if (kind == 1) /* decides */
        account->balance = NULL; /* clears */
    if (kind == 2)
        free(account->balance); /* frees */
    if (kind == 3)
        slot = 4; /* overshoots */
    if (kind == 4)
        memset(&divisor, 0, sizeof divisor); /* zeroes */
    while (kind == 5)
        sink++;
}

int target(struct account *account, int kind)
{
    account->balance = calloc(4, sizeof(int)); /* allocates */
    for (int i = 1; i <= 3; i++)
        add(i); /* calls */
    puts("halfway"); /* prints */
    close_account(account, kind); /* closes */
    account->balance[slot] = total; /* stores */
    return total / divisor; /* divides */
}

int main(void)
{
    struct account account = {"savings", NULL, OPEN, 5};
    return target(&account, 0) != 6;
}

/* A call of at least 100 million basic blocks, which writes `milestone` once, halfway through. */
unsigned table[1024], milestone;

static unsigned mix(unsigned state, unsigned round)
{
    return (state ^ table[round % 1024]) * 2654435761u;
}

unsigned churn(unsigned rounds)
{
    unsigned state = 1;
    /* Each round is three blocks or more: the test for the middle, `mix`, and the store with the loop's test. */
    for (unsigned round = 0; round < rounds; round++) {
        state = mix(state, round);
        if (round == rounds / 2)
            milestone++;
        table[state % 1024] += round;
    }
    return state;
}

int main(void)
{
    churn(34000000);
    return 0;
}

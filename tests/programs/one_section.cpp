// A unit whose code is all in one piece, so that its range lists count from the unit's own start.

static inline long scramble(long value, long rounds)
{
    for (long i = 0; i < rounds; i++)
        value = value % 3 ? value * 31 + i : value / 7;
    return value;
}

long scramble_twice(long first, long second, long rounds)
{
    return scramble(first, rounds) + scramble(second + first / 3, rounds / 5);
}

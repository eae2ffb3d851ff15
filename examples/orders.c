/* Adds up orders, with two faults for docs/memory.md to find: a leak and a needless peak. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CUSTOMERS 2000000
#define ORDERS 20000000

struct order {
    int customer;
    char *note;
};

static float *discounts;

static void load_discounts(void)
{
    char(*lines)[64] = malloc(CUSTOMERS * sizeof *lines);

    discounts = malloc(CUSTOMERS * sizeof *discounts);
    for (int i = 0; i < CUSTOMERS; i++)
        snprintf(lines[i], sizeof lines[i], "0.%02d", i % 30);
    for (int i = 0; i < CUSTOMERS; i++)
        discounts[i] = strtof(lines[i], NULL);
    free(lines);
}

static struct order read_order(int number)
{
    char note[100];

    snprintf(note, sizeof note, "order %d, to be left with a neighbour if nobody is in", number);
    return (struct order){.customer = number % CUSTOMERS, .note = strdup(note)};
}

static double price_of(struct order order)
{
    if (order.customer % 50 == 0)
        return 0; /* cancelled */
    double price = (double)strlen(order.note) * (1 - discounts[order.customer]);
    free(order.note);
    return price;
}

int main(void)
{
    double total = 0;

    load_discounts();
    for (int i = 0; i < ORDERS; i++)
        total += price_of(read_order(i)); /* NOLINT(clang-analyzer-unix.Malloc) */
    free(discounts);
    printf("%.0f\n", total);
    return 0;
}

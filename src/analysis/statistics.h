/* Means over runs, and how sure one can be of a difference between two of them. */
#pragma once

#include <stddef.h>

/* All zeroes is empty. */
struct series {
    double sum;
    double sum_of_squares;
    size_t count;
};

static inline void series_add(struct series *series, double value)
{
    series->sum += value;
    series->sum_of_squares += value * value;
    series->count++;
}

double series_mean(struct series series);
/* The sample variance; zero for fewer than two values. */
double series_variance(struct series series);

/* A mean, with its own variance and the degrees of freedom behind that. */
struct estimate {
    double mean;
    double variance;
    double freedom;
};

/* Half the width of Welch's interval for the difference of two means, which misses with the chance
 * `risk`. */
double margin_of_difference(struct estimate a, struct estimate b, double risk);

/* The t that Student's distribution exceeds in size with the chance `risk`. */
double student_quantile(double freedom, double risk);

#include "analysis/statistics.h"

#include <math.h>

#define INTEGRATION_STEPS 4000
/* Beyond this, Student's distribution is the normal one to three digits. */
#define FREEDOM_OCTAVES 10
#define MOST_FREEDOM (1 << FREEDOM_OCTAVES)
/* Quantiles are slow to find, so they are remembered for degrees of freedom 0.5% apart. */
#define STEPS_AN_OCTAVE 128

double series_mean(struct series series)
{
    return series.count ? series.sum / (double)series.count : 0;
}

double series_variance(struct series series)
{
    double spread = series.sum_of_squares - series.sum * series_mean(series);

    return series.count > 1 && spread > 0 ? spread / (double)(series.count - 1) : 0;
}

/* With t = sqrt(freedom) tan(a), the density is cos(a) to the power freedom - 1, over a finite
 * range. */
double student_quantile(double freedom, double risk)
{
    freedom = fmin(fmax(freedom, 1), MOST_FREEDOM);
    double whole = sqrt(M_PI) / 2 * exp(lgamma(freedom / 2) - lgamma((freedom + 1) / 2));
    double step = M_PI / 2 / INTEGRATION_STEPS;
    double left = risk * whole;

    for (int i = INTEGRATION_STEPS; i > 0; i--) {
        double area = pow(cos((i - 0.5) * step), freedom - 1) * step;
        if (area >= left)
            return sqrt(freedom) * tan((i - left / area) * step);
        left -= area;
    }
    return 0;
}

double margin_of_difference(struct estimate a, struct estimate b, double risk)
{
    static _Thread_local struct {
        double risk;
        double quantile;
    } known[FREEDOM_OCTAVES * STEPS_AN_OCTAVE + 1];
    double variance = a.variance + b.variance;

    if (variance <= 0)
        return 0;
    double freedom = variance * variance /
                     (a.variance * a.variance / a.freedom + b.variance * b.variance / b.freedom);
    size_t step = (size_t)lround(log2(fmin(fmax(freedom, 1), MOST_FREEDOM)) * STEPS_AN_OCTAVE);
    if (known[step].risk != risk) {
        known[step].risk = risk;
        known[step].quantile = student_quantile(exp2((double)step / STEPS_AN_OCTAVE), risk);
    }
    return known[step].quantile * sqrt(variance);
}

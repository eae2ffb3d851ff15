/* Formulas over counts, in the grammar of perf's metrics: numbers and names, + - * / %, < > <= >=,
 * the logical & | ^, `A if CONDITION else B`, min, max and d_ratio. What a name means is up to the
 * caller. Constant parts are worked out at once, so a branch that is never taken leaves no steps.
 */
#pragma once

#include "base/error.h"
#include "base/vector.h"

#define MAX_FORMULA_DEPTH 64

/* Any other operation is an operator's own character. */
enum formula_operation {
    FORMULA_CONSTANT = 'c',
    FORMULA_INPUT = 'm',
    FORMULA_MISSING = 'x', /* a name with no value, which is an error only if the step remains */
    FORMULA_NEGATE = 'n',
    FORMULA_LEAST = 'l',
    FORMULA_GREATEST = 'g',
    FORMULA_RATIO_OR_ZERO = 'd',
    FORMULA_CHOOSE = '?', /* of three operands: the first if the second holds, else the third */
};

struct formula_step {
    char operation;
    double constant;
    uint32_t metric; /* the number of an input, or of what is missing */
};

typedef VECTOR(struct formula_step) formula; /* in postfix order */

struct formula_parser {
    const char *at;
    formula *steps;
    int depth;
    /* Takes a name from `at`, and appends the steps that give its value. */
    bool (*read_name)(struct formula_parser *parser);
    void *context;
    struct error *error;
};

/* Appends the steps of all the text. */
bool formula_parse(struct formula_parser *parser);
void formula_add_constant(formula *steps, double value);
/* Applies an operation to the values that the steps end with. */
void formula_add_operation(formula *steps, char operation);

typedef double formula_inputs(const void *context, uint32_t input);

/* Not finite after a division by zero, or if an input that matters is not. */
double formula_value(const formula *steps, formula_inputs *input, const void *context);

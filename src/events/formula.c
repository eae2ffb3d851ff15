#include "events/formula.h"

#include <ctype.h>
#include <math.h>
#include <strings.h>

#define BLANKS " \t\r\n"

/* From the loosest to the tightest. */
static const char *const precedences[] = {"|", "^", "&", "<>", "+-", "*/%"};

/* Each level of nesting leaves waiting at most an operand of each precedence, a function's first
 * argument, and the two parts before an `else`. */
#define MOST_WAITING ((MAX_FORMULA_DEPTH + 2) * (COUNT_OF(precedences) + 3))

static double compare(char operation, double left, double right)
{
    switch (operation) {
    case FORMULA_LEAST:
        return fmin(left, right);
    case FORMULA_GREATEST:
        return fmax(left, right);
    case '<':
        return left < right;
    case '>':
        return left > right;
    case '&':
        return left != 0 && right != 0;
    case '|':
        return left != 0 || right != 0;
    default:
        return (left != 0) != (right != 0);
    }
}

static double apply(char operation, double left, double right)
{
    switch (operation) {
    case '+':
        return left + right;
    case '-':
        return left - right;
    case '*':
        return left * right;
    case '/':
        return left / right;
    case '%':
        return fmod(left, right);
    case FORMULA_RATIO_OR_ZERO:
        return right == 0 && !isnan(left) ? 0 : left / right;
    default:
        /* Or max(0, 0/0) would pass for a measurement. */
        return isfinite(left) && isfinite(right) ? compare(operation, left, right) : NAN;
    }
}

double formula_value(const formula *steps, formula_inputs *input, const void *context)
{
    double stack[MOST_WAITING] = {0};
    size_t top = 0;

    vector_each (step, steps) {
        if (top + 1 == MOST_WAITING) /* only formulas inside others get so deep */
            return NAN;
        if (step->operation == FORMULA_CONSTANT) {
            stack[++top] = step->constant;
        } else if (step->operation == FORMULA_INPUT) {
            stack[++top] = input(context, step->metric);
        } else if (step->operation == FORMULA_NEGATE) {
            stack[top] = -stack[top];
        } else if (step->operation == FORMULA_CHOOSE && top > 2) {
            top -= 2;
            double condition = stack[top + 1];
            stack[top] = isfinite(condition) ? stack[condition != 0 ? top : top + 2] : NAN;
        } else if (top > 1) {
            top--;
            stack[top] = apply(step->operation, stack[top], stack[top + 1]);
        }
    }
    return stack[top];
}

/* Steps go into JSON, which has no word for what is not finite. */
void formula_add_constant(formula *steps, double value)
{
    vector_push(steps, {.operation = FORMULA_CONSTANT, .constant = isfinite(value) ? value : 0});
    if (!isfinite(value)) {
        vector_push(steps, {.operation = FORMULA_CONSTANT});
        vector_push(steps, {.operation = '/'});
    }
}

void formula_add_operation(formula *steps, char operation)
{
    struct formula_step *right = vector_last(steps);
    bool ends_in_constant = right->operation == FORMULA_CONSTANT;

    if (ends_in_constant && operation == FORMULA_NEGATE) {
        right->constant = -right->constant;
    } else if (ends_in_constant && steps->count > 1 && right[-1].operation == FORMULA_CONSTANT &&
               isfinite(apply(operation, right[-1].constant, right->constant))) {
        right[-1].constant = apply(operation, right[-1].constant, right->constant);
        steps->count--;
    } else {
        vector_push(steps, {.operation = operation});
    }
}

static char peek(struct formula_parser *parser)
{
    parser->at += strspn(parser->at, BLANKS);
    return *parser->at;
}

static bool take(struct formula_parser *parser, char wanted)
{
    bool is_next = peek(parser) == wanted;

    parser->at += is_next;
    return is_next;
}

static bool take_word(struct formula_parser *parser, const char *word)
{
    size_t length = strlen(word);

    peek(parser);
    if (strncasecmp(parser->at, word, length) != 0 || isalnum((unsigned char)parser->at[length]) ||
        parser->at[length] == '_')
        return false;
    parser->at += length;
    return true;
}

/* Takes a function's name and its parenthesis, and gives its operation, or zero. */
static char take_function(struct formula_parser *parser)
{
    static const struct {
        const char *name;
        char operation;
    } functions[] = {
        {"min", FORMULA_LEAST}, {"max", FORMULA_GREATEST}, {"d_ratio", FORMULA_RATIO_OR_ZERO}};
    const char *start = parser->at;

    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (take_word(parser, functions[i].name) && take(parser, '('))
            return functions[i].operation;
        parser->at = start;
    }
    return '\0';
}

static bool parse_nested(struct formula_parser *parser, bool (*parse)(struct formula_parser *))
{
    if (++parser->depth > MAX_FORMULA_DEPTH)
        return fail(parser->error, "it is nested more than %d deep", MAX_FORMULA_DEPTH);
    bool is_parsed = parse(parser);
    parser->depth--;
    return is_parsed;
}

static bool parse_choice(struct formula_parser *parser);

static bool parse_up_to(struct formula_parser *parser, char end)
{
    return parse_nested(parser, parse_choice) &&
           (take(parser, end) ||
            fail(parser->error, end == ',' ? "a function lacks its second argument"
                                           : "a parenthesis is not closed"));
}

static bool parse_number(struct formula_parser *parser)
{
    char *end;
    double value = strtod(parser->at, &end);

    if (end == parser->at || !isfinite(value))
        return fail(parser->error, "'%.40s' is not a number", parser->at);
    parser->at = end;
    formula_add_constant(parser->steps, value);
    return true;
}

static bool parse_operand(struct formula_parser *parser)
{
    char first = peek(parser);
    char operation = take_function(parser);

    if (operation) {
        if (!parse_up_to(parser, ',') || !parse_up_to(parser, ')'))
            return false;
    } else if (take(parser, '-')) {
        operation = FORMULA_NEGATE;
        if (!parse_nested(parser, parse_operand))
            return false;
    } else if (take(parser, '(')) {
        return parse_up_to(parser, ')');
    } else if (isdigit((unsigned char)first) || first == '.') {
        return parse_number(parser);
    } else {
        return first ? parser->read_name(parser) : fail(parser->error, "it ends too soon");
    }
    formula_add_operation(parser->steps, operation);
    return true;
}

static bool parse_operations(struct formula_parser *parser, size_t level)
{
    if (level == COUNT_OF(precedences))
        return parse_operand(parser);
    if (!parse_operations(parser, level + 1))
        return false;
    while (peek(parser) && strchr(precedences[level], *parser->at)) {
        char operation = *parser->at++;
        bool allows_equal = strchr("<>", operation) && take(parser, '=');
        if (strchr("&|", operation))
            take(parser, operation);
        if (!parse_operations(parser, level + 1))
            return false;
        if (allows_equal) { /* a <= b is the opposite of a > b */
            formula_add_operation(parser->steps, operation == '<' ? '>' : '<');
            formula_add_constant(parser->steps, 1);
            operation = '^';
        }
        formula_add_operation(parser->steps, operation);
    }
    return true;
}

static bool parse_choice(struct formula_parser *parser)
{
    formula *steps = parser->steps;
    size_t first = steps->count;

    if (!parse_operations(parser, 0))
        return false;
    size_t condition = steps->count;
    if (!take_word(parser, "if"))
        return true;
    if (!parse_operations(parser, 0))
        return false;
    size_t otherwise = steps->count;
    if (!take_word(parser, "else"))
        return fail(parser->error, "an `if` lacks its `else`");
    if (!parse_nested(parser, parse_choice))
        return false;
    if (steps->items[otherwise - 1].operation != FORMULA_CONSTANT)
        vector_push(steps, {.operation = FORMULA_CHOOSE});
    else if (steps->items[condition].constant != 0)
        steps->count = condition;
    else
        vector_splice(steps, first, otherwise - first, NULL, 0);
    return true;
}

bool formula_parse(struct formula_parser *parser)
{
    if (parser->depth > MAX_FORMULA_DEPTH)
        return fail(parser->error, "it is nested more than %d deep", MAX_FORMULA_DEPTH);
    return parse_choice(parser) &&
           (!peek(parser) || fail(parser->error, "'%.60s' is left over", parser->at));
}

#include "analysis/derived.h"

#include <ctype.h>
#include <strings.h>

#define BLANKS " \t\r\n"
#define MAX_DEPTH 64
#define LONGEST_DEFINITION 4096

struct parser {
    const struct profile *profile;
    const char *at;
    struct derived *derived;
    int depth;
    struct error *error;
};

static char peek(struct parser *parser)
{
    parser->at += strspn(parser->at, BLANKS);
    return *parser->at;
}

/* Names have dashes, colons and slashes of their own, so the longest that fits wins. */
static bool parse_metric(struct parser *parser)
{
    const struct profile *profile = parser->profile;
    struct derived_step step = {.operation = 'm'};
    size_t longest = 0;

    for (uint32_t metric = 0; metric < profile->metrics.count; metric++) {
        const char *name = profile_text(profile, profile->metrics.items[metric].name);
        size_t length = strlen(name);
        /* cycles will do for cycles:u. */
        if (length > 2 && name[length - 2] == ':' && strncasecmp(parser->at, name, length) != 0)
            length -= 2;
        if (length > longest && !strncasecmp(parser->at, name, length) &&
            !isalnum((unsigned char)parser->at[length]) && parser->at[length] != '_') {
            longest = length;
            step.metric = metric;
        }
    }
    if (!longest)
        return fail(parser->error,
                    *parser->at ? "'%s' does not start with a number or a metric of this profile; "
                                  "`sonde info` lists them"
                                : "it ends too soon%s",
                    parser->at);
    parser->at += longest;
    vector_push(&parser->derived->steps, step);
    return true;
}

static bool parse_operations(struct parser *parser, const char *operators);

static bool parse_operand(struct parser *parser)
{
    char first = peek(parser);
    char *end;

    if (isdigit((unsigned char)first) || first == '.') {
        vector_push(&parser->derived->steps,
                    {.operation = 'c', .constant = strtod(parser->at, &end)});
        bool is_number = end > parser->at;
        parser->at = end;
        return is_number || fail(parser->error, "'%s' is not a number", parser->at);
    }
    if (first != '(' && first != '-')
        return parse_metric(parser);
    if (++parser->depth > MAX_DEPTH)
        return fail(parser->error, "it is nested more than %d deep", MAX_DEPTH);
    parser->at++;
    if (!(first == '-' ? parse_operand(parser) : parse_operations(parser, "+-")))
        return false;
    parser->depth--;
    if (first == '-')
        vector_push(&parser->derived->steps, {.operation = 'n'});
    else if (peek(parser) == ')')
        parser->at++;
    else
        return fail(parser->error, "a parenthesis is not closed");
    return true;
}

static bool parse_operations(struct parser *parser, const char *operators)
{
    for (char operation = '\0';; operation = *parser->at++) {
        if (!(*operators == '+' ? parse_operations(parser, "*/") : parse_operand(parser)))
            return false;
        if (operation)
            vector_push(&parser->derived->steps, {.operation = operation});
        if (!peek(parser) || !strchr(operators, *parser->at))
            return true;
    }
}

bool derived_list_add(derived_list *list, const struct profile *profile, const char *definition,
                      struct error *error)
{
    const char *name = definition + strspn(definition, BLANKS);
    const char *equals = strchr(name, '=');

    if (!equals || equals == name || strlen(definition) > LONGEST_DEFINITION)
        return fail(
            error,
            "--derive takes NAME=FORMULA of at most %d characters, such as cpi=cycles/instructions",
            LONGEST_DEFINITION);
    size_t length = (size_t)(equals - name);
    while (strchr(BLANKS, name[length - 1]))
        length--;
    vector_push(list, {.name = format_text("%.*s", (int)length, name)});
    struct parser parser = {
        .profile = profile, .at = equals + 1, .derived = vector_last(list), .error = error};
    if (parse_operations(&parser, "+-") &&
        (!peek(&parser) || fail(error, "'%s' is left over", parser.at)))
        return true;
    return fail(error, "in --derive '%s', %s", definition, error->message);
}

void derived_list_deinit(derived_list *list)
{
    vector_each (derived, list) {
        free(derived->name);
        vector_deinit(&derived->steps);
    }
    vector_deinit(list);
}

static double apply(char operation, double left, double right)
{
    if (operation == '+' || operation == '-')
        return operation == '+' ? left + right : left - right;
    return operation == '*' ? left * right : left / right;
}

double derived_value(const struct derived *derived, const uint64_t *costs)
{
    /* Each level of nesting leaves at most a sum's and a product's operand waiting. */
    double stack[2 * MAX_DEPTH + 4] = {0};
    size_t top = 0;

    vector_each (step, &derived->steps) {
        if (step->operation == 'c' || step->operation == 'm') {
            stack[++top] = step->operation == 'c' ? step->constant : (double)costs[step->metric];
        } else if (step->operation == 'n') {
            stack[top] = -stack[top];
        } else if (top > 1) {
            top--;
            stack[top] = apply(step->operation, stack[top], stack[top + 1]);
        }
    }
    return stack[top];
}

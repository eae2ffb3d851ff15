/* What a database says of its metrics: a section of meta.db, and metrics/default.yaml. */
#include "base/text.h"
#include "formats/hpctoolkit/draft.h"
#include "formats/hpctoolkit/output.h"

#define NO_PROPAGATION_BIT 255
#define IDENTITY_FORMULA "$$"

static const struct {
    const char *name;
    enum db_scope_type type;
} scopes[SCOPE_COUNT] = {
    [SCOPE_POINT] = {.name = "point", .type = SCOPE_TYPE_POINT},
    [SCOPE_FUNCTION] = {.name = "function", .type = SCOPE_TYPE_TRANSITIVE},
    [SCOPE_LEX_AWARE] = {.name = "lex_aware", .type = SCOPE_TYPE_CUSTOM},
    [SCOPE_EXECUTION] = {.name = "execution", .type = SCOPE_TYPE_EXECUTION},
};

static uint64_t write_scopes(byte_vector *file)
{
    uint64_t at = output_reserve(file, SCOPE_COUNT, sizeof(struct db_scope));

    for (int i = 0; i < SCOPE_COUNT; i++) {
        uint64_t name_at = output_text(file, scopes[i].name);
        struct db_scope *scope = output_at(file, struct db_scope, at, i);
        scope->name_at = name_at;
        scope->type = scopes[i].type;
        scope->propagation_bit = scopes[i].type == SCOPE_TYPE_TRANSITIVE ? 0 : NO_PROPAGATION_BIT;
    }
    return at;
}

void write_metrics_section(byte_vector *file, const struct draft *draft)
{
    const struct profile *profile = draft->selection->profile;
    uint64_t section_at = output_reserve(file, 1, sizeof(struct db_metrics));
    uint64_t metrics_at = output_reserve(file, profile->metrics.count, sizeof(struct db_metric));
    uint64_t scopes_at = write_scopes(file);
    uint64_t formula_at = output_text(file, IDENTITY_FORMULA);

    for (uint32_t place = 0; place < profile->metrics.count; place++) {
        AUTO_FREE char *name = db_metric_name(profile, metric_place(draft, place));
        uint64_t name_at = output_text(file, name);
        uint64_t instances_at = output_reserve(file, SCOPE_COUNT, sizeof(struct db_instance));
        uint64_t summaries_at = output_reserve(file, SCOPE_COUNT, sizeof(struct db_summary));
        struct db_metric *metric = output_at(file, struct db_metric, metrics_at, place);
        metric->name_at = name_at;
        metric->instances_at = instances_at;
        metric->summaries_at = summaries_at;
        metric->instance_count = metric->summary_count = SCOPE_COUNT;
        for (int i = 0; i < SCOPE_COUNT; i++) {
            struct db_instance *instance = output_at(file, struct db_instance, instances_at, i);
            struct db_summary *sum = output_at(file, struct db_summary, summaries_at, i);
            instance->scope_at = sum->scope_at = scopes_at + i * sizeof(struct db_scope);
            instance->id = sum->id = place * SCOPE_COUNT + i;
            sum->formula_at = formula_at;
        }
    }

    struct db_metrics *section = output_at(file, struct db_metrics, section_at, 0);
    section->at = metrics_at;
    section->count = profile->metrics.count;
    section->metric_size = sizeof(struct db_metric);
    section->instance_size = sizeof(struct db_instance);
    section->summary_size = sizeof(struct db_summary);
    section->scopes_at = scopes_at;
    section->scope_count = SCOPE_COUNT;
    section->scope_size = sizeof(struct db_scope);
    output_section(file, META_METRICS, section_at);
}

/* Between single quotes, only the quote itself has a meaning in YAML. */
static char *quoted_name(const struct draft *draft, uint32_t place)
{
    AUTO_FREE char *name = db_metric_name(draft->selection->profile, metric_place(draft, place));
    AUTO_FREE char *plain = db_text(name);
    char_vector quoted = {0};

    text_append(&quoted, "'");
    for (const char *at = plain; *at; at++)
        text_append_bytes(&quoted, *at == '\'' ? "''" : at, *at == '\'' ? 2 : 1);
    text_append(&quoted, "'");
    return quoted.items;
}

void write_taxonomy(byte_vector *file, const struct draft *draft)
{
    AUTO_VECTOR char_vector inputs = {0};
    AUTO_VECTOR char_vector roots = {0};

    text_append(&inputs, "version: 0\ninputs:\n");
    text_append(&roots, "roots:\n");
    for (uint32_t place = 0; place < draft->selection->profile->metrics.count; place++) {
        AUTO_FREE char *name = quoted_name(draft, place);
        for (int i = SCOPE_EXECUTION; i > SCOPE_POINT; i--)
            text_format(&inputs,
                        "  - &m%u-%s\n"
                        "    {metric: %s, scope: %s, formula: " IDENTITY_FORMULA
                        ", combine: sum}\n",
                        place, scopes[i].name, name, scopes[i].name);
        text_format(&roots,
                    "  - name: %s\n"
                    "    description: %s\n"
                    "    variants:\n"
                    "      Sum:\n"
                    "        render: [number, percent]\n"
                    "        formula:\n"
                    "          inclusive:\n"
                    "            standard: *m%u-execution\n"
                    "          exclusive:\n"
                    "            custom: *m%u-lex_aware\n"
                    "            standard: *m%u-function\n",
                    name, name, place, place, place);
    }
    vector_append(file, inputs.items, inputs.count);
    vector_append(file, roots.items, roots.count);
}

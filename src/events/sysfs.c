#include "events/sysfs.h"

#include "base/file.h"
#include "base/number_list.h"
#include "base/text.h"

#include <inttypes.h>
#include <strings.h>

#define BLANKS " \t\r\n"
#define DIGITS "0123456789"
#define UNCORE_PREFIX "uncore_"
#define PMU_TYPE_SHIFT 32

static bool read_line(const char *folder, const char *name, char_vector *text)
{
    AUTO_FREE char *path = format_text("%s/%s", folder, name);

    if (!read_file(path, text))
        return false;
    text->items[strcspn(text->items, "\n")] = '\0';
    return true;
}

static int compare_pmus(const void *a, const void *b)
{
    return strverscmp(((const struct pmu *)a)->name, ((const struct pmu *)b)->name);
}

void pmu_list_read(pmu_list *pmus, const char *path)
{
    AUTO_CLOSEDIR DIR *folder = opendir(path);
    AUTO_VECTOR char_vector text = {0};

    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        AUTO_FREE char *own = format_text("%s/%s", path, entry->d_name);
        if (*entry->d_name == '.' || !read_line(own, "type", &text))
            continue;
        struct pmu pmu = {.name = copy_text(entry->d_name),
                          .folder = copy_text(own),
                          .type = strtoul(text.items, NULL, 10)};
        bool lists_cores = read_line(own, "cpus", &text);
        pmu.is_core = lists_cores || strcmp(pmu.name, "cpu") == 0;
        pmu.cpus = copy_text(lists_cores || read_line(own, "cpumask", &text) ? text.items : "");
        vector_push(pmus, pmu);
    }
    vector_sort(pmus, compare_pmus);
    bool is_hybrid = count_core_types(pmus) > 1;
    vector_each (pmu, pmus) {
        pmu->number = (uint32_t)(pmu - pmus->items) + 1;
        if (pmu->is_core && !is_hybrid)
            *pmu->cpus = '\0';
    }
}

size_t count_core_types(const pmu_list *pmus)
{
    size_t count = 0;

    vector_each (pmu, pmus)
        count += pmu->is_core;
    return count;
}

void pmu_list_deinit(pmu_list *pmus)
{
    vector_each (pmu, pmus) {
        free(pmu->name);
        free(pmu->folder);
        free(pmu->cpus);
    }
    vector_deinit(pmus);
}

const struct pmu *pmu_named(const pmu_list *pmus, const char *name, size_t length)
{
    vector_each (pmu, pmus) {
        if (strlen(pmu->name) == length && strncasecmp(pmu->name, name, length) == 0)
            return pmu;
    }
    return NULL;
}

/* The length of a name without a number at its end, such as the _3 of uncore_imc_3. */
static size_t kind_length(const char *name)
{
    size_t length = strlen(name);

    while (length && strchr(DIGITS, name[length - 1]))
        length--;
    return length && name[length] && name[length - 1] == '_' ? length - 1 : strlen(name);
}

static bool are_siblings(const struct pmu *first, const struct pmu *second)
{
    size_t length = kind_length(first->name);

    if (first->is_core || second->is_core)
        return first->is_core && second->is_core;
    return length == kind_length(second->name) && !strncmp(first->name, second->name, length);
}

static bool is_or_starts(const char *own, const char *name, size_t length)
{
    return (length == strlen(own) || length == kind_length(own)) && !strncasecmp(own, name, length);
}

bool pmu_is_meant(const pmu_list *pmus, const struct pmu *pmu, const char *name, size_t length)
{
    const struct pmu *named = pmu_named(pmus, name, length);

    if (named)
        return pmu == named;
    return is_or_starts(pmu->name, name, length) ||
           (starts_with(pmu->name, UNCORE_PREFIX) &&
            is_or_starts(pmu->name + strlen(UNCORE_PREFIX), name, length)) ||
           (pmu->is_core && is_or_starts("cpu", name, length));
}

const struct pmu *pmu_of_code(const pmu_list *pmus, const struct event_code *code)
{
    if (code->pmu)
        return &pmus->items[code->pmu - 1];
    vector_each (pmu, pmus) {
        if (pmu->type == code->type)
            return pmu;
    }
    vector_each (pmu, pmus) {
        if (pmu->is_core && code->is_of_core)
            return pmu;
    }
    return NULL;
}

/* Reads the file of a PMU's subfolder that has a name, in any letter case. */
static bool read_entry(const struct pmu *pmu, const char *kind, const char *name, char_vector *text)
{
    AUTO_FREE char *path = format_text("%s/%s", pmu->folder, kind);
    AUTO_FREE char *real_name = find_name_in_folder(path, name);

    return real_name && read_line(path, real_name, text);
}

/* A format such as "config:0-7,32-35" spreads a value over those bits, lowest first. */
static bool deposit(struct event_code *code, const char *format, uint64_t value)
{
    static const char *const fields[] = {"config:", "config1:", "config2:"};
    AUTO_VECTOR number_list bits = {0};
    size_t field = 0;

    while (field < COUNT_OF(fields) && !starts_with(format, fields[field]))
        field++;
    if (field == COUNT_OF(fields) || !number_list_parse(format + strlen(fields[field]), &bits))
        return false;
    vector_each (range, &bits) {
        for (uint32_t bit = range->first; bit <= range->last && bit < 64; bit++, value >>= 1)
            code->config[field] = (code->config[field] & ~((uint64_t)1 << bit)) | (value & 1)
                                                                                      << bit;
    }
    return value == 0;
}

bool set_pmu_field(const struct pmu *pmu, const char *field, uint64_t value,
                   struct event_code *code)
{
    AUTO_VECTOR char_vector format = {0};

    return read_entry(pmu, "format", field, &format) && deposit(code, format.items, value);
}

static void read_scale(const struct pmu *pmu, const char *name, struct event *event)
{
    AUTO_VECTOR char_vector text = {0};
    AUTO_FREE char *scale = format_text("%s.scale", name);
    AUTO_FREE char *unit = format_text("%s.unit", name);

    if (read_entry(pmu, "events", scale, &text))
        event->scale = strtod(text.items, NULL);
    if (!event->unit && read_entry(pmu, "events", unit, &text))
        event->unit = copy_text(text.items);
}

/* NAME.unit and NAME.scale describe an event and are none. */
static bool read_event_terms(const struct pmu *pmu, const char *name, char_vector *terms)
{
    return !strchr(name, '.') && read_entry(pmu, "events", name, terms);
}

static bool apply_terms(const struct pmu *pmu, const char *terms, bool may_name_event,
                        struct event *event, struct event_code *code, struct error *error);

static bool apply_term(const struct pmu *pmu, char *term, bool may_name_event, struct event *event,
                       struct event_code *code, struct error *error)
{
    AUTO_VECTOR char_vector text = {0};
    char *digits = term;
    const char *key = strsep(&digits, "=");
    uint64_t value = 1;

    term[strcspn(term, BLANKS)] = '\0';
    if (!strcasecmp(key, "name") || (digits && *digits == '?' && !may_name_event))
        return true;
    if (digits && !parse_integer(digits, &value))
        return fail(error, "the value of %s must be a number, not '%s'", key, digits);
    if (!strcasecmp(key, "period") || !strcasecmp(key, "freq")) {
        *(strcasecmp(key, "freq") ? &event->period : &event->rate) = value;
        return value || fail(error, "the %s must be at least 1", key);
    }
    if (!strcasecmp(key, "config") || !strcasecmp(key, "config1") || !strcasecmp(key, "config2")) {
        code->config[strtoul(key + strlen("config"), NULL, 10)] = value;
        return true;
    }
    /* Uncore PMUs have their own word for a counter mask. */
    if (read_entry(pmu, "format", key, &text) ||
        (!strcasecmp(key, "cmask") && read_entry(pmu, "format", "thresh", &text)))
        return deposit(code, text.items, value) ||
               fail(error, "%#" PRIx64 " does not fit %s, which is %s", value, key, text.items);
    if (!digits && may_name_event && read_event_terms(pmu, key, &text)) {
        read_scale(pmu, key, event);
        return apply_terms(pmu, text.items, false, event, code, error);
    }
    return fail(error,
                "the PMU %s has no term or event '%s'; `sonde events --pmu %s` lists its events",
                pmu->name, key, pmu->name);
}

static bool apply_terms(const struct pmu *pmu, const char *terms, bool may_name_event,
                        struct event *event, struct event_code *code, struct error *error)
{
    AUTO_FREE char *copy = copy_text(terms);
    char *rest = NULL;

    for (char *term = strtok_r(copy, ",", &rest); term; term = strtok_r(NULL, ",", &rest)) {
        if (!apply_term(pmu, term + strspn(term, BLANKS), may_name_event, event, code, error))
            return false;
    }
    return true;
}

bool apply_pmu_terms(const struct pmu *pmu, const char *terms, struct event *event,
                     struct event_code *code, struct error *error)
{
    return apply_terms(pmu, terms, true, event, code, error);
}

struct event_code *add_pmu_code(struct event *event, const struct pmu *pmu)
{
    return event_add_code(event,
                          (struct event_code){.type = pmu->type,
                                              .cpus = pmu->cpus,
                                              .pmu = pmu->number,
                                              .is_of_core = pmu->is_core,
                                              .is_per_package = !pmu->is_core && *pmu->cpus});
}

static enum lookup resolve_terms(const pmu_list *pmus, const char *name, struct event *event,
                                 struct error *error)
{
    size_t length = strcspn(name, "/");

    if (!ends_with(name + length + 1, "/"))
        return lookup_failure(error, "'%s' lacks its closing slash, as in cpu/event=0xc2,umask=1/",
                              name);
    AUTO_FREE char *terms =
        format_text("%.*s", (int)strlen(name + length + 1) - 1, name + length + 1);
    vector_each (pmu, pmus) {
        if (pmu_is_meant(pmus, pmu, name, length) &&
            !apply_pmu_terms(pmu, terms, event, add_pmu_code(event, pmu), error))
            return lookup_failure(error, "in '%s', %s", name, error->message);
    }
    return event->code_count ? LOOKUP_FOUND : LOOKUP_UNKNOWN;
}

/* Unrelated PMUs may use one name, as Arm's cores and clusters do. The cores' meaning wins. */
static const struct pmu *first_with_event(const pmu_list *pmus, const char *name)
{
    AUTO_VECTOR char_vector terms = {0};
    const struct pmu *first = NULL;

    vector_each (pmu, pmus) {
        if ((!first || (pmu->is_core && !first->is_core)) && read_event_terms(pmu, name, &terms))
            first = pmu;
    }
    return first;
}

enum lookup sysfs_resolve(const pmu_list *pmus, const char *name, struct event *event,
                          struct error *error)
{
    AUTO_VECTOR char_vector terms = {0};

    if (strchr(name, '/'))
        return resolve_terms(pmus, name, event, error);
    const struct pmu *first = first_with_event(pmus, name);
    if (!first)
        return LOOKUP_UNKNOWN;
    read_scale(first, name, event);
    vector_each (pmu, pmus) {
        if (are_siblings(first, pmu) && read_event_terms(pmu, name, &terms) &&
            !apply_terms(pmu, terms.items, false, event, add_pmu_code(event, pmu), error))
            return LOOKUP_FAILED;
    }
    return LOOKUP_FOUND;
}

void sysfs_each(const struct pmu *pmu, const struct event_visitor *visitor)
{
    AUTO_FREE char *path = format_text("%s/events", pmu->folder);
    CLEANUP(name_list_deinit) name_list names = list_folder(path);
    AUTO_VECTOR char_vector terms = {0};

    vector_each (name, &names) {
        if (!read_event_terms(pmu, *name, &terms))
            continue;
        AUTO_FREE char *typed = format_text("%s/%s/", pmu->name, *name);
        visitor->visit(
            visitor->context,
            &(struct listed_event){.pmu = pmu->name, .name = typed, .description = terms.items});
    }
}

void spread_over_core_types(const pmu_list *pmus, struct event *event)
{
    struct event_code generic = event->codes[0];

    if (count_core_types(pmus) < 2)
        return;
    event_remove_code(event, 0);
    vector_each (pmu, pmus) {
        if (!pmu->is_core)
            continue;
        struct event_code *code = add_pmu_code(event, pmu);
        code->config[0] = generic.config[0];
        if (generic.type != PERF_TYPE_RAW) {
            code->type = generic.type;
            code->config[0] |= (uint64_t)pmu->type << PMU_TYPE_SHIFT;
        }
    }
}

void spread_over_siblings(const pmu_list *pmus, struct event *event)
{
    const struct pmu *first = pmu_of_code(pmus, event->codes);

    vector_each (pmu, pmus) {
        if (!first || first->is_core || pmu == first || !are_siblings(first, pmu))
            continue;
        struct event_code *code = add_pmu_code(event, pmu);
        memcpy(code->config, event->codes[0].config, sizeof code->config);
    }
}

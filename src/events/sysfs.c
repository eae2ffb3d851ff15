#include "events/sysfs.h"

#include "base/file.h"
#include "base/number_list.h"
#include "base/text.h"

#include <inttypes.h>
#include <strings.h>

#define BLANKS " \t\r\n"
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
                          .type = strtoul(text.items, NULL, 10),
                          .cpus = "",
                          .is_core = false};
        pmu.is_core = read_line(own, "cpus", &text);
        if (pmu.is_core || read_line(own, "cpumask", &text))
            snprintf(pmu.cpus, sizeof pmu.cpus, "%s", text.items);
        vector_push(pmus, pmu);
    }
    vector_sort(pmus, compare_pmus);
}

void pmu_list_deinit(pmu_list *pmus)
{
    vector_each (pmu, pmus) {
        free(pmu->name);
        free(pmu->folder);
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
    if (read_entry(pmu, "format", key, &text))
        return deposit(code, text.items, value) ||
               fail(error, "%#" PRIx64 " does not fit %s, which is %s", value, key, text.items);
    if (!digits && may_name_event && read_entry(pmu, "events", key, &text))
        return apply_terms(pmu, text.items, false, event, code, error);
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

static struct event_code *add_code(struct event *event, const struct pmu *pmu)
{
    struct event_code *code = &event->codes[event->code_count++];

    *code = (struct event_code){.type = pmu->type, .is_per_package = !pmu->is_core && *pmu->cpus};
    memcpy(code->cpus, pmu->cpus, sizeof code->cpus);
    return code;
}

static enum lookup resolve_terms(const pmu_list *pmus, const char *name, struct event *event,
                                 struct error *error)
{
    size_t length = strcspn(name, "/");
    const struct pmu *named = pmu_named(pmus, name, length);
    bool means_all_cores = !named && length == strlen("cpu") && !strncasecmp(name, "cpu", length);

    if (!ends_with(name + length + 1, "/"))
        return lookup_failure(error, "'%s' lacks its closing slash, as in cpu/event=0xc2,umask=1/",
                              name);
    AUTO_FREE char *terms =
        format_text("%.*s", (int)strlen(name + length + 1) - 1, name + length + 1);
    vector_each (pmu, pmus) {
        if ((pmu == named || (means_all_cores && pmu->is_core)) &&
            event->code_count < MAX_EVENT_CODES &&
            !apply_terms(pmu, terms, true, event, add_code(event, pmu), error))
            return lookup_failure(error, "in '%s', %s", name, error->message);
    }
    if (!event->code_count)
        return lookup_failure(error, "this machine cannot count %s: it has no PMU named '%.*s'",
                              name, (int)length, name);
    return LOOKUP_FOUND;
}

enum lookup sysfs_resolve(const pmu_list *pmus, const char *name, struct event *event,
                          struct error *error)
{
    AUTO_VECTOR char_vector terms = {0};

    if (strchr(name, '/'))
        return resolve_terms(pmus, name, event, error);
    vector_each (pmu, pmus) {
        bool may_add = event->code_count < MAX_EVENT_CODES && (!event->code_count || pmu->is_core);
        if (may_add && read_entry(pmu, "events", name, &terms) &&
            !apply_terms(pmu, terms.items, false, event, add_code(event, pmu), error))
            return LOOKUP_FAILED;
    }
    return event->code_count ? LOOKUP_FOUND : LOOKUP_UNKNOWN;
}

void sysfs_each(const struct pmu *pmu, const struct event_visitor *visitor)
{
    AUTO_FREE char *path = format_text("%s/events", pmu->folder);
    CLEANUP(name_list_deinit) name_list names = list_folder(path);
    AUTO_VECTOR char_vector terms = {0};

    vector_each (name, &names) {
        /* NAME.unit and NAME.scale describe an event and are none. */
        if (strchr(*name, '.') || !read_line(path, *name, &terms))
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
    size_t core_types = 0;

    vector_each (pmu, pmus)
        core_types += pmu->is_core;
    if (core_types < 2)
        return;
    event->code_count = 0;
    vector_each (pmu, pmus) {
        if (!pmu->is_core || event->code_count == MAX_EVENT_CODES)
            continue;
        struct event_code *code = add_code(event, pmu);
        code->config[0] = generic.config[0];
        if (generic.type != PERF_TYPE_RAW) {
            code->type = generic.type;
            code->config[0] |= (uint64_t)pmu->type << PMU_TYPE_SHIFT;
        }
    }
}

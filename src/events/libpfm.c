#include "events/libpfm.h"

#include "base/text.h"

#include <dlfcn.h>
#include <strings.h>

#include <perfmon/pfmlib.h>

#define LIBRARY "libpfm.so.4"
#define FOREIGN_PMUS_VARIABLE "LIBPFM_ENCODE_INACTIVE"

/* pfm_perf_encode_arg_t, whose header clashes with the kernel's. */
struct perf_encoding {
    struct perf_event_attr *attribute;
    char **full_name;
    size_t size;
    int index;
    int cpu;
    int flags;
    int padding;
};

#define CALL(library, function, ...)                                                               \
    ((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__)

static void *load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD);

    if (library || !(library = dlopen(LIBRARY, RTLD_NOW)))
        return library;
    bool was_set = getenv(FOREIGN_PMUS_VARIABLE);
    setenv(FOREIGN_PMUS_VARIABLE, "1", false);
    ((int (*)(void))dlsym(library, "pfm_initialize"))();
    if (!was_set)
        unsetenv(FOREIGN_PMUS_VARIABLE);
    return library;
}

static bool describe_pmu(void *library, int id, pfm_pmu_info_t *pmu)
{
    *pmu = (pfm_pmu_info_t){.size = sizeof *pmu};
    /* Sonde has the kernel's own events already. */
    return CALL(library, pfm_get_pmu_info, id, pmu) == PFM_SUCCESS &&
           pmu->type != PFM_PMU_TYPE_OS_GENERIC;
}

static bool describe_event(void *library, int index, pfm_event_info_t *event)
{
    *event = (pfm_event_info_t){.size = sizeof *event};
    return CALL(library, pfm_get_event_info, index, PFM_OS_NONE, event) == PFM_SUCCESS;
}

typedef VECTOR(struct unit_mask) mask_list;

static void list_masks(void *library, const pfm_event_info_t *event, mask_list *masks)
{
    masks->count = 0;
    for (int i = 0; i < event->nattrs; i++) {
        pfm_event_attr_info_t attribute = {.size = sizeof attribute};
        if (CALL(library, pfm_get_event_attr_info, event->idx, i, PFM_OS_NONE, &attribute) ==
                PFM_SUCCESS &&
            attribute.type == PFM_ATTR_UMASK)
            vector_push(masks, {.name = attribute.name,
                                .description = attribute.desc,
                                .value = attribute.code,
                                .is_default = attribute.is_dfl});
    }
}

static enum lookup explain(void *library, const char *name, const pfm_event_info_t *event,
                           int failure, struct error *error)
{
    AUTO_VECTOR mask_list masks = {0};
    AUTO_VECTOR char_vector names = {0};

    list_masks(library, event, &masks);
    text_append(&names, "");
    vector_each (mask, &masks)
        text_format(&names, "%s%s", names.count ? ", " : "; its unit masks are ", mask->name);
    if (failure == PFM_ERR_UMASK)
        return lookup_failure(error, "%s needs a unit mask%s", event->name, names.items);
    if (failure == PFM_ERR_ATTR)
        return lookup_failure(error, "%s has a unit mask or modifier that %s lacks%s", name,
                              event->name, names.items);
    if (failure == PFM_ERR_FEATCOMB)
        return lookup_failure(error, "the unit masks or modifiers of %s do not combine", name);
    return lookup_failure(error, "cannot encode %s: %s", name,
                          CALL(library, pfm_strerror, failure));
}

static bool find_event(void *library, const char *name, pfm_event_info_t *event,
                       pfm_pmu_info_t *pmu)
{
    const char *own = strstr(name, "::") ? strstr(name, "::") + 2 : name;
    AUTO_FREE char *bare = format_text("%.*s", (int)(own - name + strcspn(own, ":.")), name);
    int index = CALL(library, pfm_find_event, bare);

    return index >= 0 && describe_event(library, index, event) &&
           describe_pmu(library, event->pmu, pmu);
}

enum lookup libpfm_resolve(const pmu_list *pmus, const char *name, struct event *event,
                           struct error *error)
{
    void *library = load();
    pfm_event_info_t info;
    pfm_pmu_info_t pmu;
    uint64_t registers[8] = {0};
    struct perf_event_attr attribute = {.size = sizeof attribute};
    pfm_pmu_encode_arg_t raw = {
        .codes = registers, .count = COUNT_OF(registers), .size = sizeof raw};
    struct perf_encoding for_perf = {.attribute = &attribute, .size = sizeof for_perf};
    int levels = (event->kernel_only ? 0 : PFM_PLM3) | (event->user_only ? 0 : PFM_PLM0);

    if (!library || !find_event(library, name, &info, &pmu))
        return LOOKUP_UNKNOWN;
    int failure = CALL(library, pfm_get_os_event_encoding, name, levels, PFM_OS_NONE, &raw);
    if (failure == PFM_SUCCESS && pmu.is_present)
        failure =
            CALL(library, pfm_get_os_event_encoding, name, levels, PFM_OS_PERF_EVENT, &for_perf);
    if (failure != PFM_SUCCESS)
        return explain(library, name, &info, failure, error);

    struct event_code code = {.type = attribute.type,
                              .config = {attribute.config, attribute.config1, attribute.config2}};
    if (!pmu.is_present)
        code = (struct event_code){.type = PERF_TYPE_RAW, .config = {registers[0], registers[1]}};
    const struct pmu *own = pmu.is_present ? pmu_of_code(pmus, &code) : NULL;
    if (own)
        memcpy(add_pmu_code(event, own)->config, code.config, sizeof code.config);
    else
        event_add_code(event, code);
    /* libpfm takes the first channel where the name says none. */
    if (own && !strstr(name, "::"))
        spread_over_siblings(pmus, event);
    event->description = copy_text(info.desc);
    event->register_value = registers[0];
    event->is_for_other_cpu = !pmu.is_present;
    return LOOKUP_FOUND;
}

bool libpfm_each(const char *wanted, const struct event_visitor *visitor)
{
    void *library = load();
    AUTO_VECTOR mask_list masks = {0};
    bool found = false;

    for (int id = 0; library && id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t pmu;
        pfm_event_info_t event;
        if (!describe_pmu(library, id, &pmu) ||
            (wanted ? strcasecmp(wanted, pmu.name) != 0 : !pmu.is_present))
            continue;
        found = true;
        for (int index = pmu.first_event; index >= 0 && describe_event(library, index, &event);
             index = CALL(library, pfm_get_event_next, index)) {
            list_masks(library, &event, &masks);
            visitor->visit(visitor->context, &(struct listed_event){.pmu = pmu.name,
                                                                    .name = event.name,
                                                                    .description = event.desc,
                                                                    .masks = masks.items,
                                                                    .mask_count = masks.count,
                                                                    .masks_combine = false});
        }
    }
    return found;
}

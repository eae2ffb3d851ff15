#include "events/presets.h"

#include "base/file.h"

#include <strings.h>
#include <sys/param.h>

#define CACHE_FOLDER "/sys/devices/system/cpu/cpu0/cache"

/* The columns are Intel, AMD and Arm. In the kernel's drivers, `cache-misses` is the last level on
 * Intel, level 2 on Zen and level 1 on Arm; and the "loads" of AMD and Arm include stores. */
static const struct preset presets[] = {
    {"PAPI_L3_TCA",
     "Level 3 accesses",
     {"cache-references", NULL, "l3d_cache"},
     "cache-references",
     3},
    {"PAPI_L3_TCM",
     "Level 3 misses",
     {"cache-misses", NULL, "l3d_cache_refill"},
     "cache-misses",
     3},
    {"PAPI_L3_LDM",
     "Level 3 load misses",
     {"LLC-load-misses", NULL, "l3d_cache_refill_rd"},
     "LLC-load-misses",
     3},
    {"PAPI_L1_DCM",
     "Level 1 data misses",
     {"L1D.REPLACEMENT", "L1-dcache-load-misses", "l1d_cache_refill"},
     "L1-dcache-load-misses",
     0},
    {"PAPI_L1_LDM",
     "Level 1 load misses",
     {"L2_RQSTS.ALL_DEMAND_DATA_RD", NULL, "l1d_cache_refill_rd"},
     "L1-dcache-load-misses",
     0},
    {"PAPI_L1_STM",
     "Level 1 store misses",
     {"L2_RQSTS.ALL_RFO", NULL, "l1d_cache_refill_wr"},
     "L1-dcache-store-misses",
     0},
    {"PAPI_L1_ICM",
     "Level 1 code misses",
     {"L1-icache-load-misses", "L1-icache-load-misses", "L1-icache-load-misses"},
     "L1-icache-load-misses",
     0},
    {"PAPI_LD_INS",
     "Load instructions",
     {"L1-dcache-loads", NULL, "ld_retired"},
     "L1-dcache-loads",
     0},
    {"PAPI_SR_INS",
     "Store instructions",
     {"L1-dcache-stores", NULL, "st_retired"},
     "L1-dcache-stores",
     0},
    {"PAPI_TLB_DM",
     "Data TLB misses",
     {NULL, "dTLB-load-misses", "dTLB-load-misses"},
     "dTLB-load-misses",
     0},
    {"PAPI_TLB_IM",
     "Code TLB misses",
     {"iTLB-load-misses", "iTLB-load-misses", "iTLB-load-misses"},
     "iTLB-load-misses",
     0},
};

static enum cpu_maker own_maker(void)
{
#if defined(__x86_64__)
    if (__builtin_cpu_is("intel"))
        return MAKER_INTEL;
    return __builtin_cpu_is("amd") ? MAKER_AMD : MAKER_UNKNOWN;
#else
    return MAKER_ARM;
#endif
}

struct cpu_traits own_cpu_traits(void)
{
    CLEANUP(name_list_deinit) name_list caches = list_folder(CACHE_FOLDER);
    struct cpu_traits cpu = {.maker = own_maker()};

    vector_each (cache, &caches) {
        AUTO_FREE char *path = format_text(CACHE_FOLDER "/%s/level", *cache);
        long level = read_number(path, 0);
        cpu.cache_levels = MAX(cpu.cache_levels, level);
    }
    return cpu;
}

const struct preset *preset_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(presets); i++) {
        if (strcasecmp(presets[i].name, name) == 0)
            return &presets[i];
    }
    return NULL;
}

const char *preset_event(const struct preset *preset, struct cpu_traits cpu)
{
    /* Only Intel's events mean the last level, whichever that is. */
    bool is_other_level =
        cpu.maker == MAKER_INTEL && preset->cache_level && preset->cache_level != cpu.cache_levels;

    return cpu.maker == MAKER_UNKNOWN || is_other_level ? NULL
                                                        : preset->events[cpu.maker - MAKER_INTEL];
}

void presets_each(const struct event_visitor *visitor)
{
    for (size_t i = 0; i < COUNT_OF(presets); i++)
        visitor->visit(visitor->context,
                       &(struct listed_event){.pmu = PRESET_FAMILY,
                                              .name = presets[i].name,
                                              .description = presets[i].description});
}

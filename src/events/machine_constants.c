#include "events/machine_constants.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/interner.h"
#include "base/text.h"

#include <math.h>
#include <strings.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#define CPU_FOLDER "/sys/devices/system/cpu"
#define TSC_TIMING_NS (20 * MILLISECOND)

/* Each gives NAN if this machine has no such thing. */

static double read_value(const char *path)
{
    AUTO_VECTOR char_vector text = {0};
    uint64_t value;

    return read_file(path, &text) && parse_integer(text.items, &value) ? (double)value : NAN;
}

/* How many different lists of sibling CPUs there are. */
static double count_different(const char *file)
{
    CLEANUP(name_list_deinit) name_list cpus = list_folder(CPU_FOLDER);
    CLEANUP(interner_deinit) struct interner lists;
    AUTO_VECTOR char_vector text = {0};

    interner_init(&lists);
    vector_each (cpu, &cpus) {
        AUTO_FREE char *path = format_text(CPU_FOLDER "/%s/topology/%s", *cpu, file);
        if (read_file(path, &text))
            intern(&lists, text.items);
    }
    return lists.texts.count > 1 ? (double)(lists.texts.count - 1) : NAN;
}

static double cores(void)
{
    return count_different("thread_siblings_list");
}

static double packages(void)
{
    return count_different("core_siblings_list");
}

static double dies(void)
{
    double count = count_different("die_cpus_list");

    return isnan(count) ? packages() : count;
}

static double configured_cpus(void)
{
    return (double)sysconf(_SC_NPROCESSORS_CONF);
}

static double running_cpus(void)
{
    return (double)sysconf(_SC_NPROCESSORS_ONLN);
}

static double smt_is_on(void)
{
    return read_number(CPU_FOLDER "/smt/active", 0) == 1;
}

static double has_persistent_memory(void)
{
    return access("/sys/firmware/acpi/tables/NFIT", F_OK) == 0;
}

static double arm_model(void)
{
    return read_value(CPU_FOLDER "/cpu0/regs/identification/midr_el1");
}

#if defined(__x86_64__)
static double tsc_rate(void)
{
    static double rate;

    if (rate == 0) {
        struct timespec pause = timespec_of(TSC_TIMING_NS);
        uint64_t start_ns = now();
        uint64_t start = __builtin_ia32_rdtsc();
        nanosleep(&pause, NULL);
        rate = (double)(__builtin_ia32_rdtsc() - start) * SECOND / (double)(now() - start_ns);
    }
    return rate;
}

/* Zen 4 shares family 0x19 with Zen 3, which lacks the events for slots. */
static double zen_slots(void)
{
    unsigned signature = 0;
    unsigned unused;

    __get_cpuid(1, &signature, &unused, &unused, &unused);
    unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    unsigned model_series = signature >> 16 & 0xf;
    bool is_zen_3 = model_series != 1 && model_series < 6;
    if (!__builtin_cpu_is("amd"))
        return NAN;
    if (family == 0x19 && !is_zen_3)
        return 6;
    return family == 0x1a && model_series != 5 && model_series < 8 ? 8 : NAN;
}
#endif

static const struct {
    const char *name;
    double (*read)(void);
} constants[] = {
    {"smt_on", smt_is_on},
    {"num_cpus", configured_cpus},
    {"num_cpus_online", running_cpus},
    {"num_cores", cores},
    {"num_dies", dies},
    {"num_packages", packages},
    {"has_pmem", has_persistent_memory},
    {"midr", arm_model},
#if defined(__x86_64__)
    {"system_tsc_freq", tsc_rate},
    {"zen_slots", zen_slots},
#endif
};

/* An Arm core's width. Where types of core differ in it, there is no one answer. */
static double arm_slots(const pmu_list *pmus)
{
    double slots = 0;

    vector_each (pmu, pmus) {
        AUTO_FREE char *path = format_text("%s/caps/slots", pmu->folder);
        if (!pmu->is_core)
            continue;
        double own = read_value(path);
        if (!(own > 0) || (slots > 0 && own != slots))
            return NAN;
        slots = own;
    }
    return slots > 0 ? slots : NAN;
}

bool machine_constant(const pmu_list *pmus, const char *name, double *value, struct error *error)
{
    *value = strcasecmp(name, "slots") ? NAN : arm_slots(pmus);
    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        if (strcasecmp(constants[i].name, name) == 0)
            *value = constants[i].read();
    }
    return !isnan(*value) || fail(error, "this machine has no value for #%s", name);
}

/* The codes of events on CPUs that are not here. The right values follow the kernel's drivers and
 * perf's jevents.py. */
#include "made_up_pmus.h"

/* Each code as TYPE:CONFIG[+CONFIG1][@CPUS], then any scale and unit; or a part of the error. */
static void assert_codes(struct machine *machine, const char *name, const char *expected)
{
    AUTO_VECTOR char_vector text = {0};
    struct event event;
    struct error error;

    if (!event_parse(&event, machine->catalog, name, &error)) {
        if (*expected != '!' || !strstr(error.message, expected + 1))
            fail_msg("%s gave: %s", name, error.message);
        return;
    }
    for (const struct event_code *code = event.codes; code < event.codes + event.code_count;
         code++) {
        text_format(&text, "%s%u:%" PRIx64, text.count ? " " : "", code->type, code->config[0]);
        if (code->config[1])
            text_format(&text, "+%" PRIx64, code->config[1]);
        text_format(&text, "%s%s", *code->cpus ? "@" : "", code->cpus);
    }
    if (event.unit)
        text_format(&text, " %g %s", event.scale, event.unit);
    event_deinit(&event);
    assert_string_equal(text.items, expected);
}

TEST(intels_files_give_the_codes_that_the_kernel_wants)
{
    MACHINE(intel, MAKER_INTEL, "cpu/type 4", INTEL_FORMATS("cpu"),
            "files/core.json {'Events': ["
            "{'EventName': 'INST_RETIRED.ANY', 'EventCode': '0x00', 'UMask': '0x01'},"
            "{'EventName': 'INST_RETIRED.PREC_DIST', 'EventCode': '0x00', 'UMask': '0x01'},"
            "{'EventName': 'CPU_CLK_UNHALTED.THREAD', 'UMask': '0x02'},"
            "{'EventName': 'CPU_CLK_UNHALTED.THREAD_ANY', 'UMask': '0x02', 'AnyThread': '1'},"
            "{'EventName': 'CPU_CLK_UNHALTED.REF_TSC', 'UMask': '0x03'},"
            "{'EventName': 'WIDE.APART', 'EventCode': '0xc4', 'UMask': '0', 'UMaskExt': '0x01'},"
            "{'EventName': 'WIDE.JOINED', 'EventCode': '0xc4', 'UMask': '0x102'}]}");

    assert_codes(&intel, "inst_retired.any", "4:c0");
    assert_codes(&intel, "INST_RETIRED.PREC_DIST", "4:100");
    assert_codes(&intel, "CPU_CLK_UNHALTED.THREAD", "4:3c");
    assert_codes(&intel, "CPU_CLK_UNHALTED.THREAD_ANY", "4:20003c");
    assert_codes(&intel, "CPU_CLK_UNHALTED.REF_TSC", "4:300");
    assert_codes(&intel, "WIDE.APART", "4:100000000c4");
    assert_codes(&intel, "WIDE.JOINED", "4:100000002c4");
    assert_codes(&intel, "cpu/INST_RETIRED.ANY,cmask=2/u", "4:20000c0");
    assert_codes(&intel, "INST_RETIRED.ANY/cmask=2/", "4:20000c0");
    assert_codes(&intel, "cpu/cycles/", "0:0");
    assert_codes(&intel, "cpu/cycles,cmask=1/", "!takes no terms");
}

TEST(each_type_of_core_takes_its_own_file)
{
    MACHINE(hybrid, MAKER_INTEL, "cpu_core/type 4", "cpu_core/cpus 0-3", INTEL_FORMATS("cpu_core"),
            "cpu_atom/type 10", "cpu_atom/cpus 4-7", INTEL_FORMATS("cpu_atom"),
            "files/lake_bigcove_core.json [{'EventName': 'BOTH', 'EventCode': '0x11'}]",
            "files/lake_smallmont_core.json [{'EventName': 'BOTH', 'EventCode': '0x22'},"
            "{'EventName': 'SMALL', 'EventCode': '0x33'}]",
            "files/perf.json [{'EventName': 'BIG', 'EventCode': '0x44', 'Unit': 'cpu_core'}]");

    assert_codes(&hybrid, "BOTH", "4:11@0-3 10:22@4-7");
    assert_codes(&hybrid, "SMALL", "10:33@4-7");
    assert_codes(&hybrid, "BIG", "4:44@0-3");
    assert_codes(&hybrid, "cpu_atom/BOTH/", "10:22@4-7");
    assert_codes(&hybrid, "cpu_core/instructions/", "0:400000001@0-3");
    assert_codes(&hybrid, "cpu_atom/BIG/", "!no such PMU");
}

#define CHANNEL(pmu, type)                                                                         \
    pmu "/type " type, pmu "/cpumask 0,28", INTEL_FORMATS(pmu),                                    \
        pmu "/events/cas_count_read event=4,umask=3", pmu "/events/cas_count_read.unit MiB",       \
        pmu "/events/cas_count_read.scale 6.103515625e-5"

TEST(an_uncore_event_is_all_its_channels_on_their_cpus_and_scaled)
{
    const char *all = "20:304@0,28 21:304@0,28 6.10352e-05 MiB";
    MACHINE(server, MAKER_INTEL, CHANNEL("uncore_imc_0", "20"), CHANNEL("uncore_imc_1", "21"),
            CHANNEL("uncore_imc_free_running_0", "22"),
            "files/uncore.json [{'EventName': 'UNC_M.RD', 'EventCode': '0x4', 'UMask': '0x3',"
            "'Unit': 'iMC', 'ScaleUnit': '64Bytes'},"
            "{'EventName': 'UNC_CHA', 'EventCode': '0x1', 'Unit': 'CHA'}]");

    assert_codes(&server, "cas_count_read", all);
    assert_codes(&server, "uncore_imc/cas_count_read/", all);
    assert_codes(&server, "imc/cas_count_read/", all);
    assert_codes(&server, "uncore_imc_1/cas_count_read/", "21:304@0,28 6.10352e-05 MiB");
    assert_codes(&server, "UNC_M.RD", "20:304@0,28 21:304@0,28 64 Bytes");
    assert_codes(&server, "UNC_CHA", "!no PMU named 'CHA'");
}

#define ARM_PMUS                                                                                   \
    "armv8_pmuv3_0/type 8", "armv8_pmuv3_0/cpus 0-63", "armv8_pmuv3_0/format/event config:0-15",   \
        "armv8_pmuv3_0/events/l3d_cache_refill event=0x2a", "arm_dsu_0/type 9",                    \
        "arm_dsu_0/cpumask 0", "arm_dsu_0/format/event config:0-31",                               \
        "arm_dsu_0/events/l3d_cache_refill event=0x2a"

TEST(arms_files_refer_to_the_architectures_events)
{
    MACHINE(arm, MAKER_ARM, ARM_PMUS, "mapfile.csv #",
            "common.json [{'EventName': 'STALL_BACKEND_MEM', 'EventCode': '0x4005'}]",
            "files/core/stall.json [{'ArchStdEvent': 'stall_backend_mem'}]");

    assert_codes(&arm, "STALL_BACKEND_MEM", "8:4005");
    assert_codes(&arm, "l3d_cache_refill", "8:2a");
}

TEST(a_preset_counts_what_it_names_or_is_refused)
{
    MACHINE(arm, MAKER_ARM, ARM_PMUS);
    MACHINE(amd, MAKER_AMD, "cpu/type 4");
    MACHINE(intel, MAKER_INTEL, "cpu/type 4");
    const struct preset *misses = preset_named("papi_l3_tcm");

    assert_codes(&arm, "PAPI_L3_TCM", "8:2a");
    assert_codes(&arm, "PAPI_L3_TCA", "!it needs l3d_cache,");
    assert_codes(&amd, "PAPI_L3_TCM", "!the nearest is cache-misses");
    assert_codes(&amd, "PAPI_LD_INS", "!the nearest is L1-dcache-loads");
    assert_codes(&amd, "PAPI_L1_DCM", "3:10000");
    assert_codes(&intel, "PAPI_L3_TCM", "0:3");
    assert_codes(&intel, "PAPI_TLB_DM", "!the nearest is dTLB-load-misses");
    assert_null(preset_event(misses, (struct cpu_traits){MAKER_INTEL, 2}));
}

RUN_TESTS(CASE(intels_files_give_the_codes_that_the_kernel_wants),
          CASE(each_type_of_core_takes_its_own_file),
          CASE(an_uncore_event_is_all_its_channels_on_their_cpus_and_scaled),
          CASE(arms_files_refer_to_the_architectures_events),
          CASE(a_preset_counts_what_it_names_or_is_refused))

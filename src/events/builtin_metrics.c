#include "events/builtin_metrics.h"

/* Top-down analysis shares out the pipeline's slots: the chances, several a cycle, to start an
 * operation. Intel's cores from Ice Lake and Tremont on count the four shares themselves. */
#define INTEL_SHARE(name)                                                                          \
    "topdown\\-" name " / (topdown\\-retiring + topdown\\-bad\\-spec + topdown\\-fe\\-bound + "    \
    "topdown\\-be\\-bound)"

/* Those shares cannot be sampled, and most hypervisors hide them. These ordinary events stand in.
 */
#define INTEL_SAMPLED(event) "(" event " / TOPDOWN.SLOTS_P)"
#define INTEL_RETIRING INTEL_SAMPLED("UOPS_RETIRED.SLOTS")
#define INTEL_FRONT_END INTEL_SAMPLED("IDQ_UOPS_NOT_DELIVERED.CORE")
#define INTEL_BACK_END INTEL_SAMPLED("TOPDOWN.BACKEND_BOUND_SLOTS")

/* Earlier Intel cores count the slots of both their threads together. */
#define SCALED(name) "topdown\\-" name " * event_scale(topdown\\-" name ")"
#define OLD_INTEL(slots) "((" slots ") / (" SCALED("total\\-slots") " * #whole_cores))"
#define OLD_RETIRING OLD_INTEL(SCALED("slots\\-retired"))
#define OLD_FRONT_END OLD_INTEL(SCALED("fetch\\-bubbles"))
#define OLD_WASTED                                                                                 \
    OLD_INTEL(SCALED("slots\\-issued") " - " SCALED("slots\\-retired") " + " SCALED(               \
        "recovery\\-bubbles"))

/* Zen 4 and Zen 5. */
#define ZEN(slots) "(" slots ") / (#zen_slots * cycles)"
#define ZEN_DISPATCHED "r7aa"
#define ZEN_RETIRED "rc1"
#define ZEN_EMPTY_SLOTS(mask) ZEN("r10000" mask "a0")

/* Neoverse N2 before r0p3 counts one stalled slot too many in each cycle. */
#define ARM_ERRATUM "(strcmp_cpuid_str(0x410fd490) - strcmp_cpuid_str(0x410fd493)) * cpu_cycles"
#define ARM(slots) "(" slots ") / (#slots * cpu_cycles)"
#define ARM_BUSY "(1 - " ARM("stall_slot - " ARM_ERRATUM) ")"

const struct builtin_metric builtin_metrics[] = {
    {"ipc", "Summary", "", "Instructions a cycle", {"instructions / cycles"}},
    {"cpi", "", "", "Cycles an instruction", {"cycles / instructions"}},
    {"branch_miss_rate",
     "Summary;Branches",
     "100%",
     "Branches that were mispredicted",
     {"branch\\-misses / branches"}},
    {"branch_mpki",
     "Branches",
     "1000",
     "Mispredicted branches in 1,000 instructions",
     {"branch\\-misses / instructions"}},
    {"cache_miss_rate",
     "Summary;Caches",
     "100%",
     "References that missed the last level on Intel, level 2 on Zen, level 1 on Arm",
     {"cache\\-misses / cache\\-references"}},
    {"cache_mpki",
     "Caches",
     "1000",
     "Those misses in 1,000 instructions",
     {"cache\\-misses / instructions"}},
    {"l1d_miss_rate",
     "Caches",
     "100%",
     "Loads that missed the level 1 data cache",
     {"L1\\-dcache\\-load\\-misses / L1\\-dcache\\-loads"}},
    {"llc_miss_rate",
     "Caches",
     "100%",
     "Loads from the last-level cache that missed it",
     {"LLC\\-load\\-misses / LLC\\-loads"}},
    {"dtlb_mpki",
     "Caches",
     "1000",
     "Data TLB misses in 1,000 instructions",
     {"dTLB\\-load\\-misses / instructions"}},

    {"retiring",
     TOP_DOWN_GROUP,
     "100% of slots",
     "Slots that did useful work",
     {INTEL_SHARE("retiring"), INTEL_RETIRING, OLD_RETIRING, ZEN(ZEN_RETIRED),
      ARM_BUSY " * op_retired / op_spec"}},
    {"bad_speculation",
     TOP_DOWN_GROUP,
     "100% of slots",
     "Slots whose work was thrown away",
     {INTEL_SHARE("bad\\-spec"),
      "max(0, 1 - " INTEL_RETIRING " - " INTEL_FRONT_END " - " INTEL_BACK_END ")", OLD_WASTED,
      ZEN(ZEN_DISPATCHED " - " ZEN_RETIRED), ARM_BUSY " * (1 - op_retired / op_spec)"}},
    {"frontend_bound",
     TOP_DOWN_GROUP,
     "100% of slots",
     "Slots for which no instruction was ready",
     {INTEL_SHARE("fe\\-bound"), INTEL_FRONT_END, OLD_FRONT_END, ZEN_EMPTY_SLOTS("01"),
      ARM("stall_slot_frontend - " ARM_ERRATUM)}},
    {"backend_bound",
     TOP_DOWN_GROUP,
     "100% of slots",
     "Slots that waited for memory or an execution unit",
     {INTEL_SHARE("be\\-bound"), INTEL_BACK_END,
      "1 - " OLD_RETIRING " - " OLD_FRONT_END " - " OLD_WASTED, ZEN_EMPTY_SLOTS("1e"),
      ARM("stall_slot_backend")}},
    {"smt_contention",
     "",
     "100% of slots",
     "On Zen, the rest of the slots: those that the core's other thread took",
     {ZEN_EMPTY_SLOTS("60")}},
    {0},
};

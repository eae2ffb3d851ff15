#include "analysis/heap.h"
#include "analysis/openmp/parts.h"

uint32_t whole_function_location(struct profile *profile, uint32_t id)
{
    struct location place = profile->locations.items[id];
    struct frame frame = {.function = profile_outer_function(profile, id)};

    if (place.kind != LOCATION_INSTRUCTION && place.kind != LOCATION_RETURN)
        return id;
    uint32_t whole =
        profile_location(profile, (struct location){.module = place.module,
                                                    .kind = LOCATION_FUNCTION,
                                                    .address = location_code_address(&place)});
    profile_set_frame(profile, whole, profile_frame(profile, frame));
    return whole;
}

void put_openmp_in_context(struct profile *profile, struct search *search)
{
    static const enum marker markers[] = {MARKER_OPENMP_TEAM, MARKER_OPENMP_NO_CALLER,
                                          MARKER_OPENMP_IDLE, MARKER_OPENMP_BARRIER,
                                          MARKER_OPENMP_LOCK, MARKER_UNSAMPLED};
    struct region_sites sites = {0};

    if (!profile_has_openmp(profile))
        return;
    for (size_t i = 0; i < COUNT_OF(markers); i++)
        profile_label_location(profile, profile_marker_location(profile, markers[i]),
                               marker_name(markers[i]));
    lend_block_stacks(profile);
    rewrite_stacks(profile, &sites, search);
    join_workers(profile, &sites);
    take_back_block_stacks(profile);
    map_deinit(&sites.is_seen);
    map_deinit(&sites.regions);
}

/* Machines larger than any that the tests run on, described by numbers or played as streams. */
#include "base/memory.h"
#include "sources/perf/ring_plan.h"
#include "test.h"

static const size_t page_sizes[] = {4 * KIB, 16 * KIB, 64 * KIB};

/* With the kernel's default settings. */
static struct ring_room machine(size_t cpus, size_t page_size, size_t locked_limit, uint32_t ranks)
{
    return (struct ring_room){.page_size = page_size,
                              .free_allowance = (512 * KIB + page_size) * cpus,
                              .locked_limit = locked_limit,
                              .ranks = ranks};
}

/* As the kernel's perf_mmap counts: each ring is a power of two of pages, and one more. */
static size_t locked_by(struct ring_sizes sizes, size_t page_size, size_t cpus)
{
    size_t pages = 0;

    for (size_t ring = 0; ring < (sizes.tasks ? 2 : 1); ring++) {
        size_t data_pages = (ring ? sizes.tasks : sizes.samples) / page_size;
        assert_int_equal(__builtin_popcountll(data_pages), 1);
        pages += data_pages + 1;
    }
    return pages * page_size * cpus;
}

TEST(one_recorder_always_fits_with_half_a_mebibyte_of_samples_for_each_cpu)
{
    const size_t limits[] = {0, 64 * KIB, MIB, 8 * MIB, 64 * MIB};

    for (size_t cpus = 1; cpus <= 1024; cpus++) {
        for (size_t i = 0; i < COUNT_OF(page_sizes) * COUNT_OF(limits); i++) {
            size_t page_size = page_sizes[i % COUNT_OF(page_sizes)];
            struct ring_room room = machine(cpus, page_size, limits[i / COUNT_OF(page_sizes)], 0);
            struct ring_sizes sizes = plan_rings(&room, cpus);
            assert_true(sizes.samples >= 512 * KIB);
            assert_true(locked_by(sizes, page_size, cpus) <=
                        room.free_allowance + room.locked_limit);
        }
    }
}

TEST(rings_are_as_large_as_is_of_use_where_there_is_room)
{
    struct ring_room laptop = machine(2, 4 * KIB, 8 * MIB, 0);
    struct ring_room server = machine(256, 4 * KIB, SIZE_MAX, 0);

    assert_int_equal(plan_rings(&laptop, 2).samples, 4 * MIB);
    assert_int_equal(plan_rings(&laptop, 2).tasks, 256 * KIB);
    assert_int_equal(plan_rings(&server, 256).samples, MIB);
    assert_int_equal(plan_rings(&server, 256).tasks, 64 * KIB);
}

TEST(the_bound_ranks_of_a_node_take_under_half_a_gibibyte_together)
{
    for (uint32_t ranks = 2; ranks <= 256; ranks *= 2) {
        for (size_t i = 0; i < COUNT_OF(page_sizes); i++) {
            struct ring_room room = machine(256, page_sizes[i], SIZE_MAX, ranks);
            size_t own_cpus = 256 / ranks;
            struct ring_sizes sizes = plan_rings(&room, own_cpus);
            assert_false(rings_are_roomy(&room, 256));
            assert_true(rings_are_roomy(&room, own_cpus));
            assert_true(locked_by(sizes, room.page_size, own_cpus) * ranks < 512 * MIB);
        }
    }
}

TEST(bound_ranks_all_fit_the_free_allowance)
{
    for (size_t i = 0; i < COUNT_OF(page_sizes); i++) {
        struct ring_room room = machine(128, page_sizes[i], 64 * KIB, 128);
        struct ring_sizes sizes = plan_rings(&room, 1);
        assert_int_equal(sizes.samples, 512 * KIB);
        assert_true(locked_by(sizes, room.page_size, 1) * 128 <= room.free_allowance);
    }
}

TEST(unbound_ranks_have_rings_on_every_cpu_only_on_a_small_node)
{
    struct ring_room small = machine(16, 4 * KIB, SIZE_MAX, 16);
    struct ring_room large = machine(128, 4 * KIB, SIZE_MAX, 128);

    assert_true(rings_are_roomy(&small, 16));
    assert_true(locked_by(plan_rings(&small, 16), 4 * KIB, 16) * 16 < 512 * MIB);
    /* So small that the preload engine is chosen. */
    assert_true(plan_rings(&large, 128).samples < 512 * KIB);
}

RUN_TESTS(CASE(one_recorder_always_fits_with_half_a_mebibyte_of_samples_for_each_cpu),
          CASE(rings_are_as_large_as_is_of_use_where_there_is_room),
          CASE(the_bound_ranks_of_a_node_take_under_half_a_gibibyte_together),
          CASE(bound_ranks_all_fit_the_free_allowance),
          CASE(unbound_ranks_have_rings_on_every_cpu_only_on_a_small_node))

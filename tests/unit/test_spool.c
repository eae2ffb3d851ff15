/* A spool keeps its contents and its position when it leaves memory. */
#include "base/file.h"
#include "base/text.h"
#include "session/spool.h"
#include "test.h"

#include <unistd.h>

#define WORD_COUNT 1000
#define ROUNDS 600

static bool is_in_memory(int spool)
{
    AUTO_FREE char *link = format_text("/proc/self/fd/%d", spool);
    char target[PATH_MAX] = "";

    assert_true(readlink(link, target, sizeof target - 1) > 0);
    return starts_with(target, "/memfd:");
}

TEST(a_large_spool_moves_to_a_disk_and_stays_whole)
{
    AUTO_CLOSE int spool = spool_create();
    uint32_t words[WORD_COUNT];

    assert_true(is_in_memory(spool));
    for (uint32_t round = 0; round < ROUNDS; round++) {
        off_t earlier_size = file_size(spool);
        for (uint32_t i = 0; i < WORD_COUNT; i++)
            words[i] = round * WORD_COUNT + i;
        assert_true(write_all(spool, words, sizeof words));
        spool_limit_memory(spool, earlier_size, "/no/such/folder/profile");
    }
    assert_false(is_in_memory(spool));
    lseek(spool, 0, SEEK_SET);
    for (uint32_t round = 0; round < ROUNDS; round++) {
        assert_int_equal(read(spool, words, sizeof words), sizeof words);
        for (uint32_t i = 0; i < WORD_COUNT; i++)
            assert_int_equal(words[i], round * WORD_COUNT + i);
    }
}

RUN_TESTS(CASE(a_large_spool_moves_to_a_disk_and_stays_whole))

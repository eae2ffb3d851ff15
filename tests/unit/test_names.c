#include "analysis/names.h"
#include "base/file.h"
#include "runtimes/jit_names.h"
#include "symbols/demangle.h"
#include "test.h"

#include <sys/mman.h>
#include <unistd.h>

TEST(linker_names_become_readable_and_c_names_stay)
{
    static const char *const pairs[][2] = {
        {"a", "a"},
        {"i", "i"},
        {"f", "f"},
        {"_Zebra", "_Zebra"},
        {"main._omp_fn.0", "main._omp_fn.0"},
        {"solve.cold", "solve"},
        {"solve.isra.0.cold", "solve"},
        {"main.partition", "main.partition"},
        {"memcpy@@GLIBC_2.14", "memcpy"},
        {"__grid_MOD_relax", "grid::relax"},
        {"__grid_MOD_relax._omp_fn.1", "grid::relax._omp_fn.1"},
        {"_ZN3foo3barEi.constprop.0", "foo::bar(int)"},
        {"_Z3mixIdET_S0_", "mix<double>(double)"},
        {"_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"},
        {"_RNvCs1234_7mycrate3foo", "mycrate::foo"},
        {"_D4shop4Cart5totalMFiZl", "shop.Cart.total(int)"},
        {"_Dmain", "D main"},
        {"_DYNAMIC", "_DYNAMIC"},
        {"_D3x", "_D3x"},
        {"camlStdlib__List__map_482", "Stdlib.List.map_482"},
        {"camlStdlib__List.map_482", "Stdlib.List.map_482"},
        {"camlGrid__$2b$2b_12", "Grid.++_12"},
        {"caml_alloc__small", "caml_alloc__small"},
        {"camlCase", "camlCase"},
    };
    AUTO_VECTOR char_vector name = {0};

    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        demangle(pairs[i][0], &name);
        assert_string_equal(name.items, pairs[i][1]);
    }
}

TEST(short_names_lose_their_lists_and_nothing_else)
{
    static const char *const pairs[][2] = {
        {"Store<std::pair<int, int> >::add(int) const", "Store<…>::add"},
        {"A::operator()(int)", "A::operator()"},
        {"std::operator<< <char>(std::ostream&)", "std::operator<< <…>"},
        {"A::operator->() const &", "A::operator->"},
        {"(anonymous namespace)::f(void (*)(int))", "f"},
        {"f(int)::{lambda(int)#1}::operator()(int) const", "f::{lambda#1}::operator()"},
        {"g<(1>2)>()", "g<…>"},
        {"<T as core::fmt::Debug>::fmt", "<T as core::fmt::Debug>::fmt"},
        {"main.(*Tree).walk", "main.(*Tree).walk"},
        {"unbalanced<a", "unbalanced<a"},
    };

    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        AUTO_FREE char *name = short_name(pairs[i][0]);
        assert_string_equal(name, pairs[i][1]);
    }
}

static void grow_file(struct jit_names *names, struct jit_file *map, int file, const char *text)
{
    assert_int_equal(write(file, text, strlen(text)), strlen(text));
    jit_names_read(names, map, file);
}

static const char *name_at(const struct jit_names *names, uint64_t address)
{
    const struct jit_symbol *symbol = jit_names_find(names, address, 0);

    return symbol ? symbol->name : "";
}

TEST(a_perf_map_is_followed_as_it_grows_and_bad_lines_are_passed_over)
{
    CLEANUP(jit_names_deinit) struct jit_names names = {0};
    CLEANUP(jit_file_deinit) struct jit_file map = {.format = &perf_map_format};
    int file = memfd_create("map", 0);

    grow_file(&names, &map, file,
              "1000 2000 old one\r\nnonsense\n0 ffffffffffffffff huge\n0x2000 0x10 ne");
    assert_string_equal(name_at(&names, 0x2000), "old one");
    assert_string_equal(name_at(&names, 0x3000), "");
    grow_file(&names, &map, file, "w\n");
    assert_string_equal(name_at(&names, 0x200f), "new");
    assert_string_equal(name_at(&names, 0x2010), "old one");
}

RUN_TESTS(CASE(linker_names_become_readable_and_c_names_stay),
          CASE(short_names_lose_their_lists_and_nothing_else),
          CASE(a_perf_map_is_followed_as_it_grows_and_bad_lines_are_passed_over))

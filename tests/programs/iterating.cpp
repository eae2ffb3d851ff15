// Loops that are written with iterators, or that are in the standard library's algorithms.
#include <algorithm>
#include <list>
#include <numeric>
#include <vector>

#define KEPT extern "C" __attribute__((noinline))

static volatile unsigned long sink;

KEPT void over_list(const std::list<unsigned long> &values)
{
    // loop: over_list
    for (unsigned long value : values)
        sink = sink * 31 + value;
}

KEPT void with_accumulate(const std::vector<unsigned long> &values)
{
    auto mix = [](unsigned long total, unsigned long value) { return total * 37 + value; };
    // loop: with_accumulate
    sink = std::accumulate(values.begin(), values.end(), 0UL, mix);
}

KEPT void with_for_each(const std::vector<unsigned long> &values)
{
    // loop: with_for_each
    std::for_each(values.begin(), values.end(), [](unsigned long value) { sink = sink + value; });
}

int main()
{
    std::vector<unsigned long> values(10000, 7);
    std::list<unsigned long> list(values.begin(), values.end());

    for (int round = 0; round < 6000; round++) {
        over_list(list);
        with_accumulate(values);
        with_for_each(values);
    }
    return 0;
}

// Counts made-up words on a few threads. It is built like any optimized program, with no frame
// pointers, and most of its time goes to functions that the compiler inlines.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace
{

constexpr int thread_count = 2;
constexpr int words_per_thread = 1500000;
constexpr int mixing_rounds = 120;

template <typename Number> Number mix(Number value)
{
    for (int round = 0; round < mixing_rounds; round++)
        value = (value ^ (value >> 29U)) * 0xbf58476d1ce4e5b9U + 1;
    return value;
}

std::string invent_word(std::uint64_t seed)
{
    std::string word;
    for (std::uint64_t bits = mix(seed); word.size() < 4; bits /= 12)
        word += static_cast<char>('a' + bits % 12);
    return word;
}

template <typename Key> class Tally
{
  public:
    void add(const Key &key)
    {
        counts[key]++;
    }

    [[nodiscard]] int highest() const
    {
        int most = 0;
        for (const auto &entry : counts)
            most = std::max(most, entry.second);
        return most;
    }

  private:
    std::map<Key, int> counts;
};

void count_words(int worker, int *highest)
{
    Tally<std::string> tally;
    for (int i = 0; i < words_per_thread; i++)
        tally.add(invent_word(static_cast<std::uint64_t>(worker) * words_per_thread + i));
    *highest = tally.highest();
}

} // namespace

int main()
{
    std::vector<int> highest(thread_count);
    std::vector<std::thread> workers;

    workers.reserve(thread_count);
    for (int worker = 0; worker < thread_count; worker++)
        workers.emplace_back(count_words, worker, &highest[worker]);
    for (std::thread &worker : workers)
        worker.join();
    std::printf("The commonest word came %d times.\n",
                *std::max_element(highest.begin(), highest.end()));
}

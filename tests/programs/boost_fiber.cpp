// Spins on a stack that Boost.Context made.
#include <boost/context/fiber.hpp>

extern "C" __attribute__((noinline)) void spin()
{
    for (volatile long i = 0; i < 200000000; i = i + 1)
        continue;
}

int main()
{
    boost::context::fiber([](boost::context::fiber &&caller) {
        spin();
        return std::move(caller);
    }).resume();
    return 0;
}

// One hot chain of inlined calls, and functions that are easily mixed up. Tests read the line
// numbers from the marks in the comments.
#include "common.h"

namespace shapes
{

template <typename Number> inline __attribute__((always_inline)) void innermost(Number rounds)
{
    BURN(rounds); // mark: innermost
}

struct Middle {
    inline __attribute__((always_inline)) static void pass(long rounds)
    {
        innermost(rounds); // mark: pass
    }
};

KEPT void outer(long rounds)
{
    Middle::pass(rounds); // mark: outer
}

KEPT void overloaded(int rounds)
{
    BURN(rounds);
}

KEPT void overloaded(double rounds)
{
    BURN(static_cast<long>(rounds));
}

} // namespace shapes

extern "C" {

__attribute__((cold)) KEPT void rarely()
{
    STAY();
}

KEPT void with_cold_part(long rounds)
{
    if (rounds > 1000) {
        rarely();
        BURN(rounds);
        rarely();
    }
    BURN(rounds);
}

static KEPT void same_name()
{
    BURN(600000);
}

void call_the_twin();

KEPT void a()
{
    BURN(200001);
}

KEPT void i()
{
    BURN(200002);
}

KEPT void f()
{
    BURN(200003);
}
}

SCENARIO(chain)
{
    FOR_MILLISECONDS(200)
    shapes::outer(400000); // mark: chain
}

SCENARIO(lookalikes)
{
    FOR_MILLISECONDS(700)
    {
        same_name();
        call_the_twin();
        shapes::overloaded(200000);
        shapes::overloaded(200000.0);
        with_cold_part(200000);
        a();
        i();
        f();
    }
}

MAIN(ENTRY(chain), ENTRY(lookalikes))

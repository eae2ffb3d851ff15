// Throws through twenty frames, over and over.
#include "common.h"

#include <stdexcept>

struct Guard {
    ~Guard()
    {
        STAY();
    }
};

KEPT void descend(int depth)
{
    Guard guard;
    if (depth == 0)
        throw std::runtime_error("bottom");
    if (depth > 0)
        descend(depth - 1);
}

int main()
{
    long caught = 0;
    FOR_MILLISECONDS(400)
    {
        for (int i = 0; i < 20; i++) {
            try {
                descend(20);
            } catch (const std::runtime_error &) {
                caught++;
            }
        }
    }
    return caught == 0;
}

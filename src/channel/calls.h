/* The calls that the library can measure by wrapping them. Each family has a header of its own,
 * which says what the details of its calls are. */
#pragma once

enum call_family {
    CALLS_HEAP, /* allocating and freeing: heap_calls.h */
    CALLS_IO,   /* reading and writing: io_calls.h */
};

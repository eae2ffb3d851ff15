/* Files of events and metrics, in the JSON layouts of Intel's perfmon and of perf. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* Added to the events of a perfmon file whose name tells a type of core: the name of its PMU on a
 * hybrid CPU. */
#define CORE_TYPE_KEY "CoreType"

/* The objects of a file, or of a folder's .json files, as one array. Those that refer to an
 * architecture's standard event or metric are completed from it. NULL on failure. */
json_t *read_event_file(const char *path, struct error *error);

/* For looking up names, whose case does not matter. The caller frees it. */
char *lower_case(const char *text);

/* "" if the key is absent or holds no text. */
static inline const char *text_of_key(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

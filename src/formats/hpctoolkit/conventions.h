/* What HPCToolkit's tools take for granted beyond the layout of the files: the names of metrics and
 * of the parts of a thread's identity. Writing and reading share these. */
#pragma once

#include "profile/profile.h"

/* How the description of a database begins if Sonde wrote it. */
#define SONDE_SIGNATURE "Exported by Sonde"

/* The format has no place for processes or the names of threads. So that description goes on with a
 * line for each profile, which ends in one of these. */
#define THREAD_NOTE " is thread %u of process %u: "
#define NO_THREAD_NOTE " is time that no thread is known to have used"

#define NS_A_US 1000
#define US_A_SECOND 1e6

/* hpcprof's kinds, under its numbers. The format allows more, but hpcviewer fails on them. */
enum id_kind {
    ID_SUMMARY,
    ID_NODE,
    ID_RANK,
    ID_THREAD,
    ID_GPU_DEVICE,
    ID_GPU_CONTEXT,
    ID_GPU_STREAM,
    ID_CORE,
    ID_KIND_COUNT,
};

extern const char *const id_kind_names[ID_KIND_COUNT];

/* A metric's name in a database, which ends with its unit. The caller frees it. */
char *db_metric_name(const struct profile *profile, uint32_t metric);
/* The way back: the name and unit that Sonde gives such a metric. The caller frees the name. */
char *sonde_metric_name(const char *db_name, const char **unit);

/* Hatchet and Pipit fail on any text but ASCII, so other bytes become \xNN, as control characters
 * do. The caller frees the result. */
char *db_text(const char *text);

/* HPCToolkit's database, version 4: a folder of files, of which meta.db names the others' contents.
 * docs/hpctoolkit.md says how Sonde's profiles map to it. */
#pragma once

#include "formats/format.h"

bool export_database(const struct export_request *request, struct error *error);

/* `file` is the database's meta.db. */
bool import_database(struct profile *profile, const struct foreign_file *file, struct error *error);

/* The same from the files' contents. `trace` is empty if there is none. */
bool import_database_from(struct profile *profile, const struct foreign_file *meta,
                          struct bytes values, struct bytes trace, struct error *error);

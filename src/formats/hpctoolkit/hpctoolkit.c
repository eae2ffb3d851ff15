#include "formats/hpctoolkit/hpctoolkit.h"

#include "formats/hpctoolkit/db_file.h"

static bool recognize(struct bytes contents)
{
    return is_db_file(contents, META_DB);
}

/* meta.db holds no date, and two runs of one program may have the same. */
const struct format hpctoolkit_format = {.name = "hpctoolkit",
                                         .description =
                                             "for hpcviewer, Hatchet and Pipit: a database folder",
                                         .is_several_files = true,
                                         .needs_loops = true,
                                         .is_undated = true,
                                         .file_in_folder = "meta.db",
                                         .export = export_database,
                                         .recognize = recognize,
                                         .import = import_database};

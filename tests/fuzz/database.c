/* HPCToolkit's database. The input is meta.db, profile.db and trace.db, one after another. */
#include "fuzz.h"

#include "base/file.h"
#include "formats/hpctoolkit/conventions.h"
#include "formats/hpctoolkit/hpctoolkit.h"
#include "formats/hpctoolkit/layout.h"

#include <fcntl.h>

#define FOLDER "database"

/* Takes a file from the end of `rest`. It is a copy, so that the sanitizer sees a read past it. */
static struct bytes take_file(struct bytes *rest, enum db_file_kind kind)
{
    AUTO_FREE char *magic = format_text(DB_MAGIC "%s", db_file_types[kind].tag);
    const uint8_t *start = rest->size ? memmem(rest->data, rest->size, magic, strlen(magic)) : NULL;
    size_t size = start ? rest->size - (size_t)(start - rest->data) : 0;

    rest->size -= size;
    return (struct bytes){.data = size ? copy_bytes(start, size) : NULL, .size = size};
}

static void store(struct bytes contents, enum db_file_kind kind)
{
    AUTO_FREE char *path = format_text(FOLDER "/%s", db_file_types[kind].name);
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (!write_all(file, contents.data, contents.size))
        abort();
}

void fuzz_database(struct bytes input)
{
    CLEANUP(profile_deinit) struct profile profile;
    struct bytes rest = input;
    struct bytes trace = take_file(&rest, TRACE_DB);
    struct bytes values = take_file(&rest, PROFILE_DB);
    struct foreign_file meta = {.contents = take_file(&rest, META_DB), .path = FOLDER "/meta.db"};
    struct error error;

    profile_init(&profile);
    if (import_database_from(&profile, &meta, values, trace, &error)) {
        mkdir(FOLDER, 0700);
        store(meta.contents, META_DB);
        store(values, PROFILE_DB);
        store(trace, TRACE_DB);
        use_profile(FOLDER, input);
    }
    free((void *)meta.contents.data);
    free((void *)values.data);
    free((void *)trace.data);
}

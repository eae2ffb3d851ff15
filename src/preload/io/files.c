/* Which file each descriptor stands for. */
#include "preload/io/io.h"

#include <string.h>

#define RECENT_NAMES 256
#define KNOWN_INODES 1024
#define DESCRIPTOR_FOLDER "/proc/thread-self/fd/"
#define CUT_MARK "..."
#define DELETED_MARK " (deleted)"

/* The two are written apart, so `check` is their exclusive or, and a torn pair matches nothing. */
struct known_inode {
    _Atomic uint64_t file;
    _Atomic uint64_t check;
};

_Atomic uint64_t files_by_descriptor[NAMED_DESCRIPTORS];

static atomic_uint descriptor_limit; /* none from here on is remembered */
static _Atomic uint64_t recently_sent[RECENT_NAMES];
static struct budget lookups = {.interval_ns = SECOND_NS / 2000, .burst = 4096};
static atomic_bool is_short_of_lookups;
static struct known_inode known_inodes[KNOWN_INODES];

struct name_note {
    struct io_note note;
    char name[IO_NAME_ROOM];
};

static uint64_t remember(int descriptor, uint64_t file)
{
    unsigned limit = descriptor_limit;

    if ((unsigned)descriptor >= NAMED_DESCRIPTORS)
        return IO_FILE_OTHER;
    while (limit <= (unsigned)descriptor &&
           !atomic_compare_exchange_weak(&descriptor_limit, &limit, descriptor + 1))
        continue;
    files_by_descriptor[descriptor] = file;
    return file;
}

void forget_files(unsigned first, unsigned last)
{
    for (unsigned descriptor = first; descriptor <= last && descriptor < descriptor_limit;
         descriptor++)
        atomic_store_explicit(&files_by_descriptor[descriptor], IO_FILE_UNKNOWN,
                              memory_order_relaxed);
}

/* Gives the name's length, or zero. */
static size_t read_name(int descriptor, char name[IO_NAME_ROOM])
{
    char path[sizeof DESCRIPTOR_FOLDER + 10] = DESCRIPTOR_FOLDER;
    char *end = path + strlen(DESCRIPTOR_FOLDER) + 1;

    for (int rest = descriptor / 10; rest; rest /= 10)
        end++;
    for (int rest = descriptor; end > path + strlen(DESCRIPTOR_FOLDER); rest /= 10)
        *--end = (char)('0' + rest % 10);
    long length = system_call(SYS_readlinkat, AT_FDCWD, path, name, IO_NAME_ROOM);
    if (length == IO_NAME_ROOM)
        memcpy(name + length - strlen(CUT_MARK), CUT_MARK, sizeof CUT_MARK - 1);
    /* A file stays one file when it is unlinked while open. */
    long kept = length - (long)strlen(DELETED_MARK);
    if (kept > 0 && memcmp(name + kept, DELETED_MARK, strlen(DELETED_MARK)) == 0)
        return kept;
    return length > 0 ? length : 0;
}

static bool has_prefix(const char *name, size_t length, const char *prefix)
{
    return length >= strlen(prefix) && memcmp(name, prefix, strlen(prefix)) == 0;
}

static uint64_t file_named(const char *name, size_t length)
{
    uint64_t hash = 0;

    if (!length)
        return IO_FILE_OTHER;
    if (has_prefix(name, length, "pipe:"))
        return IO_FILE_PIPE;
    if (has_prefix(name, length, "socket:"))
        return IO_FILE_SOCKET;
    for (size_t i = 0; i < length; i++)
        hash = mix_bits(hash + (unsigned char)name[i]);
    return hash < IO_FIRST_NAMED_FILE ? IO_FIRST_NAMED_FILE : hash;
}

static uint64_t look_up_by_name(int descriptor)
{
    struct name_note named = {.note.kind = IO_NOTE_NAME};
    size_t length = read_name(descriptor, named.name);
    uint64_t file = file_named(named.name, length);
    _Atomic uint64_t *sent = &recently_sent[file % RECENT_NAMES];

    named.note.file = file;
    if (file >= IO_FIRST_NAMED_FILE && *sent != file &&
        send_call_note(CALLS_IO, &named, sizeof named.note + length))
        *sent = file;
    return file;
}

/* An inode's number is soon used again, but then it has another time of change. */
static uint64_t identity_of(const struct stat *status)
{
    uint64_t changed_ns = status->st_ctim.tv_sec * SECOND_NS + status->st_ctim.tv_nsec;

    return mix_bits(mix_bits(mix_bits(status->st_dev) + status->st_ino) + changed_ns);
}

/* A server may open the same few files for each request. Their inodes take a tenth of the time of
 * their names. */
static uint64_t look_up_by_inode(int descriptor, bool may_read_name)
{
    struct stat status = {0};

    if (system_call(SYS_newfstatat, descriptor, "", &status, AT_EMPTY_PATH) != 0)
        return IO_FILE_OTHER;
    if (S_ISSOCK(status.st_mode))
        return IO_FILE_SOCKET;
    uint64_t identity = identity_of(&status);
    struct known_inode *known = &known_inodes[identity % KNOWN_INODES];
    uint64_t file = known->file;
    if ((file ^ known->check) == identity)
        return file;
    if (!may_read_name)
        return IO_FILE_OTHER;
    file = look_up_by_name(descriptor);
    /* Files of no type share one inode, and one that has just changed may share its coarse time. */
    if ((S_ISREG(status.st_mode) || S_ISCHR(status.st_mode)) &&
        (uint64_t)status.st_ctim.tv_sec + 1 < read_clock_ns(CLOCK_REALTIME) / SECOND_NS) {
        known->file = file;
        known->check = file ^ identity;
    }
    return file;
}

uint64_t look_up_file(int descriptor)
{
    return remember(descriptor, is_short_of_lookups ? look_up_by_inode(descriptor, true)
                                                    : look_up_by_name(descriptor));
}

uint64_t look_up_file_within_budget(int descriptor, bool is_urgent, uint64_t time_ns)
{
    if (budget_spend(&lookups, 1, is_urgent, time_ns))
        return look_up_file(descriptor);
    is_short_of_lookups = true;
    return remember(descriptor, look_up_by_inode(descriptor, false));
}

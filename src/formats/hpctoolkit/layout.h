/* The records of HPCToolkit's database, version 4.0, as its files hold them. A field named `..._at`
 * is an offset from the start of the file, or zero for none. Later minor versions may lengthen a
 * record, so each list states the size of its own. */
#pragma once

#include <stdint.h>

#define PACKED __attribute__((packed))

#define DB_MAGIC "HPCTOOLKIT"
#define DB_MAJOR_VERSION 4
#define DB_FOOTER_SIZE 8
#define DB_ALIGNMENT 8

enum db_file_kind {
    META_DB,    /* names, metrics and the tree of calling contexts */
    PROFILE_DB, /* each thread's costs */
    CCT_DB,     /* the same costs, by context */
    TRACE_DB,   /* the contexts that each thread was in, over time */
    DB_FILE_KIND_COUNT,
};

enum db_section_number {
    META_GENERAL,
    META_ID_KINDS,
    META_METRICS,
    META_CONTEXTS,
    META_STRINGS,
    META_MODULES,
    META_FILES,
    META_FUNCTIONS,
    META_SECTION_COUNT,
    PROFILE_INFOS = 0,
    PROFILE_ID_TUPLES,
    PROFILE_SECTION_COUNT,
    ONLY_SECTION = 0, /* of cct.db and trace.db */
};

struct db_file_type {
    const char *name;
    const char *tag;
    const char *footer;
    unsigned section_count;
};

extern const struct db_file_type db_file_types[DB_FILE_KIND_COUNT];

/* A db_span for each section follows it. */
struct db_header {
    char magic[10];
    char tag[4];
    uint8_t major_version;
    uint8_t minor_version;
};

struct db_span {
    uint64_t size;
    uint64_t at;
};

/* How the sections of modules, source files and functions begin. */
struct db_table {
    uint64_t at;
    uint32_t count;
    uint16_t record_size;
};

/* How the sections of profile.db, cct.db and trace.db begin. */
struct db_list {
    uint64_t at;
    uint32_t count;
    uint8_t record_size;
};

struct db_general {
    uint64_t title_at;
    uint64_t description_at;
};

struct db_id_kinds {
    uint64_t names_at;
    uint8_t count;
};

struct db_metrics {
    uint64_t at;
    uint32_t count;
    uint8_t metric_size;
    uint8_t instance_size;
    uint8_t summary_size;
    uint64_t scopes_at;
    uint16_t scope_count;
    uint8_t scope_size;
};

struct db_metric {
    uint64_t name_at;
    uint64_t instances_at;
    uint64_t summaries_at;
    uint16_t instance_count;
    uint16_t summary_count;
};

/* A scope says which of a context's descendants count towards its value. */
enum db_scope_type {
    SCOPE_TYPE_CUSTOM,
    SCOPE_TYPE_POINT,      /* none */
    SCOPE_TYPE_EXECUTION,  /* all */
    SCOPE_TYPE_TRANSITIVE, /* those that have one bit of `propagation` all the way up */
};

struct db_scope {
    uint64_t name_at;
    uint8_t type;
    uint8_t propagation_bit;
};

/* One metric in one scope, and the ID that its values go by. */
struct db_instance {
    uint64_t scope_at;
    uint16_t id;
};

/* The same for a statistic over all threads. */
struct db_summary {
    uint64_t scope_at;
    uint64_t formula_at;
    uint8_t combination; /* zero for a sum */
    uint16_t id;
};

#define DB_FILE_IS_COPIED 1

/* A module or a source file. */
struct db_path {
    uint32_t flags;
    uint64_t path_at;
};

struct db_function {
    uint64_t name_at;
    uint64_t module_at;
    uint64_t address;
    uint64_t file_at;
    uint32_t line;
    uint32_t flags;
};

struct db_entries {
    uint64_t at;
    uint16_t count;
    uint8_t record_size;
};

enum db_entry_type {
    ENTRY_UNKNOWN, /* unwinding did not reach the thread's start */
    ENTRY_MAIN_THREAD,
    ENTRY_OTHER_THREAD,
    ENTRY_TYPE_COUNT,
};

/* A root of the tree. */
struct db_entry {
    struct db_span children;
    uint32_t id;
    uint16_t type;
    uint64_t name_at;
};

/* Which words follow a context, in this order. */
enum db_context_flag {
    HAS_FUNCTION = 1 << 0, /* a function */
    HAS_LINE = 1 << 1,     /* a source file and a line */
    HAS_ADDRESS = 1 << 2,  /* a module and a link address */
};

enum db_relation {
    RELATION_NESTED, /* the parent encloses it in the source */
    RELATION_CALL,
    RELATION_INLINED_CALL,
};

enum db_context_type {
    CONTEXT_FUNCTION,
    CONTEXT_LOOP,
    CONTEXT_LINE,
    CONTEXT_INSTRUCTION,
};

/* ID 0 is the root above the entries, and has no record. */
struct db_context {
    struct db_span children;
    uint32_t id;
    uint8_t flags;
    uint8_t relation;
    uint8_t type;
    uint8_t word_count;
    uint16_t propagation;
};

/* A sparse matrix: its values row after row, and where each row that has any begins. */
struct db_block {
    uint64_t value_count;
    uint64_t values_at;
    uint32_t row_count;
    uint64_t rows_at;
};

/* In profile.db a row is a context. */
struct PACKED db_context_row {
    uint32_t context;
    uint64_t first_value;
};

struct PACKED db_metric_value {
    uint16_t id;
    double value;
};

/* In cct.db a row is a metric. */
struct PACKED db_metric_row {
    uint16_t id;
    uint64_t first_value;
};

struct PACKED db_profile_value {
    uint32_t profile;
    double value;
};

#define DB_PROFILE_IS_SUMMARY 1

/* The costs of one thread. Profile 0 is the summary of the others. */
struct db_profile {
    struct db_block block;
    uint64_t id_tuple_at;
    uint32_t flags;
};

/* That many db_ids follow it, such as a node, a rank and a thread. */
struct db_id_tuple {
    uint16_t count;
    uint16_t unused[3];
};

#define DB_ID_IS_PHYSICAL 1

struct db_id {
    uint8_t kind;
    uint16_t flags;
    uint32_t logical;
    uint64_t physical;
};

struct db_traces {
    struct db_list list;
    uint64_t first_ns;
    uint64_t last_ns;
};

struct db_trace {
    uint32_t profile;
    uint64_t begin_at;
    uint64_t end_at;
};

/* Context 0 says that the thread was not running. */
struct PACKED db_event {
    uint64_t time_ns; /* since 1970 */
    uint32_t context;
};

/* The files that `pack` found in a folder, and the samples that they form. */
#pragma once

#include "data/sample.h"

#include <shardfeed/tools.h>

/* What a file's name says of its content. The lines of JSON Lines and CSV can be samples. */
typedef enum shf_table_kind {
    SHF_NO_TABLE,
    SHF_TABLE_JSONL,
    SHF_TABLE_JSON, /* JSON Lines only if its content says so */
    SHF_TABLE_CSV,
    SHF_TABLE_COLUMNAR /* such as Parquet; it cannot be read */
} shf_table_kind;

/* Strings are offsets into the folder's `names`: see shf_folder_text(). */
typedef struct shf_loose_file {
    size_t path, key, field;
    size_t lines_key; /* its key if it is split into lines; 0 unless it is named like a table */
    shf_table_kind kind;
    struct shf_csv_header *header; /* of a CSV that has been split; else NULL */
    uint64_t original_key_hash;    /* a hash of the key as it was before its dots became _ */
    uint64_t label;                /* the name of its class; after numbering, the class's number */
    bool is_lines;
    int spool_fd; /* a plain copy of JSON Lines that are remote or compressed; else -1 */
} shf_loose_file;

/* A sample is `count` neighbouring files from `file` on. If `line` is not 0, it is that line of the
 * file instead: `count` bytes at `offset`. */
typedef struct shf_loose_sample {
    uint32_t file;
    bool replaced_surrogate; /* in its text; set by the thread that loads it */
    uint64_t count, offset, line;
} shf_loose_sample;

/* One value of `array-field`. */
typedef struct shf_array_field {
    char *member, *field;
    shf_dtype dtype;
    bool has_dtype;
} shf_array_field;

struct shf_folder {
    shf_context *context;
    shf_buf names;
    shf_loose_file *files;
    size_t file_count, file_capacity;
    shf_loose_sample *samples;
    size_t count, capacity;
    shf_strings classes; /* before numbering, only the top folders without files */
    shf_array_field *arrays;
    size_t array_count;
    bool has_classes, warned_of_no_text, warned_of_surrogate;
};

static inline const char *shf_folder_text(const shf_folder *folder, size_t at) {
    return folder->names.data + at;
}

/* Whether a file of this kind, with a key of its own, is to be a sample for each line or row. */
static inline bool shf_folder_splits(const shf_folder *folder, shf_table_kind kind) {
    uint64_t tables = folder->context->config->tables;
    if (kind == SHF_NO_TABLE || kind == SHF_TABLE_JSON)
        return false;
    return kind == SHF_TABLE_JSONL || tables == SHF_TABLES_ROWS ||
           (tables == SHF_TABLES_AUTO && !folder->has_classes);
}

/* `name` is the file's path below the root. */
shf_status shf_folder_add_file(shf_folder *folder, const char *path, const char *name,
                               shf_error *err);
shf_status shf_folder_add_sample(shf_folder *folder, shf_loose_sample sample, shf_error *err);

/* Adds the files of folders, patterns and single files. */
shf_status shf_folder_add_inputs(shf_folder *folder, const char *const *inputs, size_t count,
                                 shf_error *err);

/* Adds every file below `root`. Their names start after `unnamed` bytes of their paths, or with
 * SIZE_MAX, after `root`. */
shf_status shf_folder_walk(shf_folder *folder, const char *root, size_t unnamed, shf_error *err);

/* The length of the ending, such as ".jsonl.gz", that makes a name that of JSON Lines; or 0. */
size_t shf_jsonl_suffix(const char *name, size_t length);

/* The same for any kind of table. */
size_t shf_table_suffix(shf_table_kind *kind, const char *name, size_t length);

/* Whether a local file starts with two lines that each look like a JSON object. */
bool shf_has_json_lines(const char *path);

/* Parses `array-field` into the folder's `arrays`. */
shf_status shf_array_fields_parse(shf_folder *folder, shf_error *err);

/* Sets an npy field from a member of the JSON object in `line`, and cuts that member out. */
shf_status shf_array_field_take(shf_sample *sample, const shf_array_field *array, shf_buf *line,
                                shf_error *err);

/* Adds a sample for each line of a file that is not blank. */
shf_status shf_folder_add_lines(shf_folder *folder, size_t file, shf_error *err);

/* Sets a sample's fields from one line, which a zero byte must follow. `*replaced_surrogate` says
 * whether half a surrogate pair became U+FFFD in `txt`. */
shf_status shf_jsonl_parse_line(shf_sample *sample, bool *replaced_surrogate, const char *line,
                                size_t size, const char *text_field, shf_error *err);

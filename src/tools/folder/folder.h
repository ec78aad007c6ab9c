/* The files that `pack` found in a folder, and the samples that they form. */
#pragma once

#include "data/sample.h"

#include <shardfeed/tools.h>

/* Strings are offsets into the folder's `names`: see shf_folder_text(). */
typedef struct shf_loose_file {
    size_t path, key, field;
    size_t lines_key; /* its key if it is split into lines; 0 unless it is named like JSON Lines */
    uint64_t original_key_hash; /* a hash of the key as it was before its dots became _ */
    uint64_t label;             /* the name of its class; after numbering, the class's number */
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

struct shf_folder {
    shf_context *context;
    shf_buf names;
    shf_loose_file *files;
    size_t file_count, file_capacity;
    shf_loose_sample *samples;
    size_t count, capacity;
    shf_strings classes; /* before numbering, only the top folders without files */
    bool has_classes, warned_of_no_text, warned_of_surrogate;
};

static inline const char *shf_folder_text(const shf_folder *folder, size_t at) {
    return folder->names.data + at;
}

/* `name` is the file's path below the root. */
shf_status shf_folder_add_file(shf_folder *folder, const char *path, const char *name,
                               shf_error *err);
shf_status shf_folder_add_sample(shf_folder *folder, shf_loose_sample sample, shf_error *err);

/* Adds every file below `root`. */
shf_status shf_folder_walk(shf_folder *folder, const char *root, shf_error *err);

/* The length of the ending, such as ".jsonl.gz", that makes a name that of JSON Lines; or 0. */
size_t shf_jsonl_suffix(const char *name, size_t length);

/* Adds a sample for each line of a file that is not blank. */
shf_status shf_folder_add_lines(shf_folder *folder, size_t file, shf_error *err);

/* Sets a sample's fields from one line, which a zero byte must follow. `*replaced_surrogate` says
 * whether half a surrogate pair became U+FFFD in `txt`. */
shf_status shf_jsonl_parse_line(shf_sample *sample, bool *replaced_surrogate, const char *line,
                                size_t size, const char *text_field, shf_error *err);

/* The inside of a folder of loose files. */
#ifndef SHF_TOOLS_FOLDER_FOLDER_H
#define SHF_TOOLS_FOLDER_FOLDER_H

#include "core/context.h"
#include "data/sample.h"

#include <shardfeed/tools.h>

/* Texts are places in the folder's `names`. */
typedef struct shf_loose_file {
    size_t path, key, field;
    size_t lines_key; /* its key if it is split into lines; 0 unless it is named like JSON Lines */
    uint64_t origin;  /* a hash of the key as it was before its dots became _ */
    uint64_t label;   /* the name of its class, and later its number */
    bool is_lines;
    int spool; /* a plain copy of JSON Lines that are remote or compressed; else -1 */
} shf_loose_file;

/* A sample: so many neighbouring files; or, if `line` is not 0, so many bytes of one. */
typedef struct shf_loose_sample {
    uint32_t file;
    bool mended; /* its text had half a surrogate pair; set by the thread that loads it */
    uint64_t count, offset, line;
} shf_loose_sample;

struct shf_folder {
    shf_context *context;
    shf_buf names;
    shf_loose_file *files;
    size_t file_count, file_capacity;
    shf_loose_sample *samples;
    size_t count, capacity;
    shf_strings classes; /* until they are numbered, the top folders that gave no file */
    bool has_classes;
};

static inline const char *shf_folder_text(const shf_folder *folder, size_t at) {
    return folder->names.data + at;
}

/* `name` is its path below the root. */
shf_status shf_folder_add_file(shf_folder *folder, const char *path, const char *name,
                               shf_error *err);
shf_status shf_folder_add_sample(shf_folder *folder, shf_loose_sample sample, shf_error *err);

/* Adds every file below `root`. */
shf_status shf_folder_walk(shf_folder *folder, const char *root, shf_error *err);

/* The length of the ending, such as ".jsonl.gz", that makes a name that of JSON Lines; or 0. */
size_t shf_jsonl_suffix(const char *name, size_t length);

/* Adds a sample for each line of a file that is not blank. */
shf_status shf_folder_add_lines(shf_folder *folder, size_t file, shf_error *err);

/* Gives a sample the fields of one line, which a zero byte must follow. It sets `*mended` if half a
 * surrogate pair became U+FFFD in `txt`. */
shf_status shf_jsonl_parse_line(shf_sample *sample, bool *mended, const char *line, size_t size,
                                const char *text_field, shf_error *err);

#endif

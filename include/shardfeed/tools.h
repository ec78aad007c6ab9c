/* For those who make and debug datasets: what is behind pack, check and preview. */
#ifndef SHARDFEED_TOOLS_H
#define SHARDFEED_TOOLS_H

#include <shardfeed/loader.h>

/* Loose files as samples, for a writer. Files that share a key are one sample, and each line of a
 * JSON Lines file (.jsonl or .ndjson; or those or .json, compressed) is one, as is each row of a
 * CSV file. */
typedef struct shf_folder shf_folder;

/* `path` is a local folder, a table at any URL, or a pattern. It lists everything at once, by the
 * "packing" options, `rename`, `include` and `exclude`, and warns of what it leaves out. */
SHF_API shf_status shf_folder_open(shf_folder **out, shf_context *context, const char *path,
                                   shf_error *err);

/* The same for several. Keys are then paths below the deepest folder that holds them all. */
SHF_API shf_status shf_folder_open_list(shf_folder **out, shf_context *context,
                                        const char *const *inputs, size_t count, shf_error *err);
SHF_API void shf_folder_free(shf_folder *folder);
SHF_API uint64_t shf_folder_sample_count(const shf_folder *folder);

/* The path or URL of a file that it will read, lent; NULL past the last. */
SHF_API const char *shf_folder_file(const shf_folder *folder, size_t index);

/* With `class-folders`, the name of a class, lent; NULL past the last. */
SHF_API const char *shf_folder_class(const shf_folder *folder, size_t number);

/* The samples, sorted by key and a file's lines in order, or with any `shuffle` all permuted by the
 * seed. Files are read on the context's threads, and errors follow `on-error`. The folder must
 * outlive the iterator. */
SHF_API shf_status shf_folder_samples(shf_iter **out, shf_folder *folder, shf_error *err);

/* Only the library makes these. */
typedef struct shf_field_summary {
    const char *name;
    uint64_t samples; /* that have it */
    uint64_t bytes, smallest, largest;
} shf_field_summary;

/* Only the library makes these. */
typedef struct shf_summary {
    uint64_t shards, checked;
    uint64_t samples, bytes; /* that could be read; of their fields */
    uint64_t errors, warnings;
    uint64_t fewest, most; /* samples in a shard that could be read to its end */
    size_t field_count;
    const shf_field_summary *const *fields;
} shf_summary;

/* All three run on the caller's thread, in the order of the shards, and may be NULL. */
typedef struct shf_checker {
    size_t size; /* sizeof(shf_checker) */
    void *user;
    void (*problem)(const shf_error *problem, bool is_error, void *user);
    void (*progress)(const shf_summary *so_far, void *user); /* it has no fields yet */
    void (*summary)(const shf_summary *all, void *user);
} shf_checker;

/* Reads every shard, several at once, and reports every problem. With `decode` it decodes too. It
 * refuses `sort` and `mode`, and otherwise fails only if the check itself cannot go on. */
SHF_API shf_status shf_source_check(shf_source *source, const shf_checker *checker, shf_error *err);

/* Writes a contact sheet of the next `count` samples of a loader that decodes, in place of anything
 * at `url`. That ends with .png; or with .html, for one with keys, labels and text. */
SHF_API shf_status shf_loader_preview(shf_loader *loader, const char *url, size_t count,
                                      shf_error *err);

#endif

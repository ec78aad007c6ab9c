/* Finds files and objects by wildcard, and the shards in a directory. */
#pragma once

#include "core/context.h"

/* Whether `url` is a plain path, or in a bucket; and whether it also has *, ? or [ in it. */
bool shf_glob_can_list(const char *url);
bool shf_glob_applies(const char *url);

/* Adds the matches, sorted bytewise. No match is an error. A file or a leading directory that
 * exists under the very name is taken as it is. */
shf_status shf_glob(shf_strings *out, shf_context *context, const char *pattern, shf_error *err);

/* Expands the braces of the `pattern` option into globs for file names. */
shf_status shf_name_patterns(shf_strings *out, const shf_config *config, shf_error *err);

/* As in a shell, a wildcard does not match a leading dot. */
bool shf_name_matches(const shf_strings *patterns, const char *name);

/* Whether a name looks like a shard's, so that leaving it out deserves a warning. */
bool shf_name_is_archive(const char *name);

/* Calls `visit` with the name of everything in `path` that is not known to be a directory. */
typedef shf_status (*shf_visit_fn)(const char *name, void *user, shf_error *err);
shf_status shf_directory_visit(const char *path, shf_visit_fn visit, void *user, shf_error *err);

/* Adds the directory's shards, sorted bytewise. It warns of archives that `pattern` leaves out. */
shf_status shf_directory_list(shf_strings *out, shf_context *context, const char *path,
                              shf_error *err);

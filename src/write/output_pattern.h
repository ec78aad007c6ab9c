/* Parses a writer's pattern, and makes and recognises its shards' names. Zeroed, the struct is
 * ready. */
#pragma once

#include "util/buf.h"

typedef struct shf_output_pattern {
    shf_buf before, after; /* the pattern, on each side of its number */
    shf_buf query;         /* of a web URL, from its "?"; it follows `after` */
    shf_buf stem; /* of the manifest's and attachments' names; empty if they have no folder */
    bool numbered;
    bool to_pipe; /* to standard output or a command */
    int width;
} shf_output_pattern;

/* Call shf_output_pattern_free() even if this fails. */
shf_status shf_output_pattern_parse(shf_output_pattern *pattern, const char *text, shf_error *err);
void shf_output_pattern_free(shf_output_pattern *pattern);

bool shf_output_pattern_is_local(const shf_output_pattern *pattern);

/* Appends the URL of a shard. */
void shf_output_pattern_shard(shf_buf *out, const shf_output_pattern *pattern, uint64_t number);

/* Whether `url`, however it is spelt, is one of the shards; if so, sets `*number`. */
bool shf_output_pattern_find(uint64_t *number, const shf_output_pattern *pattern, const char *url);

/* Whether the endings alone show that two URLs are different files. This spares most of a large
 * folder's files a system call. */
bool shf_names_differ(const char *first, const char *second);

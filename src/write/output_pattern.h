/* The names that a writer's pattern stands for. Zeroed, it is ready to be parsed into. */
#ifndef SHF_WRITE_OUTPUT_PATTERN_H
#define SHF_WRITE_OUTPUT_PATTERN_H

#include "util/buf.h"

typedef struct shf_output_pattern {
    shf_buf before, after; /* the pattern, on each side of its number */
    shf_buf query;         /* of a web URL, from its "?"; it follows `after` */
    shf_buf stem;          /* of the files that go with the shards; empty if they have no place */
    bool numbered;
    bool streams; /* to standard output or a command */
    int width;
} shf_output_pattern;

/* Call shf_output_pattern_free() even if this fails. */
shf_status shf_output_pattern_parse(shf_output_pattern *naming, const char *pattern,
                                    shf_error *err);
void shf_output_pattern_free(shf_output_pattern *naming);

/* Adds the URL of a shard. */
void shf_output_pattern_shard(shf_buf *out, const shf_output_pattern *naming, uint64_t number);

/* Whether `url` is one of the shards, however it is spelt, and which. */
bool shf_output_pattern_find(uint64_t *number, const shf_output_pattern *naming, const char *url);

/* The length of a URL without the query that a web URL may have. */
size_t shf_url_bare_length(const char *url);

/* Whether their endings show that two URLs are different files. It spares most of a large
 * folder's files a look at the disk. */
bool shf_names_differ(const char *first, const char *second);

#endif

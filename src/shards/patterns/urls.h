/* A list of URLs that stores patterns, not their expansions. Zeroed, it is empty and ready. */
#pragma once

#include "shards/manifest.h"

typedef struct shf_urls {
    struct shf_url_group *groups;
    size_t group_count, capacity;
    uint64_t count;
    uint64_t counted;    /* how many come from manifests */
    bool lists_sidecars; /* a name that ends with .json may be JSON Lines, as NeMo's are */

    /* Only in a spec. */
    const shf_strings *mirrors; /* their prefixes, borrowed; URLs are stored with the first */
    bool untrusted;             /* pipe: commands are refused */
} shf_urls;

/* Splits a source on "::" and replaces the variables in each piece. */
shf_status shf_split_source(shf_strings *out, const char *source, shf_error *err);

/* Adds a pattern whose variables have been replaced: ~, then braces, then wildcards. A pattern
 * that is just a directory stands for the shards in it, and a manifest for those that it lists. */
shf_status shf_urls_add(shf_urls *urls, shf_context *context, const char *pattern, shf_error *err);

/* Takes over `*names`, which it zeroes, and adds them sorted and without repeats. */
shf_status shf_urls_add_set(shf_urls *urls, shf_strings *names, shf_error *err);

/* Adds URL number `index` to `out`, once for each mirror. */
shf_status shf_urls_get(shf_strings *out, const shf_urls *urls, uint64_t index, shf_error *err);

/* Adds a manifest whose text has been read, and overwrites that text. */
shf_status shf_urls_add_manifest(shf_urls *urls, shf_context *context, const char *url,
                                 shf_buf *text, shf_error *err);

/* As shf_manifest_shard_info(). False if the URL is not from a manifest. */
bool shf_urls_shard_info(const shf_urls *urls, uint64_t index, shf_shard_info *out,
                         shf_buf *offsets);

/* Makes the shard's view, if its URL is from a view. */
shf_status shf_urls_shard_view(shf_shard_view **out, const shf_urls *urls, uint64_t index,
                               shf_error *err);

void shf_urls_free(shf_urls *urls);
#define SHF_AUTO_URLS SHF_CLEANUP(shf_urls_free) shf_urls

/* Finds whether `pattern` expands to one URL, and if so adds it to `out`. */
shf_status shf_pattern_single(bool *single, shf_buf *out, const char *pattern,
                              const shf_config *config, shf_error *err);

/* Adds the path of `url` if it is a local directory. Returns whether it is. */
bool shf_url_is_directory(shf_buf *path, const char *url);

/* Remembers where URLs' redirects led. A shard that is read in spans is opened once for each span,
 * and a service may limit the rate of the requests that it redirects. Zeroed, it is empty. */
#pragma once

#include "util/buf.h"
#include "util/hash_table.h"

typedef struct shf_redirects {
    shf_hash_table by_url; /* indexes into `entries` */
    struct shf_redirect *entries;
    size_t count, capacity, bytes;
} shf_redirects;

/* Returns the target, which is valid until the next change; or "". */
const char *shf_redirects_find(const shf_redirects *redirects, const char *url);

/* A target of "" forgets the redirect. So does a lack of memory. */
void shf_redirects_set(shf_redirects *redirects, const char *url, const char *target);
void shf_redirects_free(shf_redirects *redirects);

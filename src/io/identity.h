/* The one test that an object has not been replaced between two looks at it. */
#pragma once

#include <shardfeed/error.h>

/* What tells one version of an object from another. */
typedef struct shf_identity {
    uint64_t size;     /* or SHF_UNKNOWN */
    uint64_t version;  /* a hash of the ETag or, without one, `modified`; or 0 if unknown */
    uint64_t modified; /* a hash of Last-Modified, or a file's time; or 0 if unknown */
} shf_identity;

#define SHF_NO_IDENTITY ((shf_identity){.size = SHF_UNKNOWN})

/* From a reply's size and headers. An absent header is "". */
shf_identity shf_identity_of_reply(uint64_t size, const char *etag, const char *last_modified);

/* Whether anything that both of them know shows a change. */
bool shf_identity_differs(shf_identity first, shf_identity second);

/* Whether they know anything in common, so that a change could have shown. */
bool shf_identity_is_comparable(shf_identity first, shf_identity second);

/* The error for a change. Its `os_error` is ESTALE, which keeps the read from going on at a mirror
 * and joining two versions. */
shf_status shf_error_object_changed(shf_error *err);

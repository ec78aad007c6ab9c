/* Compares the sizes, ETags and times of objects. */
#include "io/identity.h"

#include "util/random.h"

#include <errno.h>
#include <string.h>

static uint64_t hash_header(const char *value) {
    return *value ? shf_hash(value, strlen(value)) : 0;
}

shf_identity shf_identity_of_reply(uint64_t size, const char *etag, const char *last_modified) {
    return (shf_identity){.size = size,
                          .version = hash_header(*etag ? etag : last_modified),
                          .modified = hash_header(last_modified)};
}

bool shf_identity_differs(shf_identity first, shf_identity second) {
    if (first.size != SHF_UNKNOWN && second.size != SHF_UNKNOWN && first.size != second.size)
        return true;
    if (!first.version || !second.version || first.version == second.version)
        return false;
    /* If only one of the replies had an ETag, the other's version is its time. */
    return first.version != second.modified && first.modified != second.version;
}

bool shf_identity_is_comparable(shf_identity first, shf_identity second) {
    return (first.size != SHF_UNKNOWN && second.size != SHF_UNKNOWN) ||
           (first.version && second.version);
}

shf_status shf_error_object_changed(shf_error *err) {
    shf_error_set(err, SHF_ERR_IO,
                  "the object has changed on the server or the disk while it was being read; read "
                  "it again once it has settled");
    err->os_error = ESTALE;
    return SHF_ERR_IO;
}

/* The rule that takes a member's path to a key and a field name. */
#pragma once

#include "util/util.h"

typedef enum shf_name_kind {
    SHF_NAME_FIELD,
    SHF_NAME_HIDDEN, /* litter from a file manager, which must not split a sample */
    SHF_NAME_OTHER   /* no dot, or webdataset's __meta__ convention */
} shf_name_kind;

static inline bool shf_name_is_meta(const char *name) {
    size_t first = name[0] == '_' && name[1] == '_' ? strcspn(name, "/") : 0;
    return first >= 4 && name[first - 1] == '_' && name[first - 2] == '_';
}

/* The key is the path up to the first dot of its last component. */
static inline shf_name_kind shf_name_split(size_t *key_length, const char *name, size_t length) {
    const char *slash = memrchr(name, '/', length);
    size_t at = slash ? (size_t)(slash + 1 - name) : 0;
    const char *dot = memchr(name + at, '.', length - at);
    *key_length = dot ? (size_t)(dot - name) : length;
    if (name[at] == '.' ||
        (at >= 9 && (shf_starts_with(name, "__MACOSX/") || strstr(name, "/__MACOSX/"))))
        return SHF_NAME_HIDDEN;
    return !dot || shf_name_is_meta(name) ? SHF_NAME_OTHER : SHF_NAME_FIELD;
}

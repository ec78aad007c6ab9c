/* Parses PAX records: "LENGTH KEY=VALUE\n", where LENGTH counts the whole record's bytes. */
#include "tar/formats/pax.h"

#include "util/error.h"
#include "util/util.h"

#include <stdlib.h>

void shf_overrides_free(shf_overrides *overrides) {
    shf_buf_free(&overrides->name);
    shf_buf_free(&overrides->target);
    free(overrides->sparse.numbers);
}

static shf_status bad_record(shf_error *err) {
    return shf_fail(err, SHF_ERR_FORMAT,
                    "a PAX header is damaged; copy or download the shard again");
}

/* If the record starts with `prefix`, moves past it. */
static inline bool skip_prefix(const char **at, const char *end, const char *prefix) {
    size_t length = strlen(prefix);
    if ((size_t)(end - *at) < length || memcmp(*at, prefix, length) != 0)
        return false;
    *at += length;
    return true;
}

static shf_status set_text(shf_buf *out, const char *at, const char *end, shf_error *err) {
    shf_buf_cut(out, 0);
    shf_buf_add(out, at, strnlen(at, (size_t)(end - at)));
    return shf_buf_check(out, err);
}

static shf_status apply_record(shf_overrides *out, const char *at, const char *end,
                               shf_error *err) {
    if (skip_prefix(&at, end, "path="))
        return out->name_is_final ? SHF_OK : set_text(&out->name, at, end, err);
    if (skip_prefix(&at, end, "linkpath="))
        return set_text(&out->target, at, end, err);
    if (skip_prefix(&at, end, "size=")) {
        out->has_size = at < end;
        return at == end || shf_decimal(&out->size, at, (size_t)(end - at)) ? SHF_OK
                                                                            : bad_record(err);
    }
    if (skip_prefix(&at, end, "GNU.sparse.name=")) {
        out->name_is_final = true;
        return set_text(&out->name, at, end, err);
    }
    const char *equals = memchr(at, '=', (size_t)(end - at));
    if (!equals)
        return bad_record(err);
    if (!skip_prefix(&at, equals, "GNU.sparse."))
        return SHF_OK;
    return shf_sparse_record(&out->sparse, at, (size_t)(equals - at), equals + 1,
                             (size_t)(end - equals - 1), err);
}

shf_status shf_pax_parse(shf_overrides *out, const char *data, size_t size, shf_error *err) {
    while (size && *data) {
        size_t length = 0, digits = 0;
        for (; digits < size && shf_is_digit(data[digits]) && length <= size; digits++)
            length = length * 10 + (size_t)(data[digits] - '0');
        if (length > size || length < digits + 3 || data[digits] != ' ' || data[length - 1] != '\n')
            return bad_record(err);
        SHF_TRY(apply_record(out, data + digits + 1, data + length - 1, err));
        data += length;
        size -= length;
    }
    /* Zeros may pad the records, but may not hide more of them. */
    for (; size; size--)
        if (*data++)
            return bad_record(err);
    return SHF_OK;
}

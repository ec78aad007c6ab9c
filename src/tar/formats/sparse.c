/* Collects a sparse member's map, and lays its pieces out between zeros. */
#include "tar/formats/sparse.h"

#include "util/error.h"
#include "util/util.h"

enum {
    MAX_NUMBERS = 1 << 22,
    OLD_MAP_AT = 386,
    OLD_MORE_AT = 482,
    OLD_SIZE_AT = 483,
    OLD_NUMBER = 12,
    OLD_EXTRA_PIECES = 21
};

static shf_status bad_map(shf_error *err) {
    return shf_fail(err, SHF_ERR_FORMAT,
                    "the map of this sparse member is damaged; pack the shard again");
}

bool shf_decimal(uint64_t *out, const char *text, size_t length) {
    *out = 0;
    for (size_t i = 0; i < length; i++) {
        if (!shf_is_digit(text[i]))
            return false;
        *out = shf_add_capped(shf_mul_capped(*out, 10), (uint64_t)(text[i] - '0'));
    }
    *out = shf_min(*out, (uint64_t)1 << 62);
    return length > 0;
}

static shf_status add_number(shf_sparse *sparse, uint64_t number, shf_error *err) {
    if (sparse->count == MAX_NUMBERS)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "this sparse member has over %d pieces; pack it without --sparse",
                        MAX_NUMBERS / 2);
    if (!shf_array_reserve(&sparse->numbers, &sparse->capacity, sparse->count + 1, sizeof number))
        return shf_error_nomem(err);
    sparse->numbers[sparse->count++] = number;
    return SHF_OK;
}

static shf_status add_list(shf_sparse *sparse, const char *at, const char *end, shf_error *err) {
    shf_status status = SHF_OK;
    while (at < end && !status) {
        const char *comma = memchr(at, ',', (size_t)(end - at));
        comma = comma ? comma : end;
        uint64_t number;
        status = shf_decimal(&number, at, (size_t)(comma - at)) ? add_number(sparse, number, err)
                                                                : bad_map(err);
        at = comma + 1;
    }
    return status;
}

shf_status shf_sparse_record(shf_sparse *sparse, const char *key, size_t key_length,
                             const char *value, size_t length, shf_error *err) {
#define KEY_IS(name) (key_length == strlen(name) && memcmp(key, name, key_length) == 0)
    sparse->active = true;
    if (KEY_IS("size") || KEY_IS("realsize"))
        return shf_decimal(&sparse->size, value, length) ? SHF_OK : bad_map(err);
    if (KEY_IS("offset") || KEY_IS("numbytes") || KEY_IS("map"))
        return add_list(sparse, value, value + length, err);
    if (KEY_IS("major"))
        sparse->map_in_data = !(length == 1 && *value == '0');
    return SHF_OK;
#undef KEY_IS
}

static shf_status add_old_pieces(shf_sparse *sparse, const char *at, size_t pieces,
                                 shf_error *err) {
    shf_status status = SHF_OK;
    for (size_t i = 0; i < 2 * pieces && *at && !status; i++, at += OLD_NUMBER) {
        uint64_t number;
        status = shf_tar_number(&number, at, OLD_NUMBER) ? add_number(sparse, number, err)
                                                         : bad_map(err);
    }
    return status;
}

shf_status shf_sparse_from_header(shf_sparse *sparse, const shf_tar_header *header,
                                  shf_input *input, shf_error *err) {
    const char *block = (const char *)header;
    sparse->active = true;
    if (!shf_tar_number(&sparse->size, block + OLD_SIZE_AT, OLD_NUMBER))
        return bad_map(err);
    shf_status status = add_old_pieces(sparse, block + OLD_MAP_AT, 4, err);
    for (bool more = block[OLD_MORE_AT]; more && !status;) {
        char extra[SHF_BLOCK];
        status = shf_input_read(input, extra, sizeof extra, err);
        if (!status) {
            status = add_old_pieces(sparse, extra, OLD_EXTRA_PIECES, err);
            more = extra[(size_t)2 * OLD_EXTRA_PIECES * OLD_NUMBER];
        }
    }
    return status;
}

/* Reads one line of a PAX 1.0 map, which must end within `*left` bytes. */
static shf_status read_line(uint64_t *number, shf_input *input, uint64_t *left, shf_error *err) {
    size_t longest = shf_min(24, *left);
    shf_status status = shf_input_peek(input, longest, err);
    if (status || shf_input_available(input) < longest)
        return status ? status : SHF_END;
    const char *text = shf_input_data(input), *end = memchr(text, '\n', longest);
    if (!end || !shf_decimal(number, text, (size_t)(end - text)))
        return bad_map(err);
    shf_input_consume(input, (size_t)(end + 1 - text));
    *left -= (uint64_t)(end + 1 - text);
    return SHF_OK;
}

static shf_status read_map(shf_sparse *sparse, shf_input *input, uint64_t *left, shf_error *err) {
    uint64_t before = *left, pieces = 0, number;
    shf_status status = read_line(&pieces, input, left, err);
    for (uint64_t i = 0; !status && i < 2 * pieces; i++) {
        status = read_line(&number, input, left, err);
        if (!status)
            status = add_number(sparse, number, err);
    }
    uint64_t padding = shf_tar_padded(before - *left) - (before - *left);
    if (status || padding > *left)
        return status ? status : bad_map(err);
    *left -= padding;
    return shf_input_skip(input, padding, err);
}

shf_status shf_sparse_read(shf_sparse *sparse, shf_input *input, uint64_t stored, char *out,
                           shf_error *err) {
    shf_status status = sparse->map_in_data ? read_map(sparse, input, &stored, err) : SHF_OK;
    uint64_t filled = 0;
    for (size_t i = 0; !status && i + 1 < sparse->count; i += 2) {
        uint64_t offset = sparse->numbers[i], length = sparse->numbers[i + 1];
        if (offset < filled || offset + length > sparse->size || length > stored)
            return bad_map(err);
        memset(out + filled, 0, offset - filled);
        status = shf_input_read(input, out + offset, length, err);
        filled = offset + length;
        stored -= length;
    }
    if (status || stored || sparse->count % 2)
        return status ? status : bad_map(err);
    memset(out + filled, 0, sparse->size - filled);
    return SHF_OK;
}

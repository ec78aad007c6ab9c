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
    while (at < end) {
        const char *comma = memchr(at, ',', (size_t)(end - at));
        size_t length = (size_t)((comma ? comma : end) - at);
        uint64_t number;
        if (!shf_decimal(&number, at, length))
            return bad_map(err);
        SHF_TRY(add_number(sparse, number, err));
        at += length + 1;
    }
    return SHF_OK;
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
    for (size_t i = 0; i < 2 * pieces && *at; i++, at += OLD_NUMBER) {
        uint64_t number;
        if (!shf_tar_number(&number, at, OLD_NUMBER))
            return bad_map(err);
        SHF_TRY(add_number(sparse, number, err));
    }
    return SHF_OK;
}

shf_status shf_sparse_from_header(shf_sparse *sparse, const shf_tar_header *header,
                                  shf_input *input, shf_error *err) {
    const char *block = (const char *)header;
    sparse->active = true;
    if (!shf_tar_number(&sparse->size, block + OLD_SIZE_AT, OLD_NUMBER))
        return bad_map(err);
    SHF_TRY(add_old_pieces(sparse, block + OLD_MAP_AT, 4, err));
    for (bool more = block[OLD_MORE_AT]; more;) {
        char extra[SHF_BLOCK];
        SHF_TRY(shf_input_read(input, extra, sizeof extra, err));
        SHF_TRY(add_old_pieces(sparse, extra, OLD_EXTRA_PIECES, err));
        more = extra[(size_t)2 * OLD_EXTRA_PIECES * OLD_NUMBER];
    }
    return SHF_OK;
}

/* Reads one line of a PAX 1.0 map, which must end within `*left` bytes. */
static shf_status read_line(uint64_t *number, shf_input *input, uint64_t *left, shf_error *err) {
    size_t longest = shf_min(24, *left);
    SHF_TRY(shf_input_peek(input, longest, err));
    if (shf_input_available(input) < longest)
        return SHF_END;
    const char *text = shf_input_data(input), *end = memchr(text, '\n', longest);
    if (!end || !shf_decimal(number, text, (size_t)(end - text)))
        return bad_map(err);
    shf_input_consume(input, (size_t)(end + 1 - text));
    *left -= (uint64_t)(end + 1 - text);
    return SHF_OK;
}

static shf_status read_map(shf_sparse *sparse, shf_input *input, uint64_t *left, shf_error *err) {
    uint64_t before = *left, pieces = 0, number;
    SHF_TRY(read_line(&pieces, input, left, err));
    for (uint64_t i = 0; i < 2 * pieces; i++) {
        SHF_TRY(read_line(&number, input, left, err));
        SHF_TRY(add_number(sparse, number, err));
    }
    uint64_t padding = shf_tar_padded(before - *left) - (before - *left);
    if (padding > *left)
        return bad_map(err);
    *left -= padding;
    return shf_input_skip(input, padding, err);
}

shf_status shf_sparse_read(shf_sparse *sparse, shf_input *input, uint64_t stored, char *out,
                           shf_error *err) {
    if (sparse->map_in_data)
        SHF_TRY(read_map(sparse, input, &stored, err));
    uint64_t filled = 0;
    for (size_t i = 0; i + 1 < sparse->count; i += 2) {
        uint64_t offset = sparse->numbers[i], length = sparse->numbers[i + 1];
        if (offset < filled || offset + length > sparse->size || length > stored)
            return bad_map(err);
        memset(out + filled, 0, offset - filled);
        SHF_TRY(shf_input_read(input, out + offset, length, err));
        filled = offset + length;
        stored -= length;
    }
    if (stored || sparse->count % 2)
        return bad_map(err);
    memset(out + filled, 0, sparse->size - filled);
    return SHF_OK;
}

/* Reads and writes lengths, as npy files of uint32 or float64. The header is the one that
 * numpy.save() writes, so it is compared, not parsed. */
#include "index/lengths.h"

#include "index/offsets.h"
#include "index/view/picks.h"
#include "io/mirrors.h"
#include "io/sink/sink.h"
#include "io/url.h"
#include "util/util.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { HEADER_SIZE = 128, PREAMBLE_SIZE = 10 };

void shf_lengths_url(shf_buf *out, const char *offsets_url, const char *expression) {
    size_t end = shf_url_bare_length(offsets_url);
    size_t suffix = strlen(".idx");
    bool has_suffix = end >= suffix && memcmp(offsets_url + end - suffix, ".idx", suffix) == 0;
    shf_buf_add(out, offsets_url, has_suffix ? end - suffix : end);
    shf_buf_printf(out, ".len-%08" PRIx64 ".npy%s", shf_hash(expression, strlen(expression)) >> 32,
                   offsets_url + end);
}

uint64_t shf_lengths_total(const double *lengths, uint64_t count) {
    uint64_t total = 0;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t whole = (uint64_t)lengths[i];
        if ((double)whole != lengths[i])
            return SHF_UNKNOWN;
        total = shf_add_capped(total, whole);
    }
    return total <= SHF_MAX_LISTED_SIZE ? total : SHF_UNKNOWN;
}

static void make_header(char *out, size_t item_size, uint64_t count) {
    static const char preamble[PREAMBLE_SIZE] = {
        '\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, HEADER_SIZE - PREAMBLE_SIZE, 0};
    char *text = out + PREAMBLE_SIZE;
    memcpy(out, preamble, sizeof preamble);
    size_t length =
        (size_t)snprintf(text, HEADER_SIZE - PREAMBLE_SIZE,
                         "{'descr': '<%s', 'fortran_order': False, 'shape': (%" PRIu64 ",), }",
                         item_size == sizeof(uint32_t) ? "u4" : "f8", count);
    memset(text + length, ' ', HEADER_SIZE - PREAMBLE_SIZE - length);
    out[HEADER_SIZE - 1] = '\n';
}

shf_status shf_lengths_write(shf_io *io, const char *url, const double *lengths, uint64_t count,
                             shf_error *err) {
    SHF_AUTO_BUF file = {0};
    bool are_small_integers = shf_lengths_total(lengths, count) != SHF_UNKNOWN;
    for (uint64_t i = 0; i < count; i++)
        are_small_integers &= lengths[i] <= UINT32_MAX;
    size_t item_size = are_small_integers ? sizeof(uint32_t) : sizeof(double);
    char *at = shf_buf_extend(&file, HEADER_SIZE + count * item_size);
    if (!at)
        return shf_error_nomem(err);
    make_header(at, item_size, count);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t bits = (uint64_t)lengths[i];
        if (!are_small_integers)
            memcpy(&bits, &lengths[i], sizeof bits);
        bits = htole64(bits);
        memcpy(at + HEADER_SIZE + i * item_size, &bits, item_size);
    }
    return shf_store_whole(io, url, file.data, file.size, err);
}

static shf_status not_the_lengths(uint64_t samples, shf_error *err) {
    shf_error_set(err, SHF_ERR_FORMAT,
                  "these are not the lengths of %" PRIu64 " samples, as the manifest has it",
                  samples);
    return shf_index_is_stale(err);
}

static shf_status read_exactly(void *out, shf_stream *stream, size_t size, uint64_t samples,
                               shf_error *err) {
    size_t done = 0;
    for (size_t got = 1; got && done < size; done += got) {
        struct iovec rest = {(char *)out + done, size - done};
        SHF_TRY(shf_stream_read(stream, &rest, 1, &got, err));
    }
    return done == size ? SHF_OK : not_the_lengths(samples, err);
}

static bool is_header_of(const char *header, size_t item_size, uint64_t count) {
    char expected[HEADER_SIZE];
    make_header(expected, item_size, count);
    return memcmp(header, expected, HEADER_SIZE) == 0;
}

/* The stored items fill the start of `lengths`, so they are widened from the end. */
static bool convert_in_place(double *lengths, uint64_t count, size_t item_size) {
    bool are_valid = true;
    for (uint64_t i = count; i--;) {
        if (item_size == sizeof(uint32_t)) {
            uint32_t whole;
            memcpy(&whole, (char *)lengths + i * sizeof whole, sizeof whole);
            lengths[i] = le32toh(whole);
        } else {
            uint64_t bits;
            memcpy(&bits, &lengths[i], sizeof bits);
            bits = le64toh(bits);
            memcpy(&lengths[i], &bits, sizeof bits);
            are_valid &= lengths[i] >= 0 && lengths[i] <= SHF_MAX_LENGTH;
        }
    }
    return are_valid;
}

static shf_status read_items(double *out, shf_stream *stream, uint64_t samples, uint64_t first,
                             uint64_t count, shf_error *err) {
    char header[HEADER_SIZE];
    SHF_TRY(read_exactly(header, stream, HEADER_SIZE, samples, err));
    size_t item_size = sizeof(uint32_t);
    if (!is_header_of(header, item_size, samples))
        item_size = sizeof(double);
    if (!is_header_of(header, item_size, samples))
        return not_the_lengths(samples, err);
    if (first)
        SHF_TRY(shf_stream_seek(stream, HEADER_SIZE + first * item_size, err));
    SHF_TRY(read_exactly(out, stream, count * item_size, samples, err));
    return convert_in_place(out, count, item_size) ? SHF_OK : not_the_lengths(samples, err);
}

shf_status shf_lengths_read(double *out, shf_io *io, const char *url, uint64_t samples,
                            uint64_t first, uint64_t count, shf_error *err) {
    shf_io own = {.context = io->context,
                  .config = io->config,
                  .cancel = io->cancel,
                  .fail_fast = io->fail_fast,
                  .span_to = HEADER_SIZE + sizeof(double) * (first + count)};
    shf_stream *stream;
    shf_status status = shf_stream_open(&stream, &own, url, err);
    if (!status)
        status = read_items(out, stream, samples, first, count, err);
    if (status == SHF_ERR_NOT_FOUND)
        shf_error_append(err, "; the manifest names these lengths, so copy them along with it, or "
                              "run `shardfeed index` again");
    shf_stream_close(stream);
    return shf_located(err, url, status);
}

typedef struct request {
    double *out;
    uint64_t samples, first, count;
} request;

static shf_status read_from_mirror(shf_io *io, const char *url, size_t index, void *user,
                                   shf_error *err) {
    const request *self = user;
    (void)index;
    return shf_lengths_read(self->out, io, url, self->samples, self->first, self->count, err);
}

static shf_status read_listed(request wanted, shf_io *io, const shf_listed_lengths *lengths,
                              shf_error *err) {
    SHF_AUTO_BUF url = {0};
    SHF_AUTO_STRINGS urls = {0};
    shf_url_join(&url, lengths->base, lengths->name);
    SHF_TRY(shf_buf_check(&url, err));
    SHF_TRY(shf_mirror_urls(&urls, lengths->mirrors, shf_buf_text(&url), err));
    return shf_try_mirrors(&(shf_mirrors){urls.items, urls.count, 0}, io, read_from_mirror, &wanted,
                           err);
}

static shf_status read_picked(double *out, shf_io *io, const shf_shard_info *info,
                              const shf_side_file *picks, uint64_t first, uint64_t count,
                              shf_error *err) {
    uint64_t from = shf_pick_entry(picks, first);
    uint64_t size = shf_pick_entry(picks, first + count - 1) + 1 - from;
    double *all = calloc(size, sizeof *all);
    if (!all)
        return shf_error_nomem(err);
    shf_status status =
        read_listed((request){all, info->entries, from, size}, io, &info->lengths, err);
    for (uint64_t i = 0; i < count && !status; i++)
        out[i] = all[shf_pick_entry(picks, first + i) - from];
    free(all);
    return status;
}

shf_status shf_source_read_lengths(double *out, shf_io *io, const shf_source *source,
                                   uint64_t shard, uint64_t first, uint64_t count, shf_error *err) {
    shf_shard_info info;
    if (!count)
        return SHF_OK;
    source->ops->info(source, source->first_ordinal + shard, &info, NULL);
    if (!info.is_view)
        return read_listed((request){out, info.samples, first, count}, io, &info.lengths, err);
    SHF_CLEANUP(shf_side_file_free) shf_side_file picks = {0};
    shf_shard *made;
    SHF_TRY(shf_source_make_shard(&made, source, source->first_ordinal + shard, err));
    shf_status status = shf_picks_load(&picks, made->view, io, err);
    shf_shard_free(made);
    return status ? status : read_picked(out, io, &info, &picks, first, count, err);
}

const char *shf_source_length_expression(const shf_source *source) {
    for (uint64_t i = 0; source->ops->info && i < source->count; i++) {
        shf_shard_info info;
        if (!source->ops->info(source, source->first_ordinal + i, &info, NULL))
            break;
        if (info.lengths.name)
            return info.lengths.expression;
    }
    return "";
}

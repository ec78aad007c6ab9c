/* Recognises a shard's compression and format from its content, or says what it is instead. */
#include "tar/formats/archive.h"
#include "io/compress/decompress.h"
#include "io/mirrors.h"
#include "io/url.h"
#include "tar/formats/header.h"
#include "util/error.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

enum { SHOWN_BYTES = 48 };

static const shf_decompressor brotli = {.name = "Brotli", .command = "brotli -dc"};

static bool has_magic(const char *data, size_t size, const char *magic) {
    return size >= strlen(magic) && strncasecmp(data, magic, strlen(magic)) == 0;
}

static const char *guess_content(const char *data, size_t size) {
    static const struct {
        const char *magic, *meaning;
    } kinds[] = {
        {"version https://git-lfs", "a Git LFS pointer; fetch the data with `git lfs pull`"},
        {"/annex/objects/", "a git-annex pointer; fetch the data with `git annex get`"},
        {"<?xml", "XML, such as an object store's error reply; check the URL and the credentials"},
        {"<Error", "XML, such as an object store's error reply; check the URL and the credentials"},
        {"{", "JSON, such as an error reply; check the URL and the credentials"},
        {"datasets:", "a spec; end its name with .yaml, and give it alone as the source or as a "
                      "dataset's `shards`"},
        {"PAR1", "a Parquet file; name the tar shards instead"},
        {"7z\xBC\xAF", "a 7-Zip archive; pack it again as a tar"},
        {"Rar!", "a RAR archive; pack it again as a tar"},
        {"\xFF\xD8\xFF", "a JPEG image; name the tar shards instead"},
        {"\x89PNG", "a PNG image; name the tar shards instead"},
        {"<", "an HTML page, such as a login or error page; check the URL "
              "and the credentials, and download it again"},
    };
    for (; size && *data && strchr(" \t\r\n\xEF\xBB\xBF", *data); size--)
        data++;
    for (size_t i = 0; i < SHF_COUNT_OF(kinds); i++)
        if (has_magic(data, size, kinds[i].magic))
            return kinds[i].meaning;
    return NULL;
}

static shf_status not_an_archive(const char *data, size_t size,
                                 const shf_decompressor *last_decompressor, shf_error *err) {
    if (!size)
        return shf_fail(err, SHF_ERR_TRUNCATED,
                        "it is empty (0 bytes), not a tar archive; copy or download it again");
    const char *meaning = guess_content(data, size);
    shf_status status = size < SHF_BLOCK && !meaning ? SHF_ERR_TRUNCATED : SHF_ERR_FORMAT;
    if (meaning)
        shf_error_set(err, status, "this is not a tar archive: it looks like %s", meaning);
    else if (size < SHF_BLOCK)
        shf_error_set(err, status,
                      "it is truncated, or not a tar archive: it has only %zu bytes; copy or "
                      "download it again (`allow-missing-end` cannot help)",
                      size);
    else
        shf_error_set(err, status,
                      "this is not a tar archive, or its first header's checksum is wrong; check "
                      "the name, or copy it again");
    if (last_decompressor && !meaning)
        shf_error_prepend(err, "either the %s data is damaged, or else ", last_decompressor->name);
    shf_error_append(err, ". It starts: \"");
    for (size_t i = 0; i < shf_min(strnlen(data, size) + 1, shf_min(size, SHOWN_BYTES)); i++)
        shf_error_append(err, data[i] >= ' ' && data[i] <= '~' ? "%c" : "\\x%02x",
                         (unsigned char)data[i]);
    shf_error_append(err, "\"");
    return status;
}

/* Unless `strictly`, a wrong checksum is accepted: the tar reader has the better message for it. */
static bool looks_like_tar(const char *data, size_t size, bool strictly) {
    const shf_tar_header *header = (const shf_tar_header *)data;
    if (size < SHF_BLOCK)
        return false;
    uint32_t sum = shf_block_sum_portable(data);
    return sum == 0 || shf_tar_checksum_ok(header, sum) ||
           (!strictly && memcmp(header->magic, "ustar", 5) == 0);
}

shf_status shf_archive_open(shf_archive **out, shf_io *io, const char *url, shf_error *err) {
    shf_stream *stream;
    SHF_CLEANUP(shf_input_close) shf_input input = {0};
    const shf_decompressor *last_decompressor = NULL;
    shf_stream *decompressors[SHF_MAX_COMPRESSION_LAYERS] = {0};
    *out = NULL;
    SHF_TRY(shf_open_with_failover(&stream, io, url, err));
    uint64_t stored_size = stream->size;
    shf_identity identity = stream->identity;
    uint64_t held_bytes = io->reopens && !stream->reopens ? SHF_MIB : 0;
    for (int layers = 0; !*out; layers++) {
        shf_input_init(&input, stream);
        SHF_TRY(shf_input_peek(&input, SHF_BLOCK, err));
        const char *data = shf_input_data(&input);
        size_t size = shf_min(shf_input_available(&input), SHF_BLOCK);
        /* A tar comes first, since its first member may be named like any magic number. */
        bool is_tar = looks_like_tar(data, size, true);
        const shf_decompressor *decompressor = is_tar ? NULL : shf_decompressor_detect(data, size);
        if (decompressor && layers == SHF_MAX_COMPRESSION_LAYERS)
            return shf_fail(err, SHF_ERR_LIMIT,
                            "it has more than %d layers of compression; decompress it first",
                            SHF_MAX_COMPRESSION_LAYERS);
        if (decompressor)
            SHF_TRY(decompressor->open(&stream, decompressor, &input, err));
        else if (!is_tar && (has_magic(data, size, "PK\3\4") || has_magic(data, size, "PK\5\6")))
            SHF_TRY(shf_zip_open(out, &input, err));
        else if (looks_like_tar(data, size, false))
            SHF_TRY(shf_tar_open(out, &input, err));
        else if (!layers && size && shf_url_has_suffix(url, ".br")) /* Brotli has no magic number */
            return shf_decompressor_unsupported(&brotli, err);
        else
            return not_an_archive(data, size, last_decompressor, err);
        if (decompressor) {
            stream->allows_stray_bytes = true;
            decompressors[layers] = stream;
        }
        last_decompressor = decompressor;
        held_bytes += decompressor ? decompressor->memory : 0;
    }
    (*out)->stored_size = stored_size;
    (*out)->identity = identity;
    memcpy(&(*out)->decompressors, &decompressors, sizeof decompressors);
    (*out)->held_bytes = held_bytes;
    return SHF_OK;
}

uint64_t shf_archive_take_stray_bytes(shf_archive *archive) {
    uint64_t total = 0;
    for (size_t i = 0; i < SHF_MAX_COMPRESSION_LAYERS && archive->decompressors[i]; i++) {
        total += archive->decompressors[i]->stray_bytes;
        archive->decompressors[i]->stray_bytes = 0;
    }
    return total;
}

void shf_archive_close(shf_archive *archive) {
    if (archive)
        archive->ops->close(archive);
    free(archive);
}

shf_status shf_name_too_long(const shf_config *config, shf_error *err) {
    return shf_fail(err, SHF_ERR_LIMIT,
                    "a member's name is above the limit of %" PRIu64
                    " bytes; raise `max-name-length`",
                    config->max_name_length);
}

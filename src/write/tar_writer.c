/* Turns samples into tar members through libarchive, with nothing in them that varies. */
#include "write/tar_writer.h"

#include "io/compress/zstd_writer.h"
#include "io/url.h"
#include "tar/formats/header.h"
#include "tar/member_name.h"
#include "util/text/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <stdlib.h>

struct shf_tar_writer {
    shf_sink *sink;
    shf_zstd_writer *zstd; /* or NULL */
    struct archive *archive;
    struct archive_entry *entry;
    shf_buf name;
    uint64_t stored;
    bool abandoned;
    shf_error sink_error; /* libarchive cannot carry this error */
};

static void make_name(shf_buf *out, const shf_sample *sample, const shf_field *field) {
    shf_buf_set(out, sample->key);
    shf_buf_add_char(out, '.');
    shf_buf_add_text(out, field->name);
}

/* Returns why this member would not read back, or NULL. */
static const char *find_problem(const shf_sample *sample, const shf_field *field,
                                const shf_buf *name, const char *lower_name,
                                const shf_config *config) {
    size_t key_length;
    shf_name_kind kind = shf_name_split(&key_length, name->data, name->size);
    if (!field->name[0] || strchr(field->name, '/') || shf_name_is_meta(field->name))
        return "a field's name cannot be empty, hold a slash, or be like __key__";
    if (strcmp(lower_name, field->name) != 0)
        return "field names are read in lower case; write it so";
    if (kind != SHF_NAME_FIELD)
        return "readers pass over such names; the key's last part cannot be empty or start with a "
               "dot, and no part can be like __meta__ or __MACOSX";
    if (key_length != strlen(sample->key))
        return "a key ends at the first dot of its last part; take the dots out";
    if (name->size > config->max_name_length || field->size > config->max_member_size)
        return "it is above `max-name-length` or `max-member-size`; raise that, for readers too";
    return NULL;
}

shf_status shf_tar_writer_check(const shf_sample *sample, const shf_config *config,
                                shf_error *err) {
    SHF_AUTO_BUF name = {0}, lower = {0};
    shf_quote quote;
    if (!sample->count || sample->count > config->max_fields ||
        sample->bytes > config->max_sample_size)
        return shf_fail(err, SHF_ERR_USAGE, "cannot write the sample '%s': %s",
                        shf_quoted(&quote, sample->key),
                        sample->count ? "it is above `max-fields` or `max-sample-size`"
                                      : "it has no field; add one");
    for (size_t i = 0; i < sample->count; i++) {
        const shf_field *field = &sample->fields[i].view;
        make_name(&name, sample, field);
        shf_buf_cut(&lower, 0);
        shf_buf_add_lower(&lower, field->name, strlen(field->name));
        if (name.failed || lower.failed)
            return shf_error_nomem(err);
        const char *problem = find_problem(sample, field, &name, shf_buf_text(&lower), config);
        if (problem)
            return shf_fail(err, SHF_ERR_USAGE, "'%s' would not read back as written: %s",
                            shf_quoted(&quote, name.data), problem);
    }
    return SHF_OK;
}

static bool is_ascii(const char *text) {
    while (*text && !(*text & 0x80))
        text++;
    return !*text;
}

uint64_t shf_tar_writer_bound(const shf_sample *sample) {
    const uint64_t ustar_name = sizeof(((shf_tar_header *)0)->name), ustar_size = (uint64_t)1 << 33;
    uint64_t bound = 0;
    for (size_t i = 0; i < sample->count; i++) {
        const shf_field *field = &sample->fields[i].view;
        size_t length = strlen(sample->key) + 1 + strlen(field->name);
        bound += SHF_BLOCK + shf_tar_padded(field->size);
        if (length > ustar_name || field->size >= ustar_size || !is_ascii(sample->key) ||
            !is_ascii(field->name))
            bound += SHF_BLOCK + shf_tar_padded(length + 256);
    }
    return bound;
}

static la_ssize_t write_bytes(struct archive *archive, void *user, const void *data, size_t size) {
    shf_tar_writer *tar = user;
    (void)archive;
    /* After an error the writes still seem to succeed, since libarchive frees all its memory only
     * on a clean close. */
    if (tar->abandoned || tar->sink_error.status)
        return (la_ssize_t)size;
    if (tar->zstd)
        shf_zstd_writer_write(tar->zstd, data, size, &tar->sink_error);
    else if (!tar->sink->ops->write(tar->sink, data, size, &tar->sink_error))
        tar->stored += size;
    return (la_ssize_t)size;
}

static shf_status check_result(const shf_tar_writer *tar, bool ok, shf_error *err) {
    if (tar->sink_error.status)
        return shf_error_copy(err, &tar->sink_error);
    if (ok)
        return SHF_OK;
    const char *reason = archive_error_string(tar->archive);
    if (archive_errno(tar->archive) == ENOMEM || !reason)
        return shf_error_nomem(err);
    return shf_fail(err, SHF_ERR_IO, "cannot write: %s", reason);
}

static bool add_compression(shf_tar_writer *tar, const char *url) {
    struct archive *archive = tar->archive;
    int code = shf_url_compression(url);
    if (code == ARCHIVE_FILTER_ZSTD)
        return (tar->zstd = shf_zstd_writer_new(tar->sink, &tar->stored)) != NULL;
    return archive_write_add_filter(archive, code) == ARCHIVE_OK &&
           (code != ARCHIVE_FILTER_GZIP ||
            archive_write_set_filter_option(archive, "gzip", "timestamp", NULL) == ARCHIVE_OK);
}

static bool start(shf_tar_writer *tar, const char *url) {
    struct archive *archive = tar->archive;
    archive_entry_set_filetype(tar->entry, AE_IFREG);
    archive_entry_set_perm(tar->entry, 0644);
    return archive_write_set_format_pax_restricted(archive) == ARCHIVE_OK &&
           add_compression(tar, url) &&
           archive_write_set_bytes_per_block(archive, 256 << 10) == ARCHIVE_OK &&
           archive_write_set_bytes_in_last_block(archive, 1) == ARCHIVE_OK &&
           archive_write_open(archive, tar, NULL, write_bytes, NULL) == ARCHIVE_OK;
}

shf_status shf_tar_writer_open(shf_tar_writer **out, shf_io *io, const char *url, shf_error *err) {
    shf_tar_writer *tar = calloc(1, sizeof *tar);
    *out = NULL;
    if (!tar)
        return shf_error_nomem(err);
    tar->archive = archive_write_new();
    tar->entry = archive_entry_new();
    shf_status status = tar->archive && tar->entry
                            ? shf_sink_open(&tar->sink, io, url,
                                            (const char *const *)io->config->attribute->items, err)
                            : shf_error_nomem(err);
    if (!status)
        status = check_result(tar, start(tar, url), err);
    if (status)
        shf_tar_writer_free(tar);
    else
        *out = tar;
    return status;
}

shf_status shf_tar_writer_add(shf_tar_writer *tar, const shf_sample *sample, shf_error *err) {
    /* libarchive takes names in the thread's locale. It warns of one that is not UTF-8, and then
     * stores it byte for byte. */
    locale_t before = uselocale(shf_utf8_locale());
    bool ok = true;
    for (size_t i = 0; i < sample->count && ok; i++) {
        const shf_field *field = &sample->fields[i].view;
        make_name(&tar->name, sample, field);
        archive_entry_copy_pathname(tar->entry, shf_buf_text(&tar->name));
        archive_entry_set_size(tar->entry, (la_int64_t)field->size);
        ok = !tar->name.failed && archive_write_header(tar->archive, tar->entry) >= ARCHIVE_WARN;
        for (size_t done = 0; ok && done < field->size;) {
            la_ssize_t wrote = archive_write_data(tar->archive, (const char *)field->data + done,
                                                  shf_min(field->size - done, 1 << 30));
            ok = wrote > 0;
            done += (size_t)wrote;
        }
        ok = ok && archive_write_finish_entry(tar->archive) == ARCHIVE_OK;
    }
    uselocale(before);
    return check_result(tar, ok, err);
}

shf_status shf_tar_writer_publish(shf_tar_writer *tar, shf_error *err) {
    SHF_TRY(check_result(tar, archive_write_close(tar->archive) == ARCHIVE_OK, err));
    if (tar->zstd)
        SHF_TRY(shf_zstd_writer_finish(tar->zstd, err));
    return shf_sink_commit(tar->sink, err);
}

uint64_t shf_tar_writer_size(const shf_tar_writer *tar) {
    return (uint64_t)archive_filter_bytes(tar->archive, 0) + 2 * (uint64_t)SHF_BLOCK;
}

uint64_t shf_tar_writer_stored_size(const shf_tar_writer *tar) {
    return tar->stored;
}

void shf_tar_writer_free(shf_tar_writer *tar) {
    if (!tar)
        return;
    tar->abandoned = true;
    if (tar->archive)
        archive_write_free(tar->archive);
    if (tar->entry)
        archive_entry_free(tar->entry);
    shf_zstd_writer_free(tar->zstd);
    shf_sink_close(tar->sink);
    shf_buf_free(&tar->name);
    free(tar);
}

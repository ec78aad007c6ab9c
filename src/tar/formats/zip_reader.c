/* Reads the members of a zip through libarchive. A member's "offset" is its number in the zip. */
#include "io/compress/libarchive_input.h"
#include "tar/formats/archive.h"
#include "tar/formats/header.h"
#include "util/error.h"
#include "util/text/text.h"
#include "util/util.h"

#include <archive_entry.h>
#include <stdlib.h>

#define MAX_BUFFERED (500 * SHF_MIB)

typedef struct zip_reader {
    shf_archive base;
    shf_libarchive_input input;
    const shf_config *config;
    uint64_t count, members; /* calls of `next`, and those that found a member */
    shf_buf buffered;        /* the data of a member whose size comes only after it */
    bool is_buffered, ended;
} zip_reader;

static shf_status zip_error(zip_reader *self, shf_error *err) {
    self->base.error_offset = (uint64_t)archive_filter_bytes(self->input.archive, 0);
    return shf_libarchive_input_error(&self->input, "zip", err);
}

/* Stops one byte above the limit, which is enough for the caller to refuse the member. */
static shf_status buffer_member(zip_reader *self, shf_error *err) {
    char piece[16384];
    la_ssize_t got = 1;
    shf_buf_cut(&self->buffered, 0);
    while (got > 0 && !self->buffered.failed &&
           self->buffered.size <= self->config->max_member_size) {
        if (self->buffered.size > MAX_BUFFERED)
            return shf_fail(err, SHF_ERR_LIMIT,
                            "a member whose size comes after it is above the limit of 500 MiB; "
                            "read the zip as a file, where its directory gives the size");
        got = archive_read_data(self->input.archive, piece, sizeof piece);
        shf_buf_add(&self->buffered, piece, got > 0 ? (size_t)got : 0);
    }
    self->base.member.size = self->buffered.size;
    return got < 0 ? zip_error(self, err) : shf_buf_check(&self->buffered, err);
}

static shf_status set_member(zip_reader *self, struct archive_entry *entry, shf_error *err) {
    shf_member *member = &self->base.member;
    member->name = archive_entry_pathname(entry);
    if (!member->name)
        return zip_error(self, err);
    member->name_length = strlen(member->name);
    if (member->name_length > self->config->max_name_length)
        return shf_name_too_long(self->config, err);
    if (archive_entry_is_encrypted(entry))
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "the zip is encrypted; unpack it, and use `shardfeed pack`");
    member->target = archive_entry_symlink(entry);
    member->kind = archive_entry_filetype(entry) == AE_IFREG ? SHF_MEMBER_FILE : SHF_MEMBER_OTHER;
    if (member->target)
        member->kind = SHF_MEMBER_SYMLINK;
    member->size = (uint64_t)archive_entry_size(entry);
    self->is_buffered = member->kind == SHF_MEMBER_FILE && !archive_entry_size_is_set(entry);
    return self->is_buffered ? buffer_member(self, err) : SHF_OK;
}

/* libarchive silently skips a damaged member in a pipe, and all but one of several joined zips. The
 * end record says how many members there are, and how long the zip is. */
static shf_status check_end_record(zip_reader *self, shf_error *err) {
    enum { RECORD = 22, ZIP64_RECORDS = 76 };
    SHF_TRY(shf_libarchive_input_drain(&self->input, err));
    const uint8_t *end = self->input.tail + sizeof self->input.tail, *at = end - RECORD;
    while (at > self->input.tail && memcmp(at, "PK\5\6", 4) != 0)
        at--;
    if (at == self->input.tail)
        return SHF_END; /* behind a long comment */
    uint64_t members = shf_little_endian(at + 10, 2), directory = shf_little_endian(at + 16, 4);
    uint64_t position = shf_input_position(&self->input.source) - (uint64_t)(end - at);
    uint64_t gap = position - directory - shf_little_endian(at + 12, 4);
    self->base.error_offset = position;
    if ((members == 0xFFFF || members == self->members % 0x10000) &&
        (directory == 0xFFFFFFFF || gap == 0 || gap == ZIP64_RECORDS))
        return SHF_END;
    return shf_fail(err, SHF_ERR_FORMAT,
                    "the zip's end record does not fit what was read, so members are missing; copy "
                    "it again, and do not join zips");
}

static shf_status zip_next(shf_archive *base, shf_error *err) {
    zip_reader *self = (zip_reader *)base;
    base->member = (shf_member){.kind = SHF_MEMBER_BOUNDARY, .offset = self->count++};
    if (self->ended)
        return check_end_record(self, err);
    /* libarchive converts names to the thread's locale, which is often plain ASCII. */
    locale_t before = uselocale(shf_utf8_locale());
    struct archive_entry *entry;
    base->error_offset = (uint64_t)archive_filter_bytes(self->input.archive, 0);
    int result = archive_read_next_header(self->input.archive, &entry);
    shf_status status = SHF_OK;
    self->ended = result == ARCHIVE_EOF;
    if (!self->ended)
        self->members++;
    if (result == ARCHIVE_OK || result == ARCHIVE_WARN)
        status = set_member(self, entry, err);
    else if (!self->ended)
        status = zip_error(self, err);
    uselocale(before);
    if (!self->ended)
        base->uncompressed_size =
            shf_add_capped(base->uncompressed_size, shf_add_capped(base->member.size, SHF_BLOCK));
    return status;
}

static shf_status zip_read(shf_archive *base, void *out, shf_error *err) {
    zip_reader *self = (zip_reader *)base;
    size_t size = base->member.size;
    if (self->is_buffered || !size) {
        memcpy(out, shf_buf_text(&self->buffered), size);
        return SHF_OK;
    }
    /* Only a read past the end is sure to have checked the CRC. */
    char extra;
    struct archive *archive = self->input.archive;
    if (archive_read_data(archive, out, size) != (la_ssize_t)size ||
        archive_read_data(archive, &extra, 1) != 0)
        return zip_error(self, err);
    return SHF_OK;
}

static shf_status zip_jump(shf_archive *base, uint64_t offset, shf_error *err) {
    while (((zip_reader *)base)->count < offset)
        SHF_TRY(zip_next(base, err));
    return SHF_OK;
}

static void zip_close(shf_archive *base) {
    zip_reader *self = (zip_reader *)base;
    shf_libarchive_input_close(&self->input);
    shf_buf_free(&self->buffered);
}

shf_status shf_zip_open(shf_archive **out, shf_input *source, shf_error *err) {
    static const shf_archive_ops ops = {
        .next = zip_next, .read = zip_read, .jump = zip_jump, .close = zip_close};
    zip_reader *self = calloc(1, sizeof *self);
    if (!self) {
        shf_input_close(source);
        return shf_error_nomem(err);
    }
    self->base.ops = &ops;
    self->base.rereadable = source->stream->rereadable;
    self->base.may_wait = source->stream->remote || !source->stream->rereadable;
    self->config = source->stream->io->config;
    bool seekable = source->stream->seekable;
    shf_status status = shf_libarchive_input_init(&self->input, source, err);
    struct archive *archive = self->input.archive;
    /* In a file, the directory at the end is required: it is the zip's end marker. */
    if (!status &&
        ((seekable ? archive_read_support_format_zip_seekable(archive)
                   : archive_read_support_format_zip_streamable(archive)) != ARCHIVE_OK ||
         shf_libarchive_input_open(&self->input, true) != ARCHIVE_OK)) {
        self->input.source.ended = true;
        status = shf_libarchive_input_error(&self->input, "zip", err);
    }
    if (status)
        shf_archive_close(&self->base);
    else
        *out = &self->base;
    return status;
}

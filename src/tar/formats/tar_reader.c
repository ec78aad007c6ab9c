/* Walks the headers of a tar: v7, ustar, GNU and PAX, and tars joined end to end. */
#include "tar/formats/archive.h"
#include "tar/formats/pax.h"
#include "util/error.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_EXTENSION (32 * SHF_MIB)
enum { TWO_BLOCKS = 2 * SHF_BLOCK, RECORD = 20 * SHF_BLOCK };

typedef struct tar_reader {
    shf_archive base;
    shf_input input;
    const shf_config *config;
    shf_block_sum_fn sum;
    uint64_t stored; /* the member's bytes in the archive, without padding */
    uint64_t unread; /* how many of those bytes and the padding have not been consumed */
    uint64_t part_at, marker_at;  /* where the current tar began, and its end marker */
    bool after_marker;            /* the stream may end here, or another tar begin */
    bool expects_member;          /* an extended header has been read, so its member must follow */
    bool has_locals, has_globals; /* whether `local` and `global` override anything */
    shf_overrides local, global;  /* for the next member, and for all later members */
    char name[sizeof(((shf_tar_header *)0)->prefix) + 1 + sizeof(((shf_tar_header *)0)->name) + 1];
    char target[sizeof(((shf_tar_header *)0)->target) + 1];
} tar_reader;

static shf_status truncated(tar_reader *self, const char *where, shf_error *err) {
    const shf_stream *stream = self->input.stream;
    self->base.error_offset = self->base.cut_short ? stream->size : stream->position;
    return shf_fail(err, SHF_ERR_TRUNCATED,
                    "the shard is truncated: it stops %s; copy or download it again "
                    "(`allow-missing-end` accepts only a tar that stops between members)",
                    where);
}

static shf_status end_part(tar_reader *self) {
    self->after_marker = true;
    self->marker_at = self->base.member.offset;
    self->has_globals = false;
    shf_overrides_reset(&self->global);
    self->base.member.kind = SHF_MEMBER_BOUNDARY;
    return SHF_OK;
}

static shf_status end_without_marker(tar_reader *self, shf_error *err) {
    if (self->config->allow_missing_end)
        return end_part(self);
    self->base.error_offset = self->input.stream->position;
    return shf_fail(err, SHF_ERR_TRUNCATED,
                    "the shard is truncated: it stops before the end marker, so its last sample "
                    "may be partial; copy or download it again, or set `allow-missing-end` if it "
                    "was written without one");
}

static bool all_zero(const char *data, size_t size) {
    return !size || (!data[0] && memcmp(data, data + 1, size - 1) == 0);
}

/* The marker is two zero blocks. One alone, before more data, is a header that was wiped. */
static shf_status take_end_marker(tar_reader *self, shf_error *err) {
    shf_input *input = &self->input;
    SHF_TRY(shf_input_peek(input, TWO_BLOCKS, err));
    size_t size = shf_min(shf_input_available(input), TWO_BLOCKS);
    if (self->expects_member || !all_zero(shf_input_data(input), size))
        return shf_fail(err, SHF_ERR_FORMAT,
                        "there are zeros where a header should be; copy or download the shard "
                        "again");
    shf_input_consume(input, size);
    return size == TWO_BLOCKS ? end_part(self) : end_without_marker(self, err);
}

/* Writers end a tar with the marker alone, or pad it to a record. Other zeros may be a wiped disk
 * block, or a file that was given its size and never filled. */
static bool is_padding(const tar_reader *self, bool at_end) {
    uint64_t end = shf_input_position(&self->input), length = end - self->part_at;
    uint64_t extra = end - shf_min(end, self->marker_at + TWO_BLOCKS);
    if (!at_end)
        return !extra || (extra < RECORD && length % RECORD == 0);
    uint64_t alignment = length & -length; /* a writer may pad to any power of two */
    return extra < RECORD || extra < alignment;
}

/* Skips the zeros after an end marker. SHF_END if nothing else follows. */
static shf_status find_next_part(tar_reader *self, shf_error *err) {
    shf_input *input = &self->input;
    for (;;) {
        self->base.error_offset = shf_input_position(input);
        SHF_TRY(shf_input_peek(input, SHF_BLOCK, err));
        size_t size = shf_min(shf_input_available(input), SHF_BLOCK);
        if (!size || !all_zero(shf_input_data(input), size)) {
            self->base.suspect |= !is_padding(self, !size);
            self->part_at = self->marker_at = shf_input_position(input);
            self->base.uncompressed_size = self->part_at;
            return size ? SHF_OK : SHF_END;
        }
        shf_input_consume(input, size);
    }
}

/* Handles a block that is short or is not a header: an end marker, or else an error. */
static shf_status take_other_block(tar_reader *self, shf_error *err) {
    const shf_input *input = &self->input;
    size_t size = shf_min(shf_input_available(input), SHF_BLOCK);
    bool zero = all_zero(shf_input_data(input), size);
    if (zero && !(self->expects_member && size < SHF_BLOCK))
        return take_end_marker(self, err);
    if (size < SHF_BLOCK)
        return truncated(self, "inside a header", err);
    if (self->after_marker)
        return shf_fail(err, SHF_ERR_FORMAT,
                        "what follows the end marker is not another tar; cut the file here if it "
                        "is not meant to be one, or else copy or download the shard again");
    return shf_fail(err, SHF_ERR_FORMAT,
                    "a header's checksum is wrong, so the shard is damaged; copy or download it "
                    "again");
}

/* Takes a header that describes the next member, or all later ones, together with its data. */
static shf_status take_extension(tar_reader *self, char type, uint64_t size, shf_error *err) {
    bool is_name = type == 'L' || type == 'K';
    if (is_name && size > self->config->max_name_length + 1)
        return shf_name_too_long(self->config, err);
    if (size > MAX_EXTENSION)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "a PAX header of %" PRIu64 " bytes is above the limit of %" PRIu64
                        "; pack the shard without extended attributes",
                        size, MAX_EXTENSION);
    size_t whole = SHF_BLOCK + shf_tar_padded(size);
    SHF_TRY(shf_input_peek(&self->input, whole, err));
    if (shf_input_available(&self->input) < whole)
        return truncated(self, "inside an extended header", err);
    const char *data = shf_input_data(&self->input) + SHF_BLOCK;
    shf_input_consume(&self->input, whole);
    if (type == 'g') {
        self->has_globals = true;
        return shf_pax_parse(&self->global, data, size, err);
    }
    self->expects_member = self->has_locals = true;
    if (!is_name)
        return shf_pax_parse(&self->local, data, size, err);
    shf_buf *text = type == 'L' ? &self->local.name : &self->local.target;
    if (!text->size) /* PAX wins */
        shf_buf_add(text, data, strnlen(data, size));
    return shf_buf_check(text, err);
}

/* Returns the override that applies, or NULL if the header's own field does. */
static const shf_buf *choose_text(const tar_reader *self, const shf_buf *local,
                                  const shf_buf *global) {
    if (local->size)
        return local;
    return self->has_globals && global->size ? global : NULL;
}

static void take_name(tar_reader *self, const shf_tar_header *header) {
    shf_member *member = &self->base.member;
    const shf_buf *text = choose_text(self, &self->local.name, &self->global.name);
    if (text) {
        member->name = text->data;
        member->name_length = text->size;
        return;
    }
    size_t at = 0;
    /* GNU's headers, whose magic ends with a space, keep other things where the prefix would be. */
    if (header->prefix[0] && memcmp(header->magic, "ustar", sizeof header->magic) == 0) {
        at = strnlen(header->prefix, sizeof header->prefix);
        memcpy(self->name, header->prefix, at);
        self->name[at++] = '/';
    }
    memcpy(self->name + at, header->name, sizeof header->name);
    member->name = self->name;
    member->name_length = at + strnlen(header->name, sizeof header->name);
    self->name[member->name_length] = '\0';
}

/* As POSIX asks, a type that is not known is an ordinary file. */
static shf_status take_type(tar_reader *self, const shf_tar_header *header, shf_error *err) {
    shf_member *member = &self->base.member;
    member->kind = SHF_MEMBER_FILE;
    if (header->type == '1' || header->type == '2') {
        self->stored = 0;
        member->kind = header->type == '1' ? SHF_MEMBER_HARD_LINK : SHF_MEMBER_SYMLINK;
        const shf_buf *text = choose_text(self, &self->local.target, &self->global.target);
        memcpy(self->target, header->target, sizeof header->target);
        member->target = text ? text->data : self->target;
    } else if (header->type >= '3' && header->type <= '6') {
        self->stored = 0;
        member->kind = SHF_MEMBER_OTHER; /* a device, a directory or a named pipe */
    } else if (header->type && header->type != '0' && strchr("ADNV", header->type)) {
        member->kind = SHF_MEMBER_OTHER; /* an ACL, a listing, old long names, a volume's label */
    } else if (header->type == 'M') {
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "this continues a member from another volume; pack it as one tar");
    } else if (header->type == 'S') {
        self->has_locals = true;
        shf_status status = shf_sparse_from_header(&self->local.sparse, header, &self->input, err);
        return status == SHF_END ? truncated(self, "inside a header", err) : status;
    }
    return SHF_OK;
}

static shf_status take_member(tar_reader *self, const shf_tar_header *header, uint64_t size,
                              shf_error *err) {
    shf_member *member = &self->base.member;
    take_name(self, header);
    if (SHF_UNLIKELY(member->name_length > self->config->max_name_length))
        return shf_name_too_long(self->config, err);
    if (self->has_globals && self->global.has_size)
        size = self->global.size;
    self->stored = self->local.has_size ? self->local.size : size;
    shf_input_consume(&self->input, SHF_BLOCK);
    shf_status status = take_type(self, header, err);
    self->unread = shf_tar_padded(self->stored);
    member->size = self->local.sparse.active ? self->local.sparse.size : self->stored;
    self->base.cut_short =
        shf_input_position(&self->input) + self->stored > self->input.stream->size;
    return status;
}

/* Skips the rest of the current member, and after an end marker the padding too. */
static shf_status leave_member(tar_reader *self, shf_error *err) {
    shf_input *input = &self->input;
    if (SHF_UNLIKELY(self->base.cut_short))
        return truncated(self, "inside this member", err);
    if (self->unread <= shf_input_available(input)) {
        shf_input_consume(input, self->unread);
    } else {
        shf_status status = shf_input_skip(input, self->unread, err);
        if (status)
            return status == SHF_END ? truncated(self, "inside this member", err) : status;
    }
    self->unread = 0;
    self->base.member.name = NULL;
    if (self->has_locals)
        shf_overrides_reset(&self->local);
    self->expects_member = self->has_locals = false;
    return self->after_marker ? find_next_part(self, err) : SHF_OK;
}

static shf_status tar_next(shf_archive *base, shf_error *err) {
    tar_reader *self = (tar_reader *)base;
    shf_input *input = &self->input;
    shf_status status = leave_member(self, err);
    base->member.offset = shf_input_position(input);
    if (status)
        return status;
    for (;;) {
        base->error_offset = shf_input_position(input);
        SHF_TRY(shf_input_peek(input, SHF_BLOCK, err));
        const shf_tar_header *header = (const shf_tar_header *)shf_input_data(input);
        if (SHF_UNLIKELY(shf_input_available(input) < SHF_BLOCK ||
                         !shf_tar_checksum_ok(header, self->sum((const char *)header))))
            return take_other_block(self, err);
        self->after_marker = false;
        uint64_t size;
        if (SHF_UNLIKELY(!shf_tar_size(&size, header)))
            return shf_fail(err, SHF_ERR_FORMAT,
                            "a header's size is not a number; pack the shard again");
        char type = header->type;
        if (type == 'x' && shf_input_available(input) >= TWO_BLOCKS &&
            shf_pax_is_only_time((const char *)(header + 1), size)) {
            shf_input_consume(input, TWO_BLOCKS);
            self->expects_member = true;
            continue;
        }
        if (type != 'x' && type != 'X' && type != 'g' && type != 'L' && type != 'K')
            return take_member(self, header, size, err);
        SHF_TRY(take_extension(self, type, size, err));
    }
}

static shf_status tar_read(shf_archive *base, void *out, shf_error *err) {
    tar_reader *self = (tar_reader *)base;
    if (self->unread <= shf_input_available(&self->input) && !self->local.sparse.active) {
        memcpy(out, shf_input_data(&self->input), self->stored);
        return SHF_OK;
    }
    shf_status status = SHF_END;
    if (self->local.sparse.active && !base->cut_short)
        status = shf_sparse_read(&self->local.sparse, &self->input, self->stored, out, err);
    else if (!base->cut_short)
        status = shf_input_read(&self->input, out, self->stored, err);
    self->unread -= self->stored;
    return status == SHF_END ? truncated(self, "inside this member", err) : status;
}

static shf_status tar_lend(shf_archive *base, void **block, const char **data, shf_error *err) {
    tar_reader *self = (tar_reader *)base;
    /* Lending needs a byte of padding, for the zero that follows the data. */
    if (self->local.sparse.active || self->unread == self->stored)
        return SHF_SKIP;
    SHF_TRY(shf_input_lend(&self->input, self->stored, block, data, err));
    self->unread -= self->stored;
    return SHF_OK;
}

static shf_status tar_jump(shf_archive *base, uint64_t offset, shf_error *err) {
    tar_reader *self = (tar_reader *)base;
    uint64_t position = shf_input_position(&self->input);
    self->unread = 0;
    self->after_marker = base->cut_short = base->suspect = false;
    self->part_at = 0; /* not known; but padded tars all start on a record */
    if (offset < position) {
        shf_input_seek(&self->input, offset);
        return SHF_OK;
    }
    shf_status status = shf_input_skip(&self->input, offset - position, err);
    return status == SHF_END ? truncated(self, "before a member that it had", err) : status;
}

void shf_tar_seek_span(shf_archive *archive, uint64_t offset, size_t size, bool alone) {
    tar_reader *self = (tar_reader *)archive;
    shf_input_seek_span(&self->input, offset, size, alone);
    self->unread = 0;
    self->after_marker = self->has_globals = archive->cut_short = archive->suspect = false;
    self->part_at = 0;
}

static void tar_close(shf_archive *base) {
    tar_reader *self = (tar_reader *)base;
    shf_input_close(&self->input);
    shf_overrides_free(&self->local);
    shf_overrides_free(&self->global);
}

shf_status shf_tar_open(shf_archive **out, shf_input *source, shf_error *err) {
    static const shf_archive_ops ops = {
        .next = tar_next, .read = tar_read, .lend = tar_lend, .jump = tar_jump, .close = tar_close};
    tar_reader *self = calloc(1, sizeof *self);
    if (!self) {
        shf_input_close(source);
        return shf_error_nomem(err);
    }
    self->base.ops = &ops;
    self->base.rereadable = source->stream->rereadable;
    self->base.may_wait = source->stream->remote || !source->stream->rereadable;
    self->base.seekable = source->stream->seekable;
    self->base.plain = source->stream->rereadable && !source->stream->ops->is_decompressor;
    self->config = source->stream->io->config;
    self->sum = shf_block_sum_best();
    self->input = *source;
    *source = (shf_input){0};
    *out = &self->base;
    return SHF_OK;
}

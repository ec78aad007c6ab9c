/* Copies a side-car into the context's temporary file, and searches the copy.
 *
 * A copy is some extents of that file. The last has a hash table with linear probing, and the
 * others have records: a key, and for each field its size, its name and its bytes. */
#include "index/view/sidecar_copy.h"

#include "io/local.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { PAGE = 4096, EXTENT_BYTES = 1 << 20 };

typedef struct slot {
    uint64_t hash, ordinal;
    uint64_t at, size; /* of the record; an empty slot has the size 0 */
} slot;

typedef struct extent {
    uint64_t at, size;
} extent;

struct shf_sidecar_copy {
    int fd; /* borrowed from the context */
    extent *extents;
    size_t extent_count, capacity;
    uint64_t slot_count, bytes;
};

/* What is needed only while a copy is made. */
typedef struct copier {
    shf_sidecar_copy *copy;
    shf_context *context;
    shf_buf pending;
    slot *records; /* those from `written` on are in `pending`, and count from its start */
    size_t count, written, capacity;
} copier;

static shf_status find_file(int *fd, shf_context *context, shf_error *err) {
    int none = 0;
    if (!context->temporary_file) {
        SHF_TRY(shf_temporary_file(fd, err));
        if (!atomic_compare_exchange_strong(&context->temporary_file, &none, *fd + 1))
            close(*fd);
    }
    *fd = context->temporary_file - 1;
    return SHF_OK;
}

static shf_status add_extent(copier *self, const void *data, size_t size, shf_error *err) {
    shf_sidecar_copy *copy = self->copy;
    if (!shf_array_reserve(&copy->extents, &copy->capacity, copy->extent_count + 1, sizeof(extent)))
        return shf_error_nomem(err);
    extent added = {.size = shf_round_up(size, PAGE)};
    added.at = atomic_fetch_add(&self->context->temporary_file_size, added.size);
    copy->extents[copy->extent_count++] = added;
    copy->bytes += added.size;
    int code = shf_write_at(copy->fd, data, size, added.at);
    return code ? shf_error_os(err, code, "cannot write a temporary file in TMPDIR") : SHF_OK;
}

static uint64_t last_extent_at(const shf_sidecar_copy *copy) {
    return copy->extents[copy->extent_count - 1].at;
}

static shf_status write_pending(copier *self, shf_error *err) {
    SHF_TRY(add_extent(self, self->pending.data, self->pending.size, err));
    for (; self->written < self->count; self->written++)
        self->records[self->written].at += last_extent_at(self->copy);
    shf_buf_cut(&self->pending, 0);
    return SHF_OK;
}

static shf_status add_record(copier *self, const shf_sample *sample, shf_error *err) {
    shf_buf *out = &self->pending;
    size_t start = out->size, length = strlen(sample->key);
    shf_buf_add(out, sample->key, length + 1);
    for (size_t i = 0; i < sample->count; i++) {
        const shf_field *field = &sample->fields[i].view;
        shf_buf_add(out, &field->size, sizeof field->size);
        shf_buf_add(out, field->name, strlen(field->name) + 1);
        shf_buf_add(out, field->data, field->size);
    }
    if (out->failed ||
        !shf_array_reserve(&self->records, &self->capacity, self->count + 1, sizeof(slot)))
        return shf_error_nomem(err);
    self->records[self->count++] =
        (slot){shf_hash(sample->key, length), sample->ordinal, start, out->size - start};
    return out->size >= EXTENT_BYTES ? write_pending(self, err) : SHF_OK;
}

static shf_status write_table(copier *self, shf_error *err) {
    uint64_t count = self->copy->slot_count = self->count + self->count / 2 + 1;
    slot *slots = calloc(count, sizeof *slots);
    if (!slots)
        return shf_error_nomem(err);
    for (size_t i = 0; i < self->count; i++) {
        uint64_t at = self->records[i].hash % count;
        while (slots[at].size)
            at = (at + 1) % count;
        slots[at] = self->records[i];
    }
    shf_status status = add_extent(self, slots, count * sizeof *slots, err);
    free(slots);
    return status;
}

static shf_status copy_all(copier *self, shf_sidecar_reader *reader, shf_io *io, shf_error *err) {
    shf_status status = find_file(&self->copy->fd, self->context, err);
    while (!status) {
        shf_sample *sample;
        SHF_TRY(shf_cancel_check(io->cancel, err));
        status = shf_sidecar_reader_next(&sample, reader, 0, io, err);
        if (!status)
            status = add_record(self, sample, err);
        shf_sample_free(sample);
    }
    if (status != SHF_END)
        return status;
    SHF_TRY(write_pending(self, err));
    return write_table(self, err);
}

shf_status shf_sidecar_copy_new(shf_sidecar_copy **out, const shf_sidecar *sidecar,
                                const shf_selector *selector, shf_io *io, shf_error *err) {
    copier self = {.copy = calloc(1, sizeof(shf_sidecar_copy)), .context = io->context};
    shf_sidecar_reader *reader;
    *out = NULL;
    if (!self.copy)
        return shf_error_nomem(err);
    shf_status status = shf_sidecar_reader_open(&reader, sidecar, selector, io, err);
    if (!status)
        status = copy_all(&self, reader, io, err);
    shf_sidecar_reader_free(reader);
    shf_buf_free(&self.pending);
    free(self.records);
    if (status)
        shf_sidecar_copy_free(self.copy);
    else
        *out = self.copy;
    return status;
}

/* Where the file system cannot punch holes, the space comes back when the context is freed. */
void shf_sidecar_copy_free(shf_sidecar_copy *copy) {
    if (!copy)
        return;
    for (size_t i = 0; i < copy->extent_count; i++)
        (void)!fallocate(copy->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                         (off_t)copy->extents[i].at, (off_t)copy->extents[i].size);
    free(copy->extents);
    free(copy);
}

uint64_t shf_sidecar_copy_bytes(const shf_sidecar_copy *copy) {
    return copy->bytes;
}

static shf_status read_bytes(void *out, const shf_sidecar_copy *copy, size_t size, uint64_t at,
                             shf_error *err) {
    int code = shf_read_at(copy->fd, out, size, at);
    return code ? shf_error_os(err, code, "cannot read a temporary file") : SHF_OK;
}

static shf_status parse_record(shf_sample **out, const shf_buf *record, shf_error *err) {
    const char *at = record->data + strlen(record->data) + 1;
    shf_status status = shf_sample_new(out, record->data, err);
    while (!status && at < record->data + record->size) {
        size_t size;
        memcpy(&size, at, sizeof size);
        const char *name = at + sizeof size, *data = name + strlen(name) + 1;
        status = shf_sample_set(*out, name, data, size, err);
        at = data + size;
    }
    if (status) {
        shf_sample_free(*out);
        *out = NULL;
    }
    return status;
}

shf_status shf_sidecar_copy_find(shf_sample **out, const shf_sidecar_copy *copy, const char *key,
                                 uint64_t ordinal, shf_error *err) {
    SHF_AUTO_BUF record = {0};
    uint64_t hash = shf_hash(key, strlen(key));
    slot found = {0}, each;
    *out = NULL;
    for (uint64_t at = hash % copy->slot_count; !found.size || found.ordinal != ordinal;
         at = (at + 1) % copy->slot_count) {
        SHF_TRY(read_bytes(&each, copy, sizeof each, last_extent_at(copy) + at * sizeof each, err));
        if (!each.size)
            break;
        if (each.hash == hash && (!found.size || each.ordinal == ordinal))
            found = each;
    }
    if (!found.size)
        return SHF_OK;
    if (!shf_buf_extend(&record, found.size))
        return shf_error_nomem(err);
    SHF_TRY(read_bytes(record.data, copy, found.size, found.at, err));
    return strcmp(record.data, key) == 0 ? parse_record(out, &record, err) : SHF_OK;
}

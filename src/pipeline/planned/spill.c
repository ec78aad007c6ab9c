/* Appends samples to a series of temporary files, and closes each file once its last sample has
 * been discarded.
 *
 * A sample's record is a header and its key, and then each field's size, name and data. The key and
 * the names end in a zero byte. */
#include "pipeline/planned/spill.h"

#include "io/local.h"
#include "util/util.h"

#include <stdlib.h>
#include <unistd.h>

/* A file grows to this size, or to an eighth of all that waits, so that only a few are open. */
#define MIN_FILE_BYTES (64 * SHF_MIB)

typedef struct shf_spill_file {
    int fd;
    uint64_t size;
    size_t samples; /* that have not been discarded */
} spill_file;

typedef struct record_header {
    uint64_t ordinal, offset, check, ends_archive, field_count;
} record_header;

void shf_spill_init(shf_spill *spill) {
    *spill = (shf_spill){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void shf_spill_destroy(shf_spill *spill) {
    pthread_mutex_destroy(&spill->lock);
}

static void build_record(shf_buf *record, const shf_sample *sample) {
    record_header header = {sample->ordinal, sample->offset, sample->check, sample->ends_archive,
                            sample->count};
    shf_buf_grow(record, sample->cost); /* which is more than the record's size */
    shf_buf_add(record, &header, sizeof header);
    shf_buf_add(record, sample->key, strlen(sample->key) + 1);
    for (size_t i = 0; i < sample->count; i++) {
        const shf_field *field = &sample->fields[i].view;
        shf_buf_add(record, &field->size, sizeof field->size);
        shf_buf_add(record, field->name, strlen(field->name) + 1);
        shf_buf_add(record, field->data, field->size);
    }
}

/* Needs the lock. */
static shf_status reserve(shf_spilled_sample *out, shf_spill *self, uint64_t size, shf_error *err) {
    if (!self->current || self->current->size >= shf_max(MIN_FILE_BYTES, self->waiting_bytes / 8)) {
        spill_file *file = calloc(1, sizeof *file);
        shf_status status = file ? shf_temporary_file(&file->fd, err) : shf_error_nomem(err);
        if (status || !file) {
            free(file);
            return status;
        }
        self->current = file;
    }
    *out = (shf_spilled_sample){self->current, self->current->size, size};
    self->current->size += size;
    self->current->samples++;
    self->waiting_bytes += size;
    return SHF_OK;
}

shf_status shf_spill_write(shf_spilled_sample *out, shf_spill *spill, const shf_sample *sample,
                           shf_error *err) {
    SHF_AUTO_BUF record = {0};
    build_record(&record, sample);
    SHF_TRY(shf_buf_check(&record, err));
    pthread_mutex_lock(&spill->lock);
    shf_status status = reserve(out, spill, record.size, err);
    pthread_mutex_unlock(&spill->lock);
    if (status)
        return status;
    int code = shf_write_at(out->file->fd, record.data, record.size, out->offset);
    if (!code)
        return SHF_OK;
    shf_spill_discard(spill, out);
    return shf_error_os(err, code, "cannot write a temporary file in TMPDIR");
}

/* On failure the caller still frees `*out`. */
static shf_status parse_record(shf_sample **out, const char *at, shf_error *err) {
    record_header header;
    memcpy(&header, at, sizeof header);
    at += sizeof header;
    SHF_TRY(shf_sample_new(out, at, err));
    at += strlen(at) + 1;
    shf_sample *sample = *out;
    sample->ordinal = header.ordinal;
    sample->offset = header.offset;
    sample->check = (uint32_t)header.check;
    sample->ends_archive = header.ends_archive;
    for (uint64_t i = 0; i < header.field_count; i++) {
        size_t size;
        memcpy(&size, at, sizeof size);
        const char *name = at + sizeof size, *data = name + strlen(name) + 1;
        SHF_TRY(shf_sample_set(sample, name, data, size, err));
        at = data + size;
    }
    return SHF_OK;
}

shf_status shf_spill_read(shf_sample **out, shf_spilled_sample spilled, shf_shard *shard,
                          shf_error *err) {
    SHF_AUTO_BUF record = {0};
    shf_sample *sample = NULL;
    *out = NULL;
    if (!shf_buf_extend(&record, spilled.size))
        return shf_error_nomem(err);
    int code = shf_read_at(spilled.file->fd, record.data, spilled.size, spilled.offset);
    if (code)
        return shf_error_os(err, code, "cannot read a temporary file in TMPDIR back");
    shf_status status = parse_record(&sample, record.data, err);
    if (status) {
        shf_sample_free(sample);
        return status;
    }
    shf_shard_ref(shard, 1);
    sample->shard = shard;
    *out = sample;
    return SHF_OK;
}

void shf_spill_discard(shf_spill *spill, shf_spilled_sample *spilled) {
    spill_file *file = spilled->file;
    if (!file)
        return;
    pthread_mutex_lock(&spill->lock);
    spill->waiting_bytes -= spilled->size;
    bool is_empty = --file->samples == 0;
    if (is_empty && spill->current == file)
        spill->current = NULL;
    pthread_mutex_unlock(&spill->lock);
    *spilled = (shf_spilled_sample){0};
    if (is_empty) {
        close(file->fd);
        free(file);
    }
}

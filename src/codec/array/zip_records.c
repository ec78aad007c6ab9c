/* Reads a whole zip through libarchive. */
#include "codec/array/zip_records.h"

#include "io/compress/libarchive_input.h"
#include "util/text/text.h"

#include <archive_entry.h>
#include <stdlib.h>

enum { EMPTY_ZIP_SIZE = 22 };

static shf_status zip_error(shf_libarchive_input *input, shf_error *err) {
    const char *reason = archive_error_string(input->archive);
    if (input->source_error.status || archive_errno(input->archive) == ENOMEM)
        return shf_libarchive_input_error(input, "zip", err);
    if (reason && shf_ends_with(reason, "should be 0x0"))
        return shf_fail(err, SHF_ERR_UNSUPPORTED,
                        "its zip has no checksums; save it with set_crc32_options(True)");
    return shf_fail(err, SHF_ERR_FORMAT, "its zip is damaged (%s); copy or write it again",
                    reason ? reason : "it cannot be read");
}

static shf_status add_record(shf_zip_records *self, shf_libarchive_input *input,
                             struct archive_entry *entry, shf_error *err) {
    const char *name = archive_entry_pathname(entry);
    if (!name)
        return zip_error(input, err);
    if (archive_entry_filetype(entry) == AE_IFDIR)
        return SHF_OK;
    if (!shf_array_reserve(&self->records, &self->capacity, self->count + 1,
                           sizeof(shf_zip_record)))
        return shf_error_nomem(err);
    shf_zip_record *record = &self->records[self->count++];
    *record = (shf_zip_record){strdup(name), (uint64_t)archive_entry_size(entry), NULL, false};
    if (!record->name)
        return shf_error_nomem(err);
    if (self->wants && !self->wants(name))
        return SHF_OK;
    if (record->size > self->max_bytes)
        return shf_too_large(err);
    self->max_bytes -= record->size;
    if (!(record->storage = shf_storage_new(NULL, record->size + 1)))
        return shf_error_nomem(err);
    /* Only a read past the end is sure to have checked the CRC. */
    char *data = record->storage->data;
    bool whole =
        archive_read_data(input->archive, data, record->size) == (la_ssize_t)record->size &&
        archive_read_data(input->archive, data + record->size, 1) == 0;
    data[record->size] = '\0';
    return whole ? SHF_OK : zip_error(input, err);
}

/* `opened` says whether libarchive accepted the input as a zip. */
static shf_status read_records(shf_zip_records *zip, shf_libarchive_input *input, bool opened,
                               shf_error *err) {
    if (!input->archive)
        return shf_error_nomem(err);
    if (input->source_error.status)
        return shf_error_copy(err, &input->source_error);
    if (!opened)
        return shf_fail(err, SHF_ERR_FORMAT, "it is not a zip, or it is cut short; write it again");
    shf_status status = SHF_OK;
    locale_t before = uselocale(shf_utf8_locale());
    while (!status) {
        struct archive_entry *entry;
        int result = archive_read_next_header(input->archive, &entry);
        if (result == ARCHIVE_EOF)
            break;
        bool found = result == ARCHIVE_OK || result == ARCHIVE_WARN;
        status = found ? add_record(zip, input, entry, err) : zip_error(input, err);
    }
    uselocale(before);
    return status;
}

shf_status shf_zip_records_read(shf_zip_records *zip, shf_stream *stream, shf_error *err) {
    shf_input source;
    shf_input_init(&source, stream);
    SHF_CLEANUP(shf_libarchive_input_close) shf_libarchive_input input = {0};
    bool opened = !shf_libarchive_input_init(&input, &source, err) &&
                  archive_read_support_format_zip_seekable(input.archive) == ARCHIVE_OK &&
                  shf_libarchive_input_open(&input, true) == ARCHIVE_OK;
    return read_records(zip, &input, opened, err);
}

shf_status shf_zip_records_parse(shf_zip_records *zip, const void *data, size_t size,
                                 shf_error *err) {
    if (size == EMPTY_ZIP_SIZE && memcmp(data, "PK\5\6", 4) == 0)
        return SHF_OK;
    SHF_CLEANUP(shf_libarchive_input_close) shf_libarchive_input input = {0};
    input.archive = archive_read_new();
    bool opened = input.archive &&
                  archive_read_support_format_zip_seekable(input.archive) == ARCHIVE_OK &&
                  archive_read_open_memory(input.archive, data, size) == ARCHIVE_OK;
    return read_records(zip, &input, opened, err);
}

void shf_zip_records_free(shf_zip_records *zip) {
    for (size_t i = 0; i < zip->count; i++) {
        free(zip->records[i].name);
        shf_storage_free(zip->records[i].storage);
    }
    free(zip->records);
}

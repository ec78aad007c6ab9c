/* Keeps volumes within a budget of memory and descriptors, and gets each ready on first use. */
#include "index/shard_table.h"

#include "index/offsets.h"
#include "io/cache/cache.h"
#include "io/url.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>

#define MAX_OFFSETS (64 * SHF_MIB)
#define MAX_MEMORY (96 * SHF_MIB)
enum { VOLUME_MEMORY = 1024, SAMPLE_MEMORY = 256, MAX_FILES = 16384 };

shf_status shf_shard_table_new(shf_shard_table **out, shf_source *source, uint64_t samples,
                               shf_error *err) {
    shf_shard_table *table = *out = calloc(1, sizeof *table);
    struct rlimit files = {0};
    if (!table)
        return shf_error_nomem(err);
    getrlimit(RLIMIT_NOFILE, &files);
    table->source = shf_source_ref(source);
    table->keeps_offsets = samples <= MAX_OFFSETS / 8;
    table->spare_files = (long)shf_min(files.rlim_cur / 8, MAX_FILES);
    table->entries = calloc(source->count + 1, sizeof(shf_shard_entry *));
    shf_status status = table->entries
                            ? shf_selector_init(&table->selector, source->context->config, err)
                            : shf_error_nomem(err);
    if (status) {
        shf_shard_table_free(table);
        *out = NULL;
    }
    return status;
}

static void close_file(shf_shard_entry *entry) {
    entry->table->spare_files += entry->file != NULL;
    shf_stream_close(entry->file);
    entry->file = NULL;
}

static void drop(shf_shard_entry *entry) {
    if (--entry->refcount)
        return;
    close_file(entry);
    shf_shard_free(entry->shard);
    shf_buf_free(&entry->offsets_url);
    pthread_mutex_destroy(&entry->lock);
    free(entry->offsets);
    free(entry->fault);
    free(entry);
}

static shf_shard_entry **place_of(const shf_shard_entry *entry) {
    return &entry->table->entries[entry->shard->ordinal - entry->table->source->first_ordinal];
}

static void evict_oldest(shf_shard_table *table) {
    shf_shard_entry *entry = table->oldest;
    table->oldest = entry->younger;
    table->memory -= entry->charged;
    *place_of(entry) = NULL;
    drop(entry);
}

void shf_shard_table_free(shf_shard_table *table) {
    if (!table)
        return;
    while (table->oldest)
        evict_oldest(table);
    free((void *)table->entries);
    shf_selector_destroy(&table->selector);
    shf_source_free(table->source);
    free(table);
}

static shf_status shelve(shf_shard_table *table, uint64_t index, shf_error *err) {
    shf_source *source = table->source;
    shf_shard_entry *entry = calloc(1, sizeof *entry);
    if (!entry)
        return shf_error_nomem(err);
    entry->table = table;
    entry->refcount = 1;
    pthread_mutex_init(&entry->lock, NULL);
    shf_status status =
        shf_source_make_shard(&entry->shard, source, source->first_ordinal + index, err);
    if (!status)
        source->ops->info(source, entry->shard->ordinal, &entry->info, &entry->offsets_url);
    if (status || (status = shf_buf_check(&entry->offsets_url, err))) {
        drop(entry);
        return status;
    }
    entry->shard->max_empty_shards = table->max_empty_shards;
    entry->sample_bytes =
        shf_shard_estimated_bytes(entry->info) / shf_max(entry->info.samples, 1) + SAMPLE_MEMORY;
    while (table->oldest && table->memory > MAX_MEMORY)
        evict_oldest(table);
    *(table->oldest ? &table->youngest->younger : &table->oldest) = entry;
    table->youngest = *place_of(entry) = entry;
    table->memory += entry->charged = VOLUME_MEMORY;
    return SHF_OK;
}

shf_status shf_shard_table_acquire(shf_shard_entry **out, shf_shard_table *table, uint64_t index,
                                   shf_error *err) {
    shf_status status = table->entries[index] ? SHF_OK : shelve(table, index, err);
    *out = table->entries[index];
    if (!status)
        (*out)->refcount++;
    return status;
}

void shf_shard_entry_release(shf_shard_entry *entry) {
    if (entry->charged == VOLUME_MEMORY && entry->ready && *place_of(entry) == entry) {
        uint64_t more =
            1 + (entry->offsets ? 8 * entry->usable : 0) + (entry->fault ? sizeof(shf_error) : 0);
        entry->charged += more;
        entry->table->memory += more;
    }
    drop(entry);
}

void shf_shard_table_flush_warnings(shf_shard_table *table) {
    unsigned news = table->notes & ~table->told;
    table->told |= news;
    if (news & SHF_NOTE_UNSAVED)
        shf_warn(
            table->source->context, SHF_ERR_NOT_FOUND,
            "some shards have no offsets, which are being built by reading them, and cannot be "
            "kept; run `shardfeed index` with `offsets-dir`, or for remote shards set `cache-dir`");
    if (news & SHF_NOTE_NO_RANGES)
        shf_warn(table->source->context, SHF_ERR_UNSUPPORTED,
                 "the server ignores ranges, so every request fetches a shard from its start; set "
                 "`plan=none` to stream the shards");
}

shf_status shf_shard_entry_check_size(const shf_shard_entry *entry, uint64_t size, shf_error *err) {
    if (size == entry->info.size || size == SHF_UNKNOWN || entry->info.size == SHF_UNKNOWN)
        return SHF_OK;
    shf_error_set(err, SHF_ERR_FORMAT, "it has %" PRIu64 " bytes, but the manifest says %" PRIu64,
                  size, entry->info.size);
    shf_error_locate(err, shf_shard_url(entry->shard), -1, NULL);
    return shf_index_is_stale(err);
}

/* Finds the first mirror that is there, if they are local. Others show when they are read. */
static shf_status open_local(shf_shard_entry *self, shf_io *io, shf_error *err) {
    shf_shard *shard = self->shard;
    shf_error later;
    for (size_t i = 0; i < shard->urls.count; i++) {
        if (!shf_stream_is_local(io, shard->urls.items[i]))
            return SHF_OK;
        if (!shf_stream_open(&self->file, io, shard->urls.items[i], i ? &later : err)) {
            shard->mirror = i;
            self->table->spare_files--;
            self->sequential |= !self->file->seekable;
            return shf_shard_entry_check_size(self, self->file->size, err);
        }
    }
    shf_error_locate(err, shf_shard_url(shard), -1, NULL);
    return err->status;
}

static shf_status load_from(shf_shard_entry *self, shf_io *io, const char *url, shf_error *err) {
    uint64_t samples = self->info.samples, first;
    if (!self->table->keeps_offsets)
        return shf_offsets_read(&first, io, url, samples, 0, 1, &self->offsets_time, err);
    if (!self->offsets && !(self->offsets = malloc(8 * (samples + 1))))
        return shf_error_nomem(err);
    return shf_offsets_read(self->offsets, io, url, samples, 0, samples + 1, &self->offsets_time,
                            err);
}

/* A store says "forbidden" of a missing object to one who may not list. */
static bool is_absent(shf_status status) {
    return status == SHF_ERR_NOT_FOUND || status == SHF_ERR_PERMISSION;
}

/* Tries what the manifest names, and then beside each mirror. Leaves the URL that worked. */
static shf_status load(shf_shard_entry *self, shf_io *io, shf_error *err) {
    const shf_strings *urls = &self->shard->urls;
    shf_buf *url = &self->offsets_url;
    shf_status status = url->size ? load_from(self, io, url->data, err) : SHF_ERR_NOT_FOUND;
    for (size_t i = 0; i < urls->count && (is_absent(status) || (i && status == SHF_ERR_IO)); i++) {
        shf_buf beside = {0};
        shf_offsets_url(&beside, urls->items[(self->shard->mirror + i) % urls->count]);
        status = beside.failed ? shf_error_nomem(err) : load_from(self, io, beside.data, err);
        if (!status || !url->size)
            shf_buf_set(url, shf_buf_text(&beside));
        shf_buf_free(&beside);
    }
    if (status) {
        free(self->offsets);
        self->offsets = NULL;
    }
    return status ? status : shf_buf_check(url, err);
}

static bool recall(shf_shard_entry *self, shf_io *io) {
    shf_buf bytes = {0};
    if (!shf_cache_load(&bytes, io, self->shard->urls.items[0], "offsets") ||
        bytes.size != 8 * (self->info.samples + 1)) {
        shf_buf_free(&bytes);
        return false;
    }
    self->offsets = (uint64_t *)(void *)bytes.data;
    shf_offsets_swap(self->offsets, bytes.size / 8);
    return true;
}

static bool keep(shf_shard_entry *self, shf_io *io) {
    size_t count = self->info.samples + 1;
    shf_offsets_swap(self->offsets, count);
    bool kept =
        shf_cache_store(io, self->shard->urls.items[0], "offsets", self->offsets, 8 * count);
    shf_offsets_swap(self->offsets, count);
    return kept;
}

/* The samples before any damage stay usable. */
static shf_status build(shf_shard_entry *self, shf_io *io, shf_error *err) {
    shf_io uncached = {.context = io->context, .config = io->config, .cancel = io->cancel};
    shf_shard_scan scan;
    shf_error ignored;
    shf_status status = shf_scan_shard(&scan, &uncached, self->shard, true, err);
    self->offsets = scan.offsets;
    self->sequential = !status && !scan.offsets;
    if (shf_is_damage(status))
        self->usable = shf_min(scan.samples, self->info.samples);
    if (status || self->sequential || (status = shf_shard_entry_check_size(self, scan.size, err)))
        return status;
    if (scan.samples != self->info.samples) {
        shf_error_set(err, SHF_ERR_FORMAT,
                      "it has %" PRIu64 " samples, but the manifest says %" PRIu64, scan.samples,
                      self->info.samples);
        shf_error_locate(err, shf_shard_url(self->shard), -1, NULL);
        return shf_index_is_stale(err);
    }
    self->checked = true;
    self->maybe_stale = false;
    self->offsets_time = UINT64_MAX;
    bool saved = self->file ? shf_stream_is_local(io, self->offsets_url.data) &&
                                  !shf_offsets_write(io, self->offsets_url.data, &scan, &ignored)
                            : keep(self, io);
    self->table->notes |= saved ? 0 : SHF_NOTE_UNSAVED;
    return SHF_OK;
}

static shf_status find_offsets(shf_shard_entry *self, shf_io *io, shf_error *err) {
    self->sequential = shf_url_is_sequential(shf_shard_url(self->shard));
    self->maybe_stale = true;
    shf_status status = open_local(self, io, err);
    if (status || self->sequential || (!self->file && recall(self, io)))
        return status;
    status = load(self, io, err);
    if (!status && self->file)
        self->maybe_stale = shf_stream_may_be_newer(self->file, self->offsets_time);
    else if (!status && self->offsets)
        keep(self, io);
    return is_absent(status) ? build(self, io, err) : status;
}

shf_status shf_shard_entry_prepare(shf_shard_entry *entry, shf_io *io, shf_error *err) {
    if (entry->ready)
        return SHF_OK;
    pthread_mutex_lock(&entry->lock);
    shf_status status = entry->ready ? SHF_OK : find_offsets(entry, io, err);
    if (!status && !entry->ready)
        entry->usable = entry->info.samples;
    if (status && status != SHF_ERR_IO && shf_error_is_skippable(err) &&
        (entry->fault = malloc(sizeof *err))) {
        *entry->fault = *err;
        status = SHF_OK;
    }
    if (status) {
        free(entry->offsets);
        entry->offsets = NULL;
    }
    if (!entry->ready && (status || entry->sequential || entry->table->spare_files < 0))
        close_file(entry);
    entry->ready = !status;
    pthread_mutex_unlock(&entry->lock);
    return status;
}

shf_status shf_shard_table_check_empty(shf_shard_table *table, uint64_t index, shf_error *err) {
    shf_io io = shf_io_of(table->source->context);
    shf_shard_scan scan = {0};
    shf_shard *shard;
    shf_status status =
        shf_source_make_shard(&shard, table->source, table->source->first_ordinal + index, err);
    if (!status)
        status = shf_scan_shard(&scan, &io, shard, false, err);
    free(scan.offsets);
    if (scan.samples) {
        shf_error_set(err, SHF_ERR_FORMAT,
                      "it has samples, but the manifest says that it has none");
        shf_error_locate(err, shf_shard_url(shard), -1, NULL);
        status = shf_index_is_stale(err);
    }
    shf_shard_free(shard);
    return status && !scan.samples && shf_error_is_skippable(err) ? SHF_OK : status;
}

/* Keeps volumes within a budget of memory and descriptors, and gets each ready on first use. */
#include "index/shard_table.h"

#include "index/offsets.h"
#include "io/cache/cache.h"
#include "io/url.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/resource.h>

#define OFFSETS_MOST (64 * SHF_MIB)
#define MEMORY_MOST (96 * SHF_MIB)
enum { VOLUME_MEMORY = 1024, SAMPLE_MEMORY = 256, FILES_MOST = 16384 };

shf_status shf_shelf_new(shf_shelf **out, shf_source *source, uint64_t samples, shf_error *err) {
    shf_shelf *shelf = *out = calloc(1, sizeof *shelf);
    struct rlimit files = {0};
    if (!shelf)
        return shf_error_nomem(err);
    getrlimit(RLIMIT_NOFILE, &files);
    shelf->source = shf_source_hold(source);
    shelf->keeps_offsets = samples <= OFFSETS_MOST / 8;
    shelf->spare_files = (long)shf_min(files.rlim_cur / 8, FILES_MOST);
    shelf->volumes = calloc(source->count + 1, sizeof(shf_volume *));
    shf_status status = shelf->volumes
                            ? shf_selector_init(&shelf->selector, source->context->config, err)
                            : shf_error_nomem(err);
    if (status) {
        shf_shelf_free(shelf);
        *out = NULL;
    }
    return status;
}

static void close_file(shf_volume *volume) {
    volume->shelf->spare_files += volume->file != NULL;
    shf_stream_close(volume->file);
    volume->file = NULL;
}

static void drop(shf_volume *volume) {
    if (--volume->holds)
        return;
    close_file(volume);
    shf_shard_free(volume->shard);
    shf_buf_free(&volume->offsets_url);
    pthread_mutex_destroy(&volume->lock);
    free(volume->offsets);
    free(volume->fault);
    free(volume);
}

static shf_volume **place_of(const shf_volume *volume) {
    return &volume->shelf->volumes[volume->shard->ordinal - volume->shelf->source->first_ordinal];
}

static void evict_oldest(shf_shelf *shelf) {
    shf_volume *volume = shelf->oldest;
    shelf->oldest = volume->younger;
    shelf->memory -= volume->charged;
    *place_of(volume) = NULL;
    drop(volume);
}

void shf_shelf_free(shf_shelf *shelf) {
    if (!shelf)
        return;
    while (shelf->oldest)
        evict_oldest(shelf);
    free((void *)shelf->volumes);
    shf_selector_destroy(&shelf->selector);
    shf_source_free(shelf->source);
    free(shelf);
}

static shf_status shelve(shf_shelf *shelf, uint64_t index, shf_error *err) {
    shf_source *source = shelf->source;
    shf_volume *volume = calloc(1, sizeof *volume);
    if (!volume)
        return shf_error_nomem(err);
    volume->shelf = shelf;
    volume->holds = 1;
    pthread_mutex_init(&volume->lock, NULL);
    shf_status status =
        shf_source_make_shard(&volume->shard, source, source->first_ordinal + index, err);
    if (!status)
        source->ops->facts(source, volume->shard->ordinal, &volume->facts, &volume->offsets_url);
    if (status || (status = shf_buf_check(&volume->offsets_url, err))) {
        drop(volume);
        return status;
    }
    volume->shard->patience = shelf->patience;
    volume->sample_bulk =
        shf_facts_bulk(volume->facts) / shf_max(volume->facts.samples, 1) + SAMPLE_MEMORY;
    while (shelf->oldest && shelf->memory > MEMORY_MOST)
        evict_oldest(shelf);
    *(shelf->oldest ? &shelf->youngest->younger : &shelf->oldest) = volume;
    shelf->youngest = *place_of(volume) = volume;
    shelf->memory += volume->charged = VOLUME_MEMORY;
    return SHF_OK;
}

shf_status shf_shelf_take(shf_volume **out, shf_shelf *shelf, uint64_t index, shf_error *err) {
    shf_status status = shelf->volumes[index] ? SHF_OK : shelve(shelf, index, err);
    *out = shelf->volumes[index];
    if (!status)
        (*out)->holds++;
    return status;
}

void shf_shelf_give(shf_volume *volume) {
    if (volume->charged == VOLUME_MEMORY && volume->ready && *place_of(volume) == volume) {
        uint64_t more = 1 + (volume->offsets ? 8 * volume->usable : 0) +
                        (volume->fault ? sizeof(shf_error) : 0);
        volume->charged += more;
        volume->shelf->memory += more;
    }
    drop(volume);
}

void shf_shelf_tell(shf_shelf *shelf) {
    unsigned news = shelf->notes & ~shelf->told;
    shelf->told |= news;
    if (news & SHF_NOTE_UNSAVED)
        shf_warn(
            shelf->source->context, SHF_ERR_NOT_FOUND,
            "some shards have no offsets, which are being built by reading them, and cannot be "
            "kept; run `shardfeed index` with `offsets-dir`, or for remote shards set `cache-dir`");
    if (news & SHF_NOTE_NO_RANGES)
        shf_warn(shelf->source->context, SHF_ERR_UNSUPPORTED,
                 "the server ignores ranges, so every request fetches a shard from its start; set "
                 "`plan=none` to stream the shards");
}

shf_status shf_volume_check_size(const shf_volume *volume, uint64_t size, shf_error *err) {
    if (size == volume->facts.size || size == SHF_UNKNOWN || volume->facts.size == SHF_UNKNOWN)
        return SHF_OK;
    shf_error_set(err, SHF_ERR_FORMAT, "it has %" PRIu64 " bytes, but the manifest says %" PRIu64,
                  size, volume->facts.size);
    shf_error_place(err, shf_shard_url(volume->shard), -1, NULL);
    return shf_index_is_stale(err);
}

/* Finds the first mirror that is there, if they are local. Others show when they are read. */
static shf_status open_local(shf_volume *self, shf_io *io, shf_error *err) {
    shf_shard *shard = self->shard;
    shf_error later;
    for (size_t i = 0; i < shard->urls.count; i++) {
        if (!shf_stream_is_local(io, shard->urls.items[i]))
            return SHF_OK;
        if (!shf_stream_open(&self->file, io, shard->urls.items[i], i ? &later : err)) {
            shard->mirror = i;
            self->shelf->spare_files--;
            self->sequential |= !self->file->seekable;
            return shf_volume_check_size(self, self->file->size, err);
        }
    }
    shf_error_place(err, shf_shard_url(shard), -1, NULL);
    return err->status;
}

static shf_status load_from(shf_volume *self, shf_io *io, const char *url, shf_error *err) {
    uint64_t samples = self->facts.samples, first;
    if (!self->shelf->keeps_offsets)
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
static shf_status load(shf_volume *self, shf_io *io, shf_error *err) {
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

static bool recall(shf_volume *self, shf_io *io) {
    shf_buf bytes = {0};
    if (!shf_cache_recall(&bytes, io, self->shard->urls.items[0], "offsets") ||
        bytes.size != 8 * (self->facts.samples + 1)) {
        shf_buf_free(&bytes);
        return false;
    }
    self->offsets = (uint64_t *)(void *)bytes.data;
    shf_offsets_swap(self->offsets, bytes.size / 8);
    return true;
}

static bool keep(shf_volume *self, shf_io *io) {
    size_t count = self->facts.samples + 1;
    shf_offsets_swap(self->offsets, count);
    bool kept = shf_cache_keep(io, self->shard->urls.items[0], "offsets", self->offsets, 8 * count);
    shf_offsets_swap(self->offsets, count);
    return kept;
}

/* The samples before any damage stay usable. */
static shf_status build(shf_volume *self, shf_io *io, shf_error *err) {
    shf_io uncached = {.context = io->context, .config = io->config, .cancel = io->cancel};
    shf_survey survey;
    shf_error ignored;
    shf_status status = shf_survey_shard(&survey, &uncached, self->shard, true, err);
    self->offsets = survey.offsets;
    self->sequential = !status && !survey.offsets;
    if (shf_is_damage(status))
        self->usable = shf_min(survey.samples, self->facts.samples);
    if (status || self->sequential || (status = shf_volume_check_size(self, survey.size, err)))
        return status;
    if (survey.samples != self->facts.samples) {
        shf_error_set(err, SHF_ERR_FORMAT,
                      "it has %" PRIu64 " samples, but the manifest says %" PRIu64, survey.samples,
                      self->facts.samples);
        shf_error_place(err, shf_shard_url(self->shard), -1, NULL);
        return shf_index_is_stale(err);
    }
    self->checked = true;
    self->doubted = false;
    self->offsets_time = UINT64_MAX;
    bool saved = self->file ? shf_stream_is_local(io, self->offsets_url.data) &&
                                  !shf_offsets_write(io, self->offsets_url.data, &survey, &ignored)
                            : keep(self, io);
    self->shelf->notes |= saved ? 0 : SHF_NOTE_UNSAVED;
    return SHF_OK;
}

static shf_status find_offsets(shf_volume *self, shf_io *io, shf_error *err) {
    self->sequential = shf_url_is_sequential(shf_shard_url(self->shard));
    self->doubted = true;
    shf_status status = open_local(self, io, err);
    if (status || self->sequential || (!self->file && recall(self, io)))
        return status;
    status = load(self, io, err);
    if (!status && self->file)
        self->doubted = shf_stream_may_be_newer(self->file, self->offsets_time);
    else if (!status && self->offsets)
        keep(self, io);
    return is_absent(status) ? build(self, io, err) : status;
}

shf_status shf_volume_prepare(shf_volume *volume, shf_io *io, shf_error *err) {
    if (volume->ready)
        return SHF_OK;
    pthread_mutex_lock(&volume->lock);
    shf_status status = volume->ready ? SHF_OK : find_offsets(volume, io, err);
    if (!status && !volume->ready)
        volume->usable = volume->facts.samples;
    if (status && status != SHF_ERR_IO && shf_is_about_data(err) &&
        (volume->fault = malloc(sizeof *err))) {
        *volume->fault = *err;
        status = SHF_OK;
    }
    if (status) {
        free(volume->offsets);
        volume->offsets = NULL;
    }
    if (!volume->ready && (status || volume->sequential || volume->shelf->spare_files < 0))
        close_file(volume);
    volume->ready = !status;
    pthread_mutex_unlock(&volume->lock);
    return status;
}

shf_status shf_shelf_check_empty(shf_shelf *shelf, uint64_t index, shf_error *err) {
    shf_io io = shf_io_of(shelf->source->context);
    shf_survey survey = {0};
    shf_shard *shard;
    shf_status status =
        shf_source_make_shard(&shard, shelf->source, shelf->source->first_ordinal + index, err);
    if (!status)
        status = shf_survey_shard(&survey, &io, shard, false, err);
    free(survey.offsets);
    if (survey.samples) {
        shf_error_set(err, SHF_ERR_FORMAT,
                      "it has samples, but the manifest says that it has none");
        shf_error_place(err, shf_shard_url(shard), -1, NULL);
        status = shf_index_is_stale(err);
    }
    shf_shard_free(shard);
    return status && !survey.samples && shf_is_about_data(err) ? SHF_OK : status;
}

/* Gets one shard of a manifest ready to be read by offset, and notices if it is replaced. */
#include "index/offsets.h"
#include "index/shard_table.h"
#include "io/cache/cache.h"
#include "io/url.h"
#include "util/util.h"

#include <stdlib.h>

typedef struct shf_seen_identity {
    shf_identity identity;
    unsigned epochs_begun; /* when it was last seen; 0 if it never was */
} seen_identity;

void shf_indexed_shard_close_file(shf_indexed_shard *indexed) {
    if (indexed->file)
        indexed->table->spare_files++;
    shf_stream_close(indexed->file);
    indexed->file = NULL;
}

/* Between epochs a shard may be replaced, as it may when streaming. Its offsets are then in doubt.
 */
static shf_status compare_identity(shf_indexed_shard *self, const char *url, shf_identity now,
                                   shf_error *err) {
    const shf_strings *urls = &self->shard->urls;
    unsigned epochs_begun = self->table->epochs_begun + 1;
    if (!self->identities && !(self->identities = calloc(urls->count, sizeof(seen_identity))))
        return shf_error_nomem(err);
    size_t mirror = 0;
    while (urls->items[mirror] != url)
        mirror++;
    seen_identity *seen = &self->identities[mirror];
    if (seen->epochs_begun && shf_identity_differs(seen->identity, now)) {
        if (seen->epochs_begun == epochs_begun)
            return shf_error_object_changed(err);
        self->offsets_time = 0;
    }
    if (now.version) /* a whole shard in the cache has none */
        *seen = (seen_identity){now, epochs_begun};
    return SHF_OK;
}

shf_status shf_indexed_shard_check(shf_indexed_shard *indexed, const char *url, shf_identity seen,
                                   shf_error *err) {
    pthread_mutex_lock(&indexed->lock);
    shf_status status = compare_identity(indexed, url, seen, err);
    pthread_mutex_unlock(&indexed->lock);
    if (status) {
        shf_error_locate(err, url, -1, NULL);
        return status;
    }
    return shf_check_against_manifest(indexed->shard, indexed->info, SHF_UNKNOWN, seen.size, err);
}

/* A remote mirror is taken on trust here, and tried when it is read. */
static shf_status open_if_local(shf_io *io, const char *url, size_t index, void *user,
                                shf_error *err) {
    shf_indexed_shard *self = user;
    (void)index;
    if (!shf_stream_is_local(io, url))
        return SHF_OK;
    SHF_TRY(shf_stream_open(&self->file, io, url, err));
    self->table->spare_files--;
    return SHF_OK;
}

static shf_status load_offsets_from(shf_indexed_shard *self, shf_io *io, const char *url,
                                    shf_error *err) {
    uint64_t samples = self->info.samples, first, written_at = 0;
    bool keeps = self->table->keeps_offsets;
    if (keeps && !self->offsets && !(self->offsets = malloc(sizeof(uint64_t) * (samples + 1))))
        return shf_error_nomem(err);
    shf_status status = shf_offsets_read(keeps ? self->offsets : &first, io, url, samples, 0,
                                         keeps ? samples + 1 : 1, &written_at, err);
    self->offsets_time = written_at;
    return status;
}

/* Leaves in `offsets_url` the URL that worked or, failing that, the first that was tried. */
static shf_status load_offsets_beside(shf_io *io, const char *url, size_t index, void *user,
                                      shf_error *err) {
    shf_indexed_shard *self = user;
    SHF_AUTO_BUF beside = {0};
    (void)index;
    shf_offsets_url(&beside, url);
    SHF_TRY(shf_buf_check(&beside, err));
    shf_status status = load_offsets_from(self, io, beside.data, err);
    if (!status || !self->offsets_url.size)
        shf_buf_set(&self->offsets_url, beside.data);
    return self->offsets_url.failed ? shf_error_nomem(err) : status;
}

/* A store says "forbidden" of a missing object to a user who may not list. */
static bool is_absent(shf_status status) {
    return status == SHF_ERR_NOT_FOUND || status == SHF_ERR_PERMISSION;
}

/* Tries what the manifest names, and then beside each mirror. */
static shf_status load_offsets(shf_indexed_shard *self, shf_io *io, shf_error *err) {
    const shf_shard *shard = self->shard;
    shf_mirrors mirrors = {shard->urls.items, shard->urls.count, shard->mirror};
    shf_status status = SHF_ERR_NOT_FOUND;
    bool has_mirrors = mirrors.count > 1;
    io->fail_fast = has_mirrors;
    if (self->offsets_url.size)
        status = load_offsets_from(self, io, self->offsets_url.data, err);
    io->fail_fast = false;
    if (is_absent(status) || (status == SHF_ERR_IO && has_mirrors))
        status = shf_try_mirrors(&mirrors, io, load_offsets_beside, self, err);
    if (status) {
        free(self->offsets);
        self->offsets = NULL;
    }
    return status;
}

static bool load_cached_offsets(shf_indexed_shard *self, shf_io *io) {
    shf_buf bytes = {0};
    size_t count = self->info.samples + 1;
    if (!shf_cache_load(&bytes, io, self->shard->urls.items[0], "offsets") ||
        bytes.size != sizeof(uint64_t) * count) {
        shf_buf_free(&bytes);
        return false;
    }
    self->offsets = (uint64_t *)(void *)bytes.data;
    shf_offsets_swap(self->offsets, count);
    return true;
}

static bool cache_offsets(shf_indexed_shard *self, shf_io *io) {
    size_t count = self->info.samples + 1;
    shf_offsets_swap(self->offsets, count);
    bool stored = shf_cache_store(io, self->shard->urls.items[0], "offsets", self->offsets,
                                  sizeof(uint64_t) * count);
    shf_offsets_swap(self->offsets, count);
    return stored;
}

/* Sets `*readable` to the samples before any damage, which can still be used. */
static shf_status build_offsets(shf_indexed_shard *self, uint64_t *readable, shf_io *io,
                                shf_error *err) {
    shf_io uncached = {.context = io->context, .config = io->config, .cancel = io->cancel};
    shf_shard_scan scan;
    shf_error ignored;
    shf_status status = shf_scan_shard(&scan, &uncached, self->shard, NULL, true, err);
    self->offsets = scan.offsets;
    self->sequential = !status && !scan.offsets;
    if (shf_is_damage(status))
        *readable = shf_min(scan.samples, self->info.samples);
    if (status || self->sequential)
        return status;
    SHF_TRY(shf_check_against_manifest(self->shard, self->info, scan.samples, scan.size, err));
    self->offsets_checked = true;
    self->maybe_stale = false;
    self->offsets_time = UINT64_MAX;
    const char *url = self->offsets_url.data;
    bool saved = self->file
                     ? shf_stream_is_local(io, url) && !shf_offsets_write(io, url, &scan, &ignored)
                     : cache_offsets(self, io);
    if (!saved)
        self->table->warnings |= SHF_WARN_UNSAVED_OFFSETS;
    return SHF_OK;
}

static shf_status find_offsets(shf_indexed_shard *self, uint64_t *readable, shf_io *io,
                               shf_error *err) {
    self->maybe_stale = true;
    if (self->info.is_view && !self->picks.values)
        SHF_TRY(shf_picks_load(&self->picks, self->shard->view, io, err));
    SHF_TRY(shf_shard_try_mirrors(self->shard, io, open_if_local, self, err));
    uint64_t size = self->file ? self->file->size : SHF_UNKNOWN;
    SHF_TRY(shf_check_against_manifest(self->shard, self->info, SHF_UNKNOWN, size, err));
    self->sequential =
        shf_url_is_sequential(shf_shard_url(self->shard)) || (self->file && !self->file->seekable);
    if (self->sequential || (!self->file && load_cached_offsets(self, io)))
        return SHF_OK;
    shf_status status = load_offsets(self, io, err);
    if (!status && self->file)
        self->maybe_stale = shf_stream_may_have_changed_since(self->file, self->offsets_time);
    else if (!status && self->offsets)
        cache_offsets(self, io);
    bool mirror_may_serve = status == SHF_ERR_IO && self->shard->urls.count > 1;
    return is_absent(status) || mirror_may_serve ? build_offsets(self, readable, io, err) : status;
}

/* Needs the lock. */
static bool keep_error(shf_indexed_shard *self, uint64_t readable, const shf_error *err) {
    if (err->status == SHF_ERR_IO || !shf_error_is_skippable(err))
        return false;
    if (!self->error && (self->error = malloc(sizeof *err)))
        *self->error = *err;
    if (self->error)
        self->readable = shf_min(self->readable, readable);
    return self->error != NULL;
}

void shf_indexed_shard_fail_from(shf_indexed_shard *indexed, uint64_t ordinal,
                                 const shf_error *err) {
    pthread_mutex_lock(&indexed->lock);
    keep_error(indexed, ordinal, err);
    pthread_mutex_unlock(&indexed->lock);
}

static shf_status prepare(shf_indexed_shard *self, shf_io *io, shf_error *err) {
    uint64_t readable = 0;
    shf_status status = find_offsets(self, &readable, io, err);
    if (status && keep_error(self, readable, err))
        status = SHF_OK;
    if (status) {
        free(self->offsets);
        self->offsets = NULL;
    }
    if (status || self->sequential || !self->readable || self->table->spare_files < 0)
        shf_indexed_shard_close_file(self);
    self->ready = !status;
    return status;
}

shf_status shf_indexed_shard_prepare(shf_indexed_shard *indexed, shf_io *io, shf_error *err) {
    if (indexed->ready)
        return SHF_OK;
    pthread_mutex_lock(&indexed->lock);
    shf_status status = indexed->ready ? SHF_OK : prepare(indexed, io, err);
    pthread_mutex_unlock(&indexed->lock);
    return status;
}

/* Writes the offsets of each shard that needs them, and lists the shards in a manifest. */
#include "io/mirrors.h"
#include "io/url.h"
#include "util/util.h"

#include "index/for_each_shard.h"
#include "index/manifest_writer.h"
#include "index/offsets.h"

#include <shardfeed/index.h>

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct task {
    shf_shard_task base;
    shf_buf offsets_url;
    shf_shard_scan scan;
    bool kept, sequential, unwritten;
} task;

typedef struct indexer {
    shf_source *source;
    shf_manifest_writer manifest;
    shf_hash_table file_names; /* with `offsets-dir`: how many shards have each */
    shf_index_progress progress;
    shf_index_progress_fn tell;
    void *user;
} indexer;

/* A file that is put in another's place may have an old date, but not an old time of change. */
static uint64_t changed_at(const char *url, bool is_shard, uint64_t *size) {
    shf_buf path = {0};
    struct stat info = {0};
    bool found = shf_url_is_local(url) && !shf_url_to_path(&path, url, NULL) &&
                 !stat(shf_buf_text(&path), &info) && S_ISREG(info.st_mode);
    shf_buf_free(&path);
    *size = found ? (uint64_t)info.st_size : SHF_UNKNOWN;
    return !found ? 0
                  : shf_max(shf_nanoseconds(info.st_mtim),
                            is_shard ? shf_nanoseconds(info.st_ctim) : 0);
}

static uint64_t remote_size(shf_io *io, const char *url) {
    shf_stream *stream;
    shf_error ignored;
    uint64_t size = shf_open_span(&stream, io, url, 0, 1, &ignored) ? SHF_UNKNOWN : stream->size;
    shf_stream_close(stream);
    return size;
}

static bool has_offsets(task *self, shf_io *io, shf_shard_info info) {
    shf_error ignored;
    uint64_t *offsets = info.samples <= info.size / 512 ? malloc(8 * (info.samples + 1)) : NULL;
    bool sound = offsets &&
                 !shf_offsets_read(offsets, io, self->offsets_url.data, info.samples, 0,
                                   info.samples + 1, NULL, &ignored) &&
                 offsets[info.samples] <= info.size;
    free(offsets);
    return sound;
}

/* A local shard must be older than the manifest that lists it, and than its offsets. Of a remote
 * one, only the size can be compared. Offsets alone prove nothing: another tool may count
 * otherwise. */
static bool is_up_to_date(task *self, shf_io *io) {
    const shf_manifest_writer *manifest = &((const indexer *)self->base.loop->user)->manifest;
    const char *url = shf_shard_url(self->base.shard);
    shf_shard_info old;
    uint64_t size, offsets_size;
    if (io->config->reindex || shf_url_has_scheme(url, "pipe") ||
        !shf_manifest_writer_find_old(manifest, url, &old))
        return false;
    uint64_t changed = changed_at(url, true, &size),
             indexed = changed_at(self->offsets_url.data, false, &offsets_size);
    if (!changed)
        size = remote_size(io, url);
    self->sequential = shf_url_is_sequential(url);
    if (size != old.size || size == SHF_UNKNOWN ||
        (changed &&
         (changed >= manifest->written_at || (!self->sequential && changed > indexed))) ||
        (!self->sequential && !has_offsets(self, io, old)))
        return false;
    self->scan.samples = old.samples;
    self->scan.size = old.size;
    return true;
}

static shf_status index_shard(shf_shard_task *base, shf_io *io, shf_error *err) {
    task *self = (task *)base;
    if ((self->kept = is_up_to_date(self, io)))
        return SHF_OK;
    shf_status status = shf_scan_shard(&self->scan, io, self->base.shard, NULL, false, err);
    self->sequential = !self->scan.offsets;
    if (status || self->sequential)
        return status;
    status = shf_offsets_write(io, self->offsets_url.data, &self->scan, err);
    self->unwritten = status != SHF_OK;
    if (status && !io->config->offsets_dir[0])
        shf_error_append(err, "; to keep the offsets elsewhere, set `offsets-dir`");
    return status;
}

static void add_file_name(shf_buf *out, const char *url) {
    size_t length = shf_url_is_local(url) ? strlen(url) : strcspn(url, "?");
    const char *slash = memrchr(url, '/', length), *name = slash ? slash + 1 : url;
    shf_buf_add(out, name, length - (size_t)(name - url));
}

static shf_status count_file_names(indexer *self, shf_error *err) {
    shf_buf name = {0};
    shf_status status = SHF_OK;
    for (uint64_t i = 0; i < self->source->count && !status; i++) {
        shf_shard *shard;
        if ((status =
                 shf_source_make_shard(&shard, self->source, self->source->first_ordinal + i, err)))
            break;
        shf_buf_cut(&name, 0);
        add_file_name(&name, shf_shard_url(shard));
        uint64_t hash = shf_hash(name.data, name.size);
        size_t *count = shf_hash_table_find(&self->file_names, hash, NULL, NULL);
        if (count)
            (*count)++;
        if (name.failed || (!count && !shf_hash_table_add(&self->file_names, hash, 1)))
            status = shf_error_nomem(err);
        shf_shard_free(shard);
    }
    shf_buf_free(&name);
    return status;
}

static void name_in_folder(shf_buf *out, const char *folder, const shf_buf *name, const char *url) {
    shf_buf_set(out, folder);
    shf_buf_add_path(out, "");
    if (url)
        shf_buf_printf(out, "%016" PRIx64 "-", shf_hash(url, strlen(url)));
    shf_buf_printf(out, "%s.idx", shf_buf_text(name));
}

/* In a folder, shards of one name are kept apart by a hash of their URL, whether the other is in
 * this dataset or was indexed there before. */
static shf_status name_offsets(const indexer *self, task *one, shf_error *err) {
    const char *url = shf_shard_url(one->base.shard),
               *folder = self->source->context->config->offsets_dir;
    shf_buf *out = &one->offsets_url, name = {0};
    shf_shard_info info;
    if (*folder) {
        add_file_name(&name, url);
        name_in_folder(out, folder, &name, NULL);
        bool taken = access(shf_buf_text(out), F_OK) == 0 &&
                     !shf_manifest_writer_find_old(&self->manifest, url, &info);
        name_in_folder(out, folder, &name, url);
        const size_t *count =
            shf_hash_table_find(&self->file_names, shf_hash(name.data, name.size), NULL, NULL);
        if (!taken && access(shf_buf_text(out), F_OK) != 0 && count && *count == 1)
            name_in_folder(out, folder, &name, NULL);
        out->failed |= name.failed;
        shf_buf_free(&name);
    } else if (!self->source->ops->info(self->source, one->base.shard->ordinal, &info, out) ||
               !out->size) {
        shf_offsets_url(out, url);
    }
    return shf_buf_check(out, err);
}

static shf_status begin_task(shf_shard_task *base, shf_error *err) {
    if (strcmp(shf_shard_url(base->shard), "-") == 0)
        return shf_fail(
            err, SHF_ERR_USAGE,
            "standard input cannot be read again, so it cannot be indexed; save it to a file");
    shf_status status = shf_manifest_writer_check(shf_shard_url(base->shard), err);
    return status ? status : name_offsets(base->loop->user, (task *)base, err);
}

static void clear_task(shf_shard_task *base) {
    shf_buf_free(&((task *)base)->offsets_url);
    free(((task *)base)->scan.offsets);
}

static shf_status list_shard(indexer *self, task *one, shf_error *err) {
    shf_context *context = self->source->context;
    shf_index_progress *progress = &self->progress;
    progress->done++;
    if (one->base.status) {
        *err = one->base.error;
        if (one->unwritten || !shf_error_policy_skips(context, SHF_LOSS_SHARD, err))
            return one->base.status;
        shf_error_append(err, "; the whole shard is left out of the manifest");
        shf_record_skip(context, SHF_LOSS_SHARD, err);
        return SHF_OK;
    }
    if (one->scan.key_warning.status)
        shf_warn_about(context, &one->scan.key_warning);
    if (one->scan.zeros_warning.status)
        shf_warn_about(context, &one->scan.zeros_warning);
    shf_buf beside = {0};
    const char *url = shf_shard_url(one->base.shard);
    shf_offsets_url(&beside, url);
    self->manifest.text.failed |= beside.failed;
    bool elsewhere = !one->sequential && strcmp(shf_buf_text(&beside), one->offsets_url.data) != 0;
    shf_manifest_writer_add(&self->manifest, url,
                            (shf_shard_info){one->scan.samples, one->scan.size, one->sequential},
                            elsewhere ? one->offsets_url.data : NULL);
    shf_buf_free(&beside);
    progress->kept += one->kept;
    progress->sequential += one->sequential;
    progress->samples += one->scan.samples;
    progress->bytes += one->scan.size == SHF_UNKNOWN ? 0 : one->scan.size;
    return SHF_OK;
}

static shf_status finish_task(shf_shard_task *base, shf_error *err) {
    indexer *self = base->loop->user;
    shf_status status = list_shard(self, (task *)base, err);
    if (!status && self->tell)
        self->tell(&self->progress, self->user);
    return status;
}

shf_status shf_index_write(shf_source *source, const char *url, shf_index_progress_fn progress,
                           void *user, shf_error *err) {
    shf_context *context = source->context;
    indexer self = {
        .source = source, .progress.shards = source->count, .tell = progress, .user = user};
    shf_shard_loop loop = {source,      &self,       sizeof(task),       begin_task,
                           index_shard, finish_task, .clear = clear_task};
    shf_error own;
    err = err ? err : &own;
    if (source->ops->watch || !source->count)
        return shf_fail(err, source->count ? SHF_ERR_USAGE : SHF_ERR_EMPTY,
                        "there is no shard to index; name some, and do not set `mode`");
    if (source->weighted)
        shf_warn(
            context, SHF_ERR_USAGE,
            "a manifest keeps no weights; index each dataset, and name the manifests in the spec");
    shf_status status = shf_context_check(context, err);
    if (!status)
        status = shf_manifest_writer_open(&self.manifest, context, url, err);
    if (!status && context->config->offsets_dir[0])
        status = count_file_names(&self, err);
    if (!status)
        status = shf_for_each_shard(&loop, err);
    shf_report_skips(context);
    if (!status && !self.manifest.count)
        status =
            shf_fail(err, SHF_ERR_EMPTY, "no shard could be indexed, so no manifest was written");
    if (!status)
        status = shf_manifest_writer_publish(&self.manifest, err);
    shf_manifest_writer_free(&self.manifest);
    shf_hash_table_free(&self.file_names);
    return status;
}

/* Writes the offsets and lengths of each shard that needs them, and lists the shards in a manifest.
 */
#include "index/for_each_shard.h"
#include "index/lengths.h"
#include "index/manifest_writer.h"
#include "index/offsets.h"
#include "io/mirrors.h"
#include "io/url.h"
#include "tar/formats/header.h"
#include "tools/index/shard_lengths.h"
#include "transform/expression/measure.h"
#include "util/util.h"

#include <shardfeed/index.h>

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct index_task {
    shf_shard_task base;
    shf_buf offsets_url;
    shf_buf lengths_url; /* empty without `length` */
    shf_shard_scan scan;
    shf_shard_lengths measured;
    uint64_t total_length;
    bool kept;         /* the old index is up to date */
    bool sequential;   /* the shard can be read only from its start, so it has no offsets */
    bool write_failed; /* the offsets could not be written, which `on-error` does not skip */
} index_task;

typedef struct indexer {
    shf_source *source;
    shf_manifest_writer manifest;
    shf_hash_table file_names; /* with `offsets-dir`: how many shards have each name */
    shf_index_progress progress;
    shf_index_progress_fn on_progress;
    void *user;
} indexer;

static bool stat_local_file(struct stat *info, const char *url) {
    SHF_AUTO_BUF path = {0};
    return shf_url_is_local(url) && !shf_url_to_path(&path, url, NULL) &&
           stat(shf_buf_text(&path), info) == 0 && S_ISREG(info->st_mode);
}

static uint64_t remote_size(shf_io *io, const char *url) {
    shf_stream *stream;
    shf_error ignored;
    uint64_t size = shf_open_span(&stream, io, url, 0, 1, &ignored) ? SHF_UNKNOWN : stream->size;
    shf_stream_close(stream);
    return size;
}

static bool has_offsets(index_task *self, shf_io *io, shf_shard_info info) {
    shf_error ignored;
    uint64_t *offsets =
        info.samples <= info.size / SHF_BLOCK ? malloc(8 * (info.samples + 1)) : NULL;
    bool valid = offsets &&
                 !shf_offsets_read(offsets, io, self->offsets_url.data, info.samples, 0,
                                   info.samples + 1, NULL, &ignored) &&
                 offsets[info.samples] <= info.size;
    free(offsets);
    return valid;
}

/* Side-cars may have changed unnoticed, so lengths that may come from them are taken again. */
static bool has_lengths(index_task *self, shf_io *io, shf_shard_info old, const char *expression) {
    shf_error ignored;
    double last;
    self->total_length = old.lengths.total;
    return old.lengths.expression && strcmp(old.lengths.expression, expression) == 0 &&
           !shf_view_sidecar_count(self->base.shard->view) &&
           !shf_lengths_read(&last, io, self->lengths_url.data, old.samples,
                             shf_max(old.samples, 1) - 1, old.samples > 0, &ignored);
}

/* A local shard must be older than the manifest that lists it, and than its offsets. Of a remote
 * one, only the size can be compared. Offsets alone prove nothing: another tool may count
 * otherwise. */
static bool is_up_to_date(index_task *self, shf_io *io) {
    const shf_manifest_writer *manifest = &((const indexer *)self->base.loop->user)->manifest;
    const char *url = shf_shard_url(self->base.shard);
    shf_shard_info old;
    struct stat shard, offsets;
    if (io->config->reindex || shf_url_has_scheme(url, "pipe") ||
        !shf_manifest_writer_find_old(manifest, url, &old))
        return false;
    bool is_local = stat_local_file(&shard, url);
    uint64_t size = is_local ? (uint64_t)shard.st_size : remote_size(io, url);
    if (size != old.size || size == SHF_UNKNOWN)
        return false;
    self->sequential = shf_url_is_sequential(url);
    if (self->sequential && old.samples && !old.uncompressed_size)
        return false;
    if (is_local) {
        /* A file that replaces another may have an old mtime, but not an old ctime. */
        uint64_t changed = shf_max(shf_nanoseconds(shard.st_mtim), shf_nanoseconds(shard.st_ctim));
        uint64_t indexed = stat_local_file(&offsets, self->offsets_url.data)
                               ? shf_nanoseconds(offsets.st_mtim)
                               : 0;
        if (changed >= manifest->written_at || (!self->sequential && changed > indexed))
            return false;
    }
    if (!self->sequential && !has_offsets(self, io, old))
        return false;
    if (manifest->length.size && !has_lengths(self, io, old, manifest->length.data))
        return false;
    self->scan.samples = old.samples;
    self->scan.size = old.size;
    self->scan.uncompressed_size = old.uncompressed_size;
    return true;
}

static shf_status write_files(index_task *self, shf_io *io, shf_error *err) {
    if (!self->sequential)
        SHF_TRY(shf_offsets_write(io, self->offsets_url.data, &self->scan, err));
    if (!self->lengths_url.size)
        return SHF_OK;
    self->total_length = shf_lengths_total(self->measured.lengths, self->scan.samples);
    return shf_lengths_write(io, self->lengths_url.data, self->measured.lengths, self->scan.samples,
                             err);
}

static shf_status index_shard(shf_shard_task *base, shf_io *io, shf_error *err) {
    index_task *self = (index_task *)base;
    self->kept = is_up_to_date(self, io);
    if (self->kept)
        return SHF_OK;
    const shf_buf *length = &((const indexer *)base->loop->user)->manifest.length;
    if (length->size)
        SHF_TRY(
            shf_scan_and_measure(&self->scan, &self->measured, io, base->shard, length->data, err));
    else
        SHF_TRY(shf_scan_shard(&self->scan, io, base->shard, NULL, false, err));
    self->sequential = !self->scan.offsets;
    shf_status status = write_files(self, io, err);
    self->write_failed = status != SHF_OK;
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
    for (uint64_t i = 0; i < self->source->count; i++) {
        SHF_AUTO_BUF name = {0};
        shf_shard *shard;
        SHF_TRY(shf_source_make_shard(&shard, self->source, self->source->first_ordinal + i, err));
        add_file_name(&name, shf_shard_url(shard));
        shf_shard_free(shard);
        SHF_TRY(shf_buf_check(&name, err));
        uint64_t hash = shf_hash(name.data, name.size);
        size_t *count = shf_hash_table_find(&self->file_names, hash, NULL, NULL);
        if (count)
            (*count)++;
        else if (!shf_hash_table_add(&self->file_names, hash, 1))
            return shf_error_nomem(err);
    }
    return SHF_OK;
}

/* Sets `out` to FOLDER/NAME.idx; or, with a `url`, to FOLDER/HASH-NAME.idx. */
static void name_in_folder(shf_buf *out, const char *folder, const shf_buf *name, const char *url) {
    shf_buf_set(out, folder);
    shf_buf_add_path(out, "");
    if (url)
        shf_buf_printf(out, "%016" PRIx64 "-", shf_hash(url, strlen(url)));
    shf_buf_printf(out, "%s.idx", shf_buf_text(name));
}

/* In `offsets-dir`, a hash of the URL keeps apart shards that have the same file name, whether the
 * other shard is in this dataset or was indexed there before. */
static shf_status name_offsets(const indexer *self, index_task *task, shf_error *err) {
    const char *url = shf_shard_url(task->base.shard);
    const char *folder = self->source->context->config->offsets_dir;
    shf_buf *out = &task->offsets_url;
    shf_shard_info info;
    if (*folder) {
        SHF_AUTO_BUF name = {0};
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
    } else if (!self->source->ops->info(self->source, task->base.shard->ordinal, &info, out) ||
               !out->size) {
        shf_offsets_url(out, url);
    }
    return shf_buf_check(out, err);
}

static shf_status begin_task(shf_shard_task *base, shf_error *err) {
    if (shf_view_picks(base->shard->view))
        return shf_fail(err, SHF_ERR_USAGE,
                        "a view is indexed already, and a manifest would list its whole shards; "
                        "index the source that the view was made from");
    if (strcmp(shf_shard_url(base->shard), "-") == 0)
        return shf_fail(
            err, SHF_ERR_USAGE,
            "standard input cannot be read again, so it cannot be indexed; save it to a file");
    SHF_TRY(shf_manifest_writer_check(shf_shard_url(base->shard), err));
    const indexer *self = base->loop->user;
    index_task *task = (index_task *)base;
    SHF_TRY(name_offsets(self, task, err));
    if (!self->manifest.length.size)
        return SHF_OK;
    if (shf_url_has_scheme(task->offsets_url.data, "pipe"))
        return shf_fail(err, SHF_ERR_USAGE,
                        "lengths cannot be kept beside a piped shard; set `offsets-dir`");
    shf_lengths_url(&task->lengths_url, task->offsets_url.data, self->manifest.length.data);
    return shf_buf_check(&task->lengths_url, err);
}

static void clear_task(shf_shard_task *base) {
    shf_buf_free(&((index_task *)base)->offsets_url);
    shf_buf_free(&((index_task *)base)->lengths_url);
    free(((index_task *)base)->scan.offsets);
    free(((index_task *)base)->measured.lengths);
}

/* A shard's first sample without a length stands for the others. */
static shf_status report_unmeasured(shf_context *context, const shf_shard_lengths *measured,
                                    shf_error *err) {
    *err = measured->first_failure;
    if (!shf_error_policy_skips(context, SHF_LOSS_SAMPLE, err))
        return err->status;
    shf_error_append(err, "; %" PRIu64 " such samples of this shard get the length 0",
                     measured->failures);
    shf_record_skip(context, SHF_LOSS_SAMPLE, err);
    shf_count(context, SHF_COUNT_SKIPPED_SAMPLES, measured->failures - 1);
    return SHF_OK;
}

static shf_status list_shard(indexer *self, index_task *task, shf_error *err) {
    shf_context *context = self->source->context;
    shf_index_progress *progress = &self->progress;
    progress->done++;
    if (task->base.status) {
        *err = task->base.error;
        if (task->write_failed || !shf_error_policy_skips(context, SHF_LOSS_SHARD, err))
            return task->base.status;
        shf_error_append(err, "; the whole shard is left out of the manifest");
        shf_record_skip(context, SHF_LOSS_SHARD, err);
        return SHF_OK;
    }
    if (task->measured.failures)
        SHF_TRY(report_unmeasured(context, &task->measured, err));
    if (task->scan.key_warning.status)
        shf_warn_about(context, &task->scan.key_warning);
    if (task->scan.end_warning.status)
        shf_warn_about(context, &task->scan.end_warning);
    SHF_AUTO_BUF beside = {0};
    const char *url = shf_shard_url(task->base.shard);
    shf_offsets_url(&beside, url);
    self->manifest.text.failed |= beside.failed;
    bool elsewhere =
        !task->sequential && strcmp(shf_buf_text(&beside), task->offsets_url.data) != 0;
    shf_shard_info info = {.samples = task->scan.samples,
                           .size = task->scan.size,
                           .uncompressed_size =
                               task->sequential ? task->scan.uncompressed_size : 0};
    info.lengths = (shf_listed_lengths){.base = "",
                                        .name = task->lengths_url.data,
                                        .expression = self->manifest.length.data,
                                        .total = task->total_length};
    shf_manifest_writer_add(&self->manifest, url, info, elsewhere ? task->offsets_url.data : NULL);
    progress->kept += task->kept;
    progress->sequential += task->sequential;
    progress->samples += task->scan.samples;
    progress->bytes += task->scan.size == SHF_UNKNOWN ? 0 : task->scan.size;
    return SHF_OK;
}

static shf_status finish_task(shf_shard_task *base, shf_error *err) {
    indexer *self = base->loop->user;
    SHF_TRY(list_shard(self, (index_task *)base, err));
    if (self->on_progress)
        self->on_progress(&self->progress, self->user);
    return SHF_OK;
}

/* Without `length`, that of the manifest which is replaced, or of one that is the source, is kept.
 */
static shf_status choose_length(indexer *self, shf_error *err) {
    const shf_config *config = self->source->context->config;
    const char *length = config->length;
    if (!*length)
        length = shf_buf_text(&self->manifest.old_length);
    if (!*length)
        length = shf_source_length_expression(self->source);
    SHF_TRY(shf_length_check(length, config, err));
    if (*length)
        shf_context_use_cores(self->source->context);
    shf_manifest_writer_set_length(&self->manifest, length);
    return shf_buf_check(&self->manifest.text, err);
}

static shf_status index_all(indexer *self, const char *url, shf_error *err) {
    shf_context *context = self->source->context;
    shf_shard_loop loop = {.source = self->source,
                           .user = self,
                           .task_size = sizeof(index_task),
                           .begin = begin_task,
                           .work = index_shard,
                           .finish = finish_task,
                           .clear = clear_task};
    SHF_TRY(shf_context_check(context, err));
    SHF_TRY(shf_manifest_writer_open(&self->manifest, context, url, err));
    SHF_TRY(choose_length(self, err));
    if (context->config->offsets_dir[0])
        SHF_TRY(count_file_names(self, err));
    return shf_for_each_shard(&loop, err);
}

shf_status shf_index_write(shf_source *source, const char *url, shf_index_progress_fn progress,
                           void *user, shf_error *err) {
    shf_context *context = source->context;
    indexer self = {
        .source = source, .progress.shards = source->count, .on_progress = progress, .user = user};
    shf_error own;
    err = err ? err : &own;
    if (source->mode || !source->count)
        return shf_fail(err, source->count ? SHF_ERR_USAGE : SHF_ERR_EMPTY,
                        "there is no shard to index; name some, and do not set `mode`");
    if (source->weighted)
        shf_warn(
            context, SHF_ERR_USAGE,
            "a manifest keeps no weights; index each dataset, and name the manifests in the spec");
    shf_status status = index_all(&self, url, err);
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

/* Keeps indexed shards within a budget of memory and descriptors. */
#include "index/shard_table.h"

#include "index/offsets.h"
#include "index/view/join.h"
#include "io/url.h"
#include "util/util.h"

#include <stdlib.h>
#include <sys/resource.h>

#define MAX_OFFSETS_BYTES (64 * SHF_MIB)
#define MAX_MEMORY (96 * SHF_MIB)

/* A side-car's copy counts as memory at this rate, which keeps the temporary file to about 6 GiB.
 */
enum { DISK_PER_MEMORY = 64 };
enum { SHARD_MEMORY = 1024, SAMPLE_OVERHEAD = 256, MAX_FILES = 16384, MAX_OBSERVED = 1024 };

shf_status shf_shard_table_new(shf_shard_table **out, shf_source *source, uint64_t samples,
                               shf_error *err) {
    shf_shard_table *table = *out = calloc(1, sizeof *table);
    struct rlimit files = {0};
    if (!table)
        return shf_error_nomem(err);
    getrlimit(RLIMIT_NOFILE, &files);
    TAILQ_INIT(&table->oldest_first);
    table->source = shf_source_ref(source);
    table->keeps_offsets = samples <= MAX_OFFSETS_BYTES / sizeof(uint64_t);
    table->spare_files = (long)shf_min(files.rlim_cur / 8, MAX_FILES);
    table->shards = calloc(source->count + 1, sizeof(shf_indexed_shard *));
    shf_status status = table->shards
                            ? shf_selector_init(&table->selector, source->context->config, err)
                            : shf_error_nomem(err);
    if (status) {
        shf_shard_table_free(table);
        *out = NULL;
    }
    return status;
}

static void unref(shf_indexed_shard *indexed) {
    if (--indexed->refcount)
        return;
    size_t sidecars = indexed->joiners ? indexed->shard->view->sidecar_count : 0;
    for (size_t i = 0; i < sidecars; i++)
        if (indexed->joiners[i].indexed)
            unref(indexed->joiners[i].indexed);
    shf_joiners_free(indexed->joiners, sidecars);
    shf_side_file_free(&indexed->picks);
    shf_indexed_shard_close_file(indexed);
    shf_shard_free(indexed->shard);
    shf_buf_free(&indexed->offsets_url);
    shf_link_table_free(&indexed->links);
    pthread_mutex_destroy(&indexed->lock);
    free(indexed->offsets);
    free(indexed->error);
    free(indexed->identities);
    free(indexed);
}

static void evict(shf_shard_table *table, shf_indexed_shard *indexed) {
    TAILQ_REMOVE(&table->oldest_first, indexed, by_age);
    table->shards[indexed->shard->ordinal - table->source->first_ordinal] = NULL;
    table->memory -= indexed->memory;
    indexed->memory = 0;
    unref(indexed);
}

static void evict_down_to(shf_shard_table *table, uint64_t memory) {
    shf_indexed_shard *next = TAILQ_FIRST(&table->oldest_first);
    while (next && table->memory > memory) {
        shf_indexed_shard *indexed = next;
        next = TAILQ_NEXT(indexed, by_age);
        evict(table, indexed);
    }
}

void shf_shard_table_free(shf_shard_table *table) {
    if (!table)
        return;
    evict_down_to(table, 0);
    free((void *)table->shards);
    shf_selector_destroy(&table->selector);
    shf_source_free(table->source);
    free(table);
}

void shf_shard_table_retry_failed(shf_shard_table *table) {
    shf_indexed_shard *next = TAILQ_FIRST(&table->oldest_first);
    while (next) {
        shf_indexed_shard *indexed = next;
        next = TAILQ_NEXT(indexed, by_age);
        if (indexed->failed || indexed->readable < indexed->info.samples)
            evict(table, indexed);
    }
}

/* An open file goes on giving its old bytes after another has taken its name. */
static bool has_been_replaced(const shf_indexed_shard *indexed) {
    shf_io io = shf_io_of(indexed->table->source->context);
    shf_stream *now;
    shf_error ignored;
    bool replaced = shf_stream_open(&now, &io, shf_shard_url(indexed->shard), &ignored) ||
                    shf_identity_differs(indexed->file->identity, now->identity);
    shf_stream_close(now);
    return replaced;
}

/* Links belong to one version of a shard, and finding out whether that has changed takes a request.
 */
static bool has_links(shf_indexed_shard *indexed) {
    pthread_mutex_lock(&indexed->links.lock);
    bool scanned = indexed->links.url != NULL;
    pthread_mutex_unlock(&indexed->links.lock);
    return scanned;
}

void shf_shard_table_begin_epoch(shf_shard_table *table) {
    table->epochs_begun++;
    for (shf_indexed_shard *indexed = TAILQ_FIRST(&table->oldest_first); indexed;
         indexed = TAILQ_NEXT(indexed, by_age))
        if (indexed->ready && (indexed->file ? has_been_replaced(indexed) : has_links(indexed)))
            indexed->failed = true;
}

static shf_indexed_shard *new_shard(shf_shard_table *table) {
    shf_indexed_shard *indexed = malloc(sizeof *indexed);
    if (indexed)
        *indexed = (shf_indexed_shard){.table = table,
                                       .refcount = 1,
                                       .lock = PTHREAD_MUTEX_INITIALIZER,
                                       .links = SHF_NO_LINKS};
    return indexed;
}

/* A side-car that is a plain tar is expected to have as many entries as its shard. */
static shf_status add_joiners(shf_indexed_shard *indexed, shf_error *err) {
    const shf_shard_view *view = indexed->shard->view;
    indexed->prefix = "";
    indexed->info.is_joined = true;
    indexed->joiners = shf_joiners_new(view, shf_indexed_shard_selector(indexed));
    if (!indexed->joiners)
        return shf_error_nomem(err);
    for (size_t i = 0; i < view->sidecar_count; i++) {
        const shf_sidecar *sidecar = &view->sidecars[i];
        if (shf_sidecar_has_lines(sidecar) || shf_url_is_sequential(sidecar->urls.items[0]))
            continue;
        shf_indexed_shard *side = indexed->joiners[i].indexed = new_shard(indexed->table);
        if (!side)
            return shf_error_nomem(err);
        side->info = (shf_shard_info){.samples = indexed->info.samples, .size = SHF_UNKNOWN};
        side->readable = side->info.samples;
        side->prefix = sidecar->name;
        side->has_known_keys = true;
        shf_buf_set(&side->offsets_url, sidecar->offsets);
        SHF_TRY(shf_buf_check(&side->offsets_url, err));
        SHF_TRY(shf_sidecar_make_shard(&side->shard, sidecar, err));
        side->shard->selector = shf_dataset_selector_ref(indexed->shard->selector);
    }
    return SHF_OK;
}

static shf_status describe_shard(shf_indexed_shard *indexed, shf_error *err) {
    const shf_source *source = indexed->table->source;
    shf_shard_info *info = &indexed->info;
    source->ops->info(source, indexed->shard->ordinal, info, &indexed->offsets_url);
    SHF_TRY(shf_buf_check(&indexed->offsets_url, err));
    if (info->is_view)
        info->samples = info->entries;
    indexed->has_known_keys = info->is_view;
    return shf_view_sidecar_count(indexed->shard->view) ? add_joiners(indexed, err) : SHF_OK;
}

static shf_status add_shard(shf_shard_table *table, uint64_t index, shf_error *err) {
    shf_source *source = table->source;
    shf_indexed_shard *indexed = new_shard(table);
    if (!indexed)
        return shf_error_nomem(err);
    shf_status status =
        shf_source_make_shard(&indexed->shard, source, source->first_ordinal + index, err);
    if (!status)
        status = describe_shard(indexed, err);
    if (status) {
        unref(indexed);
        return status;
    }
    indexed->shard->max_empty_shards = table->max_empty_passes;
    indexed->readable = indexed->info.samples;
    indexed->sample_bytes =
        shf_shard_real_bytes(indexed->info) / shf_max(indexed->info.samples, 1) + SAMPLE_OVERHEAD;
    evict_down_to(table, MAX_MEMORY);
    TAILQ_INSERT_TAIL(&table->oldest_first, indexed, by_age);
    table->shards[index] = indexed;
    indexed->memory = SHARD_MEMORY;
    table->memory += SHARD_MEMORY;
    return SHF_OK;
}

shf_status shf_shard_table_acquire(shf_indexed_shard **out, shf_shard_table *table, uint64_t index,
                                   shf_error *err) {
    if (!table->shards[index])
        SHF_TRY(add_shard(table, index, err));
    *out = table->shards[index];
    (*out)->refcount++;
    return SHF_OK;
}

static uint64_t memory_of(const shf_indexed_shard *indexed) {
    if (!indexed->ready)
        return SHARD_MEMORY;
    uint64_t memory =
        SHARD_MEMORY + sizeof(uint64_t) * (1 + (indexed->offsets ? indexed->readable : 0));
    memory += indexed->picks.rows * indexed->picks.columns * sizeof(uint32_t);
    if (indexed->readable < indexed->info.samples)
        memory += sizeof(shf_error);
    for (size_t i = 0; i < shf_view_sidecar_count(indexed->shard->view); i++) {
        const shf_joiner *joiner = &indexed->joiners[i];
        if (joiner->indexed)
            memory += memory_of(joiner->indexed);
        if (joiner->copy)
            memory += shf_sidecar_copy_bytes(joiner->copy) / DISK_PER_MEMORY;
    }
    return memory;
}

/* The first release after the shard has been prepared counts what that allocated. A side-car may be
 * copied at any time. */
void shf_indexed_shard_release(shf_indexed_shard *indexed) {
    if (indexed->ready &&
        (indexed->memory == SHARD_MEMORY || (indexed->memory && indexed->joiners))) {
        uint64_t memory = memory_of(indexed);
        indexed->table->memory += memory - indexed->memory;
        indexed->memory = memory;
    }
    unref(indexed);
}

void shf_shard_table_flush_warnings(shf_shard_table *table) {
    unsigned fresh = table->warnings & ~table->warnings_given;
    table->warnings_given |= fresh;
    if (fresh & SHF_WARN_UNSAVED_OFFSETS)
        shf_warn(
            table->source->context, SHF_ERR_NOT_FOUND,
            "some shards have no offsets, which are being built by reading them, and cannot be "
            "kept; run `shardfeed index` with `offsets-dir`, or for remote shards set `cache-dir`");
    if (fresh & SHF_WARN_NO_RANGES)
        shf_warn(table->source->context, SHF_ERR_UNSUPPORTED,
                 "the server ignores ranges, so every request fetches a shard from its start; set "
                 "`plan=none` to stream the shards");
}

void shf_shard_table_observe(shf_shard_table *table, uint64_t samples, uint64_t bytes) {
    if (table->observed_samples > MAX_OBSERVED) {
        table->observed_samples /= 2;
        table->observed_bytes /= 2;
    }
    table->observed_samples += samples;
    table->observed_bytes += bytes;
}

shf_status shf_shard_table_check_empty(shf_shard_table *table, uint64_t index, shf_error *err) {
    shf_io io = shf_io_of(table->source->context);
    shf_shard_scan scan = {0};
    shf_shard *shard;
    shf_status status =
        shf_source_make_shard(&shard, table->source, table->source->first_ordinal + index, err);
    if (!status && !shf_view_picks(shard->view))
        status = shf_scan_shard(&scan, &io, shard, NULL, false, err);
    free(scan.offsets);
    if (scan.samples) {
        shf_error_set(err, SHF_ERR_FORMAT,
                      "it has samples, but the manifest says that it has none");
        shf_error_locate(err, shf_shard_url(shard), -1, NULL);
        status = shf_index_is_stale(err);
    } else if (status && shf_error_is_skippable(err)) {
        status = SHF_OK; /* no sample was expected of it, so none is lost */
    }
    shf_shard_free(shard);
    return status;
}

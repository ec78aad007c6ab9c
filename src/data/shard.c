/* Counts the references to a shard, and calls its `release` when the last is dropped. */
#include "data/shard.h"

#include <shardfeed/view.h>

#include <stdlib.h>

static void free_item(void *item) {
    shf_shard_free(item);
}

const shf_item_type shf_shard_type = {SHF_KIND_SHARDS, free_item, NULL};

shf_shard *shf_shard_create(uint64_t ordinal) {
    shf_shard *shard = calloc(1, sizeof *shard);
    if (shard) {
        atomic_init(&shard->refcount, 1);
        shard->ordinal = ordinal;
        shard->stride = 1;
    }
    return shard;
}

shf_status shf_shard_add_mirror(shf_shard *shard, const char *url, shf_error *err) {
    return shf_strings_add(&shard->urls, url, strlen(url), err);
}

shf_status shf_shard_new(shf_shard **out, const char *url, uint64_t ordinal, shf_error *err) {
    *out = shf_shard_create(ordinal);
    if (*out && !shf_shard_add_mirror(*out, url, err))
        return SHF_OK;
    shf_shard_free(*out);
    *out = NULL;
    return shf_error_nomem(err);
}

static void release(shf_shard *shard) {
    if (shard->release)
        shard->release(shard, atomic_load(&shard->events));
    shard->release = NULL;
}

void shf_shard_unref(shf_shard *shard, uint64_t count) {
    if (atomic_fetch_sub_explicit(&shard->refcount, count, memory_order_acq_rel) > count)
        return;
    release(shard);
    shf_strings_free(&shard->urls);
    shf_strings_free(&shard->skipped_keys);
    free(shard->location);
    free(shard->dataset);
    shf_dataset_transforms_free(shard->transforms);
    shf_shard_view_free(shard->view);
    free(shard);
}

void shf_shard_closed(shf_shard *shard) {
    if (shard->release_early)
        release(shard);
}

void shf_shard_free(shf_shard *shard) {
    if (shard)
        shf_shard_unref(shard, 1);
}

void shf_shard_finish(shf_shard *shard) {
    shf_shard_add_event(shard, SHF_SHARD_READ);
}

const char *shf_shard_url(const shf_shard *shard) {
    return shard->urls.items[atomic_load(&shard->mirror)];
}

const char *shf_shard_location(const shf_shard *shard) {
    return shard->location ? shard->location : shf_shard_url(shard);
}

uint64_t shf_shard_ordinal(const shf_shard *shard) {
    return shard->ordinal;
}

uint64_t shf_shard_pass(const shf_shard *shard) {
    return shard->pass;
}

const char *shf_shard_dataset(const shf_shard *shard) {
    return shard->dataset ? shard->dataset : "";
}

const char *shf_shard_mirror(const shf_shard *shard, size_t index) {
    return index < shard->urls.count ? shard->urls.items[index] : NULL;
}

bool shf_shard_has_view(const shf_shard *shard) {
    return shard->view != NULL;
}

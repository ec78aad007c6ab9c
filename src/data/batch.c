/* Reads, collates and frees batches. */
#include "data/batch.h"

#include <stdlib.h>

size_t shf_batch_sample_count(const shf_batch *batch) {
    return batch->count;
}

const shf_sample *shf_batch_sample(const shf_batch *batch, size_t index) {
    return index < batch->count ? batch->samples[index] : NULL;
}

typedef struct shf_named_column {
    struct shf_named_column *next;
    shf_column column;
    bool lists_images;
    char name[];
} named_column;

static shf_status find_or_collate(const shf_column **out, shf_batch *batch, const char *name,
                                  bool lists_images, shf_error *err) {
    *out = NULL;
    for (const named_column *each = batch->columns; each; each = each->next)
        if (each->lists_images == lists_images && strcmp(each->name, name) == 0) {
            *out = &each->column;
            return SHF_OK;
        }
    named_column *fresh = calloc(1, sizeof *fresh + strlen(name) + 1);
    if (!fresh)
        return shf_error_nomem(err);
    memcpy(fresh->name, name, strlen(name) + 1);
    fresh->lists_images = lists_images;
    shf_collation collation = {.samples = batch->samples,
                               .count = batch->count,
                               .name = name,
                               .tensor_pool = batch->tensor_pool,
                               .padding = &batch->padding,
                               .lists_images = lists_images};
    shf_status status = shf_collate(&fresh->column, &collation, err);
    if (status) {
        shf_column_clear(&fresh->column);
        free(fresh);
        return status;
    }
    fresh->next = batch->columns;
    batch->columns = fresh;
    *out = &fresh->column;
    return SHF_OK;
}

shf_status shf_batch_column(const shf_column **out, shf_batch *batch, const char *name,
                            shf_error *err) {
    return find_or_collate(out, batch, name, false, err);
}

shf_status shf_batch_ragged_column(const shf_column **out, shf_batch *batch, const char *name,
                                   shf_error *err) {
    return find_or_collate(out, batch, name, true, err);
}

static void dispose(shf_batch *batch, void (*each)(shf_sample *)) {
    if (!batch)
        return;
    for (size_t i = 0; i < batch->count; i++)
        each(batch->samples[i]);
    for (named_column *next, *column = batch->columns; column; column = next) {
        next = column->next;
        shf_column_clear(&column->column);
        free(column);
    }
    shf_tensor_pool_free(batch->tensor_pool);
    shf_padding_clear(&batch->padding);
    free(batch->samples);
    free(batch);
}

void shf_batch_free(shf_batch *batch) {
    dispose(batch, shf_sample_free);
}

void shf_batch_abandon(shf_batch *batch) {
    dispose(batch, shf_sample_abandon);
}

shf_status shf_batch_of_one(shf_batch **out, shf_sample *sample, shf_error *err) {
    shf_batch *batch = calloc(1, sizeof *batch);
    if (!batch || !shf_array_reserve(&batch->samples, &batch->capacity, 1, sizeof(shf_sample *))) {
        free(batch);
        shf_sample_abandon(sample);
        return shf_error_nomem(err);
    }
    batch->samples[batch->count++] = sample;
    batch->padding.axis = SHF_UNSET;
    *out = batch;
    return SHF_OK;
}

static void free_item(void *item) {
    shf_batch_free(item);
}

static void count_item(shf_context *context, const void *item) {
    const shf_batch *batch = item;
    uint64_t bytes = 0;
    for (size_t i = 0; i < batch->count; i++)
        bytes += batch->samples[i]->bytes;
    shf_count_on_caller(context, SHF_COUNT_BATCHES, 1);
    shf_count_on_caller(context, SHF_COUNT_SAMPLES, batch->count);
    shf_count_on_caller(context, SHF_COUNT_BYTES, bytes);
}

const shf_item_type shf_batch_type = {SHF_KIND_BATCHES, free_item, count_item};

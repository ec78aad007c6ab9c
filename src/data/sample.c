/* Reads, changes and frees samples. */
#include "data/sample.h"

#include "data/value.h"
#include "util/util.h"

#include <stdlib.h>

_Static_assert(sizeof(shf_sample) % 16 == 0 && sizeof(shf_stored_field) % 16 == 0,
               "what follows the slots stays aligned");

static void free_item(void *item) {
    shf_sample_free(item);
}

static void count_item(shf_context *context, const void *item) {
    shf_count_on_caller(context, SHF_COUNT_SAMPLES, 1);
    shf_count_on_caller(context, SHF_COUNT_BYTES, ((const shf_sample *)item)->bytes);
}

const shf_item_type shf_sample_type = {SHF_KIND_SAMPLES, free_item, count_item};

shf_status shf_sample_new(shf_sample **out, const char *key, shf_error *err) {
    size_t length = strlen(key);
    char *tail;
    *out = shf_sample_create(NULL, 4, length + 1, &tail);
    if (!*out)
        return shf_error_nomem(err);
    (*out)->key = memcpy(tail, key, length + 1);
    (*out)->cost = SHF_SAMPLE_COST + length;
    return SHF_OK;
}

typedef struct shf_sample_extras {
    void *attachment;
    void (*release)(void *attachment);
    shf_shard **claims; /* references; see shf_sample_keep_claim() */
    size_t claim_count, claim_capacity;
} extras;

/* Returns NULL when out of memory. */
static extras *extras_of(shf_sample *sample) {
    if (!sample->extras)
        sample->extras = calloc(1, sizeof(extras));
    return sample->extras;
}

shf_status shf_sample_keep_claim(shf_sample *sample, shf_shard *shard, shf_error *err) {
    if (!shard || !shard->claimed || shard == sample->shard)
        return SHF_OK;
    extras *self = extras_of(sample);
    if (!self || !shf_array_reserve(&self->claims, &self->claim_capacity, self->claim_count + 1,
                                    sizeof(shf_shard *)))
        return shf_error_nomem(err);
    shf_shard_ref(shard, 1);
    self->claims[self->claim_count++] = shard;
    return SHF_OK;
}

void shf_sample_add_event(const shf_sample *sample, unsigned event) {
    if (sample->shard)
        shf_shard_add_event(sample->shard, event);
    for (size_t i = 0; sample->extras && i < sample->extras->claim_count; i++)
        shf_shard_add_event(sample->extras->claims[i], event);
}

shf_status shf_sample_copy(shf_sample **out, const shf_sample *sample, shf_error *err) {
    shf_sample *copy;
    shf_status status = shf_sample_new(&copy, sample->key, err);
    for (size_t i = 0; i < sample->count && !status; i++) {
        const shf_field *field = &sample->fields[i].view;
        status = shf_sample_set(copy, field->name, field->data, field->size, err);
        shf_value *value;
        if (!status && shf_sample_value(sample, i) &&
            !(status = shf_value_copy(&value, sample->values[i], err)))
            status = shf_sample_adopt(copy, i, value, err);
    }
    for (size_t i = 0; sample->extras && i < sample->extras->claim_count && !status; i++)
        status = shf_sample_keep_claim(copy, sample->extras->claims[i], err);
    if (status) {
        shf_sample_free(copy);
        *out = NULL;
        return status;
    }
    if (sample->shard)
        shf_shard_ref(sample->shard, 1);
    copy->shard = sample->shard;
    copy->ordinal = sample->ordinal;
    copy->offset = sample->offset;
    copy->pass = sample->pass;
    copy->position = sample->position;
    copy->length = sample->length;
    copy->bucket_height = sample->bucket_height;
    copy->bucket_width = sample->bucket_width;
    copy->planned = sample->planned;
    copy->sequence = sample->sequence;
    copy->check = sample->check;
    copy->padding = sample->padding;
    *out = copy;
    return SHF_OK;
}

static bool slots_are_inline(const shf_sample *sample) {
    return sample->fields == (const shf_stored_field *)(sample + 1);
}

static void release_attachment(const extras *self) {
    if (self->release)
        self->release(self->attachment);
}

shf_status shf_sample_attach(shf_sample *sample, void *data, void (*release)(void *data),
                             shf_error *err) {
    extras *self = extras_of(sample);
    if (!self)
        return shf_error_nomem(err);
    release_attachment(self);
    self->attachment = data;
    self->release = release;
    return SHF_OK;
}

void *shf_sample_attachment(const shf_sample *sample) {
    return sample->extras ? sample->extras->attachment : NULL;
}

static void release_shard(shf_shard *shard) {
    if (shard->claimed && shf_iter_tearing_down())
        shf_shard_add_event(shard, SHF_SHARD_ABANDONED);
    shf_shard_unref(shard, 1);
}

static void free_extras(extras *self) {
    release_attachment(self);
    for (size_t i = 0; i < self->claim_count; i++)
        release_shard(self->claims[i]);
    free((void *)self->claims);
    free(self);
}

void shf_sample_free(shf_sample *sample) {
    if (!sample)
        return;
    if (SHF_UNLIKELY(sample->extras != NULL))
        free_extras(sample->extras);
    shf_shard *shard = sample->shard;
    for (size_t i = 0; sample->has_blocks && i < sample->count; i++)
        shf_block_free(sample->fields[i].block);
    if (sample->values) {
        for (size_t i = 0; i < sample->count; i++)
            shf_value_free(sample->values[i]);
        free((void *)sample->values);
    }
    if (!slots_are_inline(sample))
        free(sample->fields);
    shf_block_free(sample);
    if (shard)
        release_shard(shard);
}

void shf_sample_abandon(shf_sample *sample) {
    if (sample)
        shf_sample_add_event(sample, SHF_SHARD_ABANDONED);
    shf_sample_free(sample);
}

const char *shf_sample_key(const shf_sample *sample) {
    return sample->key;
}

const shf_shard *shf_sample_shard(const shf_sample *sample) {
    return sample->shard;
}

const char *shf_sample_url(const shf_sample *sample) {
    return sample->shard ? shf_shard_url(sample->shard) : "";
}

const char *shf_sample_dataset(const shf_sample *sample) {
    return sample->shard ? shf_shard_dataset(sample->shard) : "";
}

uint64_t shf_sample_ordinal(const shf_sample *sample) {
    return sample->ordinal;
}

uint64_t shf_sample_identifier(const shf_sample *sample) {
    return ((sample->shard ? sample->shard->ordinal : 0) << 32) + sample->ordinal;
}

bool shf_sample_is_padding(const shf_sample *sample) {
    return sample->padding;
}

size_t shf_sample_field_count(const shf_sample *sample) {
    return sample->count;
}

const shf_field *shf_sample_field(const shf_sample *sample, size_t index) {
    return index < sample->count ? &sample->fields[index].view : NULL;
}

/* The field's index, or the count. */
static size_t find(const shf_sample *sample, const char *name) {
    size_t index = 0;
    while (index < sample->count && strcmp(sample->fields[index].view.name, name) != 0)
        index++;
    return index;
}

const shf_field *shf_sample_find(const shf_sample *sample, const char *name) {
    return shf_sample_field(sample, find(sample, name));
}

static bool grow_slots(shf_sample *sample) {
    uint32_t capacity = 2 * sample->capacity + 4;
    if (sample->values) {
        shf_value **values = (shf_value **)calloc(capacity, sizeof(shf_value *));
        if (!values)
            return false;
        memcpy((void *)values, (void *)sample->values, sample->count * sizeof(shf_value *));
        free((void *)sample->values);
        sample->values = values;
    }
    shf_stored_field *fields = calloc(capacity, sizeof *fields);
    if (!fields)
        return false;
    memcpy(fields, sample->fields, sample->count * sizeof *fields);
    if (!slots_are_inline(sample))
        free(sample->fields);
    sample->fields = fields;
    sample->capacity = capacity;
    return true;
}

static void empty_slot(shf_sample *sample, const shf_stored_field *slot) {
    sample->bytes -= slot->view.size;
    sample->cost -= shf_field_cost(strlen(slot->view.name), slot->view.size);
    shf_block_free(slot->block);
    if (sample->values)
        shf_sample_adopt(sample, (size_t)(slot - sample->fields), NULL, NULL);
}

static shf_status set_field(void **out, shf_sample *sample, const char *name, const void *data,
                            size_t size, shf_error *err) {
    size_t index = find(sample, name), length = strlen(name);
    /* The copy comes first, since `name` and `data` may lie in the field that they replace. */
    char *block = shf_block_new(NULL, shf_add_capped(size, length + 2));
    if (!block || (index == sample->capacity && !grow_slots(sample))) {
        shf_block_free(block);
        return shf_error_nomem(err);
    }
    *out = block;
    if (data && size)
        memcpy(block, data, size);
    block[size] = '\0';
    memcpy(block + size + 1, name, length + 1);
    if (index < sample->count)
        empty_slot(sample, &sample->fields[index]);
    else
        sample->count++;
    sample->fields[index] = (shf_stored_field){{block + size + 1, block, size}, block};
    sample->has_blocks = true;
    sample->bytes += size;
    sample->cost += shf_field_cost(length, size);
    return SHF_OK;
}

shf_status shf_sample_set(shf_sample *sample, const char *name, const void *data, size_t size,
                          shf_error *err) {
    void *stored;
    return set_field(&stored, sample, name, data, size, err);
}

shf_status shf_sample_make_room(void **out, shf_sample *sample, const char *name, size_t size,
                                shf_error *err) {
    return set_field(out, sample, name, NULL, size, err);
}

bool shf_sample_remove(shf_sample *sample, const char *name) {
    size_t index = find(sample, name);
    if (index == sample->count)
        return false;
    empty_slot(sample, &sample->fields[index]);
    sample->count--;
    for (size_t i = index; sample->values && i <= sample->count; i++)
        sample->values[i] = i < sample->count ? sample->values[i + 1] : NULL;
    memmove(&sample->fields[index], &sample->fields[index + 1],
            (sample->count - index) * sizeof(shf_stored_field));
    return true;
}

const shf_value *shf_sample_value(const shf_sample *sample, size_t index) {
    return sample->values && index < sample->count ? sample->values[index] : NULL;
}

uint64_t shf_sample_decoded_size(const shf_sample *sample) {
    uint64_t size = 0;
    for (size_t i = 0; sample->values && i < sample->count; i++)
        size += shf_value_size(sample->values[i]);
    return size;
}

shf_status shf_sample_adopt(shf_sample *sample, size_t index, shf_value *value, shf_error *err) {
    if (!sample->values &&
        !(sample->values = (shf_value **)calloc(sample->capacity, sizeof(shf_value *)))) {
        shf_value_free(value);
        return shf_error_nomem(err);
    }
    shf_value_free(sample->values[index]);
    sample->values[index] = value;
    return SHF_OK;
}

shf_status shf_sample_set_value(shf_sample *sample, const char *name, shf_value *value,
                                shf_error *err) {
    size_t index = find(sample, name);
    shf_status status = index < sample->count ? SHF_OK : shf_sample_set(sample, name, "", 0, err);
    shf_value_mark_assigned(value);
    if (!status)
        return shf_sample_adopt(sample, index, value, err);
    shf_value_free(value);
    return status;
}

uint64_t shf_sample_random_key(const shf_sample *sample, uint64_t seed, uint64_t epoch) {
    const shf_shard *shard = sample->shard;
    uint64_t key = shf_random_key(seed, SHF_FOR_CROPS, epoch);
    key = shf_random_at(key, shard ? shard->ordinal : shf_hash(sample->key, strlen(sample->key)));
    key = shf_random_at(key, sample->ordinal);
    key = shf_random_at(key, shard ? shard->sequence : 0);
    return shf_random_at(key, sample->planned ? sample->position : sample->pass);
}

void shf_error_locate_sample(shf_error *err, const shf_sample *sample) {
    shf_error_locate(err, shf_sample_url(sample), sample->shard ? (int64_t)sample->offset : -1,
                     sample->key);
}

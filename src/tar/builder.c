/* Lays a sample out in scratch space, checks its field names, and copies it into a block. */
#include "tar/builder.h"

#include "util/text/text.h"
#include "util/util.h"

#include <endian.h>
#include <stdlib.h>

enum {
    PAYLOAD_ALIGNMENT = 16,
    FEW_FIELDS = 16,   /* up to here, names are compared one by one */
    LISTED_FIELDS = 12 /* in an error message */
};

static SHF_ALWAYS_INLINE void drop_fields(shf_builder *builder) {
    for (size_t i = 0; i < builder->count; i++)
        if (builder->fields[i].block)
            shf_block_free(builder->fields[i].block);
    builder->count = builder->bytes = 0;
    if (builder->names.slots)
        shf_hash_table_free(&builder->names);
}

void shf_builder_free(shf_builder *builder) {
    drop_fields(builder);
    shf_buf_free(&builder->text);
    free(builder->fields);
}

shf_status shf_builder_begin(shf_builder *builder, const char *key, size_t length, shf_error *err) {
    drop_fields(builder);
    builder->text.size = 0;
    char *copy = shf_buf_extend(&builder->text, length + 1);
    if (!copy)
        return shf_error_nomem(err);
    memcpy(copy, key, length);
    copy[length] = '\0';
    builder->key_length = length;
    return SHF_OK;
}

static const char *name_of(const shf_builder *builder, const shf_pending_field *field) {
    return builder->text.data + field->name_at;
}

/* Whether field `index` has the name of the one that is being added. */
static inline bool has_new_name(size_t index, const void *user) {
    const shf_builder *builder = user;
    const shf_pending_field *old = &builder->fields[index],
                            *added = &builder->fields[builder->count];
    return old->name_hash == added->name_hash &&
           strcmp(name_of(builder, old), name_of(builder, added)) == 0;
}

static shf_status duplicate_field(const shf_builder *builder, shf_error *err) {
    shf_quote quote;
    return shf_fail(err, SHF_ERR_FORMAT,
                    "duplicate field '%s': this sample has one already; give the members "
                    "different keys or extensions",
                    shf_quoted(&quote, name_of(builder, &builder->fields[builder->count])));
}

/* Fails if an earlier field has the name of the field that is being added. */
static shf_status check_name(shf_builder *builder, shf_error *err) {
    size_t count = builder->count;
    if (count < FEW_FIELDS) {
        for (size_t i = 0; i < count; i++)
            if (has_new_name(i, builder))
                return duplicate_field(builder, err);
        return SHF_OK;
    }
    for (size_t i = builder->names.count; i < count; i++)
        if (!shf_hash_table_add(&builder->names, builder->fields[i].name_hash, i))
            return shf_error_nomem(err);
    uint64_t hash = builder->fields[count].name_hash;
    return shf_hash_table_find(&builder->names, hash, has_new_name, builder)
               ? duplicate_field(builder, err)
               : SHF_OK;
}

/* Adds the name in lower case, and its zero byte. Returns its hash, which for a name of up
 * to 7 bytes is those bytes as a number. */
static inline uint64_t add_name(shf_buf *text, const char *name, size_t length) {
    const uint64_t ones = 0x0101010101010101U;
    size_t start = text->size;
    uint64_t word = length < 8 ? shf_little_endian(name, length) : UINT64_MAX;
    /* An upper-case letter has bit 6 and not bit 5; anything but ASCII has bit 7. */
    bool is_lower_ascii = !((word | (word << 1 & ~(word << 2))) & 0x80 * ones);
    if (is_lower_ascii && shf_buf_extend(text, 8)) {
        uint64_t bytes = htole64(word);
        memcpy(text->data + start, &bytes, 8);
        text->size = start + length + 1;
        return word;
    }
    shf_buf_add_lower(text, name, length);
    length = text->size - start;
    shf_buf_add_char(text, '\0');
    name = shf_buf_text(text) + start;
    return length < 8 ? shf_little_endian(name, length) : shf_hash(name, length);
}

shf_status shf_builder_add(shf_builder *builder, const char **out, const char *name, size_t length,
                           shf_error *err) {
    shf_buf *text = &builder->text;
    size_t name_at = text->size;
    uint64_t hash = add_name(text, name, length);
    if (text->failed || (builder->count == builder->capacity &&
                         !shf_array_reserve(&builder->fields, &builder->capacity,
                                            builder->count + 1, sizeof(shf_pending_field))))
        return shf_error_nomem(err);
    shf_pending_field *field = &builder->fields[builder->count];
    *field = (shf_pending_field){
        .name_at = name_at, .name_length = text->size - name_at - 1, .name_hash = hash};
    *out = name_of(builder, field);
    SHF_TRY(check_name(builder, err));
    builder->count++;
    return SHF_OK;
}

void shf_builder_adopt(shf_builder *builder, void *block, const char *data, size_t size) {
    shf_pending_field *field = &builder->fields[builder->count - 1];
    field->block = block;
    field->data = data;
    field->size = size;
    builder->bytes += size;
}

void *shf_builder_payload(shf_builder *builder, size_t size) {
    shf_buf *text = &builder->text;
    char *block = NULL, *payload;
    if (size >= SHF_LARGE_PAYLOAD) {
        payload = block = shf_block_new(builder->cache, size + 1);
    } else {
        size_t at = shf_round_up(text->size, PAYLOAD_ALIGNMENT);
        payload = shf_buf_extend(text, at - text->size + size + 1) ? text->data + at : NULL;
        builder->fields[builder->count - 1].data_at = at;
    }
    if (payload)
        payload[size] = '\0';
    shf_builder_adopt(builder, block, block, size);
    return payload;
}

static shf_pending_field *find_field(const shf_builder *builder, const char *name) {
    for (size_t i = 0; i < builder->count; i++)
        if (strcmp(name_of(builder, &builder->fields[i]), name) == 0)
            return &builder->fields[i];
    return NULL;
}

static shf_status missing_field(const shf_builder *builder, size_t position, shf_error *err) {
    const shf_selector *selector = builder->selector;
    SHF_AUTO_BUF wanted = {0}, present = {0};
    shf_selector_describe_field(&wanted, selector, position);
    for (size_t i = 0; i < builder->count && i <= LISTED_FIELDS; i++)
        shf_buf_printf(&present, "%s%s", i ? ", " : "",
                       i < LISTED_FIELDS ? name_of(builder, &builder->fields[i]) : "...");
    shf_quote quotes[2];
    return shf_fail(
        err, SHF_ERR_FIELD,
        "this sample has no field '%s', only: %s; change `fields`, or set `on-error` to "
        "pass over such samples",
        shf_quoted(&quotes[0], shf_buf_text(&wanted)),
        shf_quoted(&quotes[1], shf_buf_text(&present)));
}

/* Appends a field, and its block, to the sample. `tail` is the sample's copy of the text. */
static inline void move_field(shf_sample *sample, const char *tail, shf_pending_field *field) {
    const void *data = field->block ? field->data : tail + field->data_at;
    sample->fields[sample->count++] =
        (shf_stored_field){{tail + field->name_at, data, field->size}, field->block};
    sample->has_blocks |= field->block != NULL;
    sample->bytes += field->size;
    sample->cost += shf_field_cost(field->name_length, field->size);
    field->block = NULL;
}

shf_status shf_builder_finish(shf_builder *builder, shf_sample **out, shf_error *err) {
    const shf_selector *selector = builder->selector;
    bool narrows = selector->field_count && !selector->defers && !builder->prefix;
    size_t count = narrows ? selector->field_count : builder->count;
    char *tail;
    shf_sample *sample = shf_sample_create(builder->cache, count, builder->text.size, &tail);
    if (!sample)
        return shf_error_nomem(err);
    sample->key = memcpy(tail, builder->text.data, builder->text.size);
    sample->cost = SHF_SAMPLE_COST + builder->key_length;
    for (size_t i = 0; !narrows && i < count; i++)
        if (shf_builder_keeps(builder, name_of(builder, &builder->fields[i])))
            move_field(sample, tail, &builder->fields[i]);
    /* Of a field's alternatives, the first that is present wins. */
    for (size_t i = 0; narrows && i < selector->names.count; i++) {
        if (selector->positions[i] != sample->count)
            continue;
        shf_pending_field *field = find_field(builder, selector->names.items[i]);
        if (field)
            move_field(sample, tail, field);
    }
    if (narrows && sample->count < count) {
        size_t position = sample->count;
        shf_sample_free(sample);
        return missing_field(builder, position, err);
    }
    *out = sample;
    return SHF_OK;
}

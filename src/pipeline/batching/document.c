/* Finds a sample's arrays, and checks that they can be packed alike.
 *
 * A plain `npy` is packed from the field's own bytes. Decoding it first would cost a copy and half
 * a dozen allocations, which is more than packing it does. */
#include "pipeline/batching/document.h"

#include "codec/array/npy_header.h"
#include "index/lengths.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

/* Takes NAME from an expression that is just `len(NAME)`. */
static void add_measured_field(shf_buf *out, const char *expression) {
    static const char *const around = " \t'\"`";
    expression += strspn(expression, around);
    if (!shf_starts_with(expression, "len"))
        return;
    expression += strlen("len");
    expression += strspn(expression, " \t(");
    expression += strspn(expression, around);
    shf_buf_add(out, expression, strcspn(expression, ") \t'\"`"));
}

shf_status shf_document_reader_init(shf_document_reader *reader, const shf_source *source,
                                    uint64_t epoch, bool decodes, shf_error *err) {
    const shf_config *config = source->context->config;
    const char *length = config->length[0] ? config->length : shf_source_length_expression(source);
    *reader = (shf_document_reader){.context = source->context, .epoch = epoch, .decodes = decodes};
    if (config->token_field[0])
        shf_buf_set(&reader->token_field, config->token_field);
    else
        add_measured_field(&reader->token_field, length);
    return shf_buf_check(&reader->token_field, err);
}

void shf_document_reader_clear(shf_document_reader *reader) {
    shf_buf_free(&reader->token_field);
    shf_decoder_free(reader->decoder);
}

typedef struct arrays {
    shf_array items[SHF_MAX_PACKED_ARRAYS];
    size_t count; /* may be more than there is room for */
} arrays;

static void add_array(arrays *list, shf_array array) {
    if (list->count < SHF_MAX_PACKED_ARRAYS)
        list->items[list->count] = array;
    list->count++;
}

static void add_if_array(arrays *list, const char *field, const char *member,
                         const shf_tensor *tensor) {
    if (tensor && tensor->ndim)
        add_array(list, (shf_array){field, member, tensor->data,
                                    (size_t)tensor->strides[0] * shf_dtype_size(tensor->dtype),
                                    (uint64_t)tensor->shape[0], tensor->ndim, tensor->dtype});
}

static void list_decoded_arrays(arrays *out, const shf_sample *sample) {
    out->count = 0;
    for (size_t i = 0; i < sample->count; i++) {
        const shf_value *value = shf_sample_value(sample, i);
        const char *field = sample->fields[i].view.name;
        if (value)
            add_if_array(out, field, NULL, value->tensor);
        for (size_t j = 0; value && value->kind == SHF_VALUE_DICT && j < value->count; j++)
            if (value->keys[j]->kind == SHF_VALUE_TEXT)
                add_if_array(out, field, value->keys[j]->data, value->items[j]->tensor);
    }
}

static bool has_extension(const char *name, const char *extension) {
    const char *dot = strrchr(name, '.');
    return strcmp(dot ? dot + 1 : name, extension) == 0;
}

/* Returns false if some field may be an array that only a codec can read, or report on. */
static bool list_stored_arrays(arrays *out, const shf_sample *sample) {
    out->count = 0;
    for (size_t i = 0; i < sample->count; i++) {
        const shf_field *field = &sample->fields[i].view;
        shf_npy_header header;
        shf_error ignored;
        if (has_extension(field->name, "txt") || has_extension(field->name, "json"))
            continue;
        if (!has_extension(field->name, "npy") ||
            shf_npy_header_parse(&header, field->data, field->size, &ignored) ||
            !header.is_tensor || header.is_swapped || header.shape.ndim != 1)
            return false;
        add_array(out, (shf_array){field->name, NULL, (const char *)field->data + header.data_at,
                                   shf_dtype_size(header.shape.dtype),
                                   (uint64_t)header.shape.dims[0], 1, header.shape.dtype});
    }
    return true;
}

static shf_status list_arrays(arrays *out, shf_document_reader *self, shf_sample *sample,
                              shf_error *err) {
    if (self->decodes && !sample->values && list_stored_arrays(out, sample))
        return SHF_OK;
    if (self->decodes && !self->decoder)
        SHF_TRY(shf_decoder_new(&self->decoder, self->context, err));
    if (self->decodes)
        SHF_TRY(shf_decoder_apply(self->decoder, sample, self->epoch, err));
    list_decoded_arrays(out, sample);
    return SHF_OK;
}

const char *shf_array_name_of(shf_array_name *space, const shf_array *array) {
    if (!array->member)
        return array->field;
    snprintf(space->text, sizeof space->text, "%s.%s", array->field, array->member);
    return space->text;
}

static const char *quoted_name(shf_quote *quote, const shf_array *array) {
    shf_array_name name;
    return shf_quoted(quote, shf_array_name_of(&name, array));
}

/* Without an array of the very name, `len(json.ids)` stands for one named "ids", and a document's
 * only array needs no name. Returns NULL if none is found. */
static const shf_array *find_tokens(const shf_document_reader *self, const arrays *list) {
    const char *wanted = shf_buf_text(&self->token_field), *dot = strrchr(wanted, '.');
    bool may_guess = !self->context->config->token_field[0];
    const shf_array *guess = may_guess && list->count == 1 ? list->items : NULL;
    for (size_t i = 0; i < list->count; i++) {
        const shf_array *each = &list->items[i];
        shf_array_name name;
        if (strcasecmp(shf_array_name_of(&name, each), wanted) == 0)
            return each;
        if (may_guess && dot && strcasecmp(each->field, dot + 1) == 0)
            guess = each;
    }
    return guess;
}

static shf_status has_no_tokens(const arrays *list, shf_error *err) {
    shf_quote name;
    if (!list->count)
        return shf_fail(
            err, SHF_ERR_FIELD,
            "`sequence-length` packs arrays, and this sample has none; for a JSON "
            "list, add a `transform` such as 'tokens = json | get(ids) | array(int32)'");
    shf_error_set(err, SHF_ERR_FIELD,
                  "cannot tell which array has the tokens; set `token-field` to one of");
    for (size_t i = 0; i < shf_min(list->count, 8); i++)
        shf_error_append(err, "%s '%.40s'", i ? "," : "", quoted_name(&name, &list->items[i]));
    return SHF_ERR_FIELD;
}

static shf_status check_arrays(const shf_array **out, const shf_document_reader *self,
                               const arrays *list, shf_error *err) {
    shf_quote names[2];
    if (list->count > SHF_MAX_PACKED_ARRAYS)
        return shf_fail(err, SHF_ERR_LIMIT,
                        "at most %d arrays can be packed; leave some out with `fields`",
                        SHF_MAX_PACKED_ARRAYS);
    const shf_array *tokens = find_tokens(self, list);
    if (!tokens)
        return has_no_tokens(list, err);
    *out = tokens;
    for (const shf_array *each = list->items; each < list->items + list->count; each++) {
        if (each->ndim != 1)
            return shf_fail(err, SHF_ERR_FIELD,
                            "'%s' has %zu axes, and only arrays with one can be packed; store it "
                            "flat, or leave it out with `fields`",
                            quoted_name(&names[0], each), each->ndim);
        if (each->length != tokens->length)
            return shf_fail(err, SHF_ERR_FIELD,
                            "'%s' has %" PRIu64 " items and '%s' has %" PRIu64
                            ", so they cannot be packed alike; leave one out with `fields`",
                            quoted_name(&names[0], each), each->length,
                            quoted_name(&names[1], tokens), tokens->length);
    }
    return SHF_OK;
}

shf_status shf_document_new(shf_document **out, shf_document_reader *reader, shf_sample *sample,
                            shf_error *err) {
    arrays list;
    const shf_array *tokens = NULL;
    SHF_TRY(list_arrays(&list, reader, sample, err));
    shf_status status = check_arrays(&tokens, reader, &list, err);
    if (status) {
        shf_error_locate_sample(err, sample);
        return status;
    }
    shf_document *document = *out = malloc(sizeof *document + list.count * sizeof(shf_array));
    if (!document)
        return shf_error_nomem(err);
    *document = (shf_document){sample, tokens->length, (size_t)(tokens - list.items), list.count};
    memcpy(document->arrays, list.items, list.count * sizeof(shf_array));
    return SHF_OK;
}

void shf_document_free(shf_document *document) {
    if (document)
        shf_sample_free(document->sample);
    free(document);
}

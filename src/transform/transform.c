/* Turns a transform's text into calls. */
#include "transform/transform.h"

#include "codec/image/image.h"
#include "util/text/text.h"

#include <stdlib.h>

/* What a field may be read as, by its extension, which may be followed by ".gz". The program's
 * image reader is slow to ask, so it is asked only if no call will say. */
static unsigned kinds_of_field(const char *name, bool has_calls) {
    char extension[16];
    size_t end = strlen(name) - (shf_ends_with(name, ".gz") ? strlen(".gz") : 0), start = end;
    while (start && name[start - 1] != '.')
        start--;
    size_t length = shf_min(end - start, sizeof extension - 1);
    memcpy(extension, name + start, length);
    extension[length] = '\0';
    if (strcmp(extension, "json") == 0)
        return SHF_OPERAND_JSON;
    if (has_calls ? shf_is_built_in_image_extension(extension) : shf_is_image_extension(extension))
        return SHF_OPERAND_IMAGE;
    return SHF_OPERAND_IMAGE | SHF_OPERAND_JSON | SHF_OPERAND_VALUE;
}

static void add_calls(shf_transform *self, shf_chain_state *chain) {
    size_t count = 0;
    for (const shf_node *node = self->syntax.calls; node; node = node->next)
        count++;
    self->calls = (shf_call **)calloc(count + 1, sizeof(shf_call *));
    shf_mistake_check(&chain->mistake, self->calls ? SHF_OK : SHF_ERR_NOMEM);
    for (const shf_node *node = self->syntax.calls; node && self->calls; node = node->next)
        self->calls[self->call_count++] = shf_call_new(node, chain, false);
}

static void build(shf_transform *self, shf_chain_state *chain, const shf_strings *masks) {
    const char *field = self->syntax.fields.items[0];
    self->name = self->syntax.name ? self->syntax.name : field;
    self->is_in_place = strcmp(self->name, field) == 0;
    bool is_mask = masks && shf_strings_has(masks, field);
    chain->kinds = chain->input_kinds =
        is_mask ? SHF_OPERAND_VALUE : kinds_of_field(field, self->syntax.calls);
    add_calls(self, chain);
    if (is_mask && chain->mistake.status == SHF_ERR_USAGE && !chain->kinds)
        shf_error_append(chain->mistake.err,
                         "; a mask follows its image by itself, so put this in the image's chain");
    self->input = chain->input_kinds & SHF_OPERAND_IMAGE ? SHF_OPERAND_IMAGE : SHF_OPERAND_JSON;
    if (chain->input_kinds & SHF_OPERAND_VALUE)
        self->input = SHF_OPERAND_VALUE;
    self->copies = chain->copies;
    self->format = chain->format;
    self->draws_as = chain->draws_as;
    self->salt = shf_hash(self->name, strlen(self->name));
}

/* Counts characters, not bytes. */
static size_t column_at(const char *text, size_t offset) {
    size_t column = 1;
    for (size_t i = 0; i < offset; i++)
        column += ((uint8_t)text[i] & 0xC0) != 0x80;
    return column;
}

shf_status shf_transform_new(shf_transform **out, const char *text, const shf_image_format *format,
                             const shf_strings *masks, shf_error *err) {
    shf_chain_state chain = {.format = *format, .mistake.err = err};
    shf_transform *self = calloc(1, sizeof *self);
    shf_quote quote;
    *out = NULL;
    if (!self)
        return shf_error_nomem(err);
    shf_syntax_parse(&self->syntax, text, &chain.mistake);
    if (!chain.mistake.status)
        build(self, &chain, masks);
    if (chain.mistake.status == SHF_ERR_USAGE)
        shf_error_prepend(err, "`transform` '%s', column %zu: ", shf_quoted(&quote, text),
                          column_at(text, chain.mistake.offset));
    if (chain.mistake.status)
        shf_transform_free(self);
    else
        *out = self;
    return chain.mistake.status;
}

void shf_transform_free(shf_transform *transform) {
    if (!transform)
        return;
    for (size_t i = 0; i < transform->call_count; i++)
        shf_call_free(transform->calls[i]);
    free((void *)transform->calls);
    shf_syntax_free(&transform->syntax);
    free(transform);
}

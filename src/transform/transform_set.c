/* Gathers the transforms and masks of the options and of a dataset. */
#include "transform/transform_set.h"

#include "shards/source.h"
#include "tar/select.h"
#include "transform/decoder.h"
#include "util/text/text.h"

#include <stdlib.h>

typedef struct builder {
    shf_transform_set *set;
    shf_selector selector;
    shf_image_format format;
    bool has_shapes; /* in `buckets` */
    shf_error *err;
} builder;

/* With `fields=jpg;png`, the name "jpg" stands for whichever of the two a sample has. */
static shf_status add_alternatives(const builder *self, shf_strings *names) {
    const shf_strings *listed = &self->selector.names;
    const size_t *positions = self->selector.positions;
    for (size_t first = 0, i = 1; i < listed->count; i++) {
        const char *name = listed->items[i];
        if (positions[i] != positions[first])
            first = i;
        else if (shf_strings_has(names, listed->items[first]) && !shf_strings_has(names, name))
            SHF_TRY(shf_strings_add(names, name, strlen(name), self->err));
    }
    return SHF_OK;
}

/* A name that `fields` leaves out could never be found. */
static shf_status check_is_kept(const builder *self, const shf_strings *names, const char *option) {
    shf_quote quote;
    for (size_t i = 0; i < names->count; i++)
        if (shf_selector_wants(&self->selector, names->items[i]))
            return SHF_OK;
    return shf_fail(self->err, SHF_ERR_USAGE,
                    "`%s` reads the field '%s', which `fields` leaves out; add it there", option,
                    shf_quoted(&quote, names->items[0]));
}

static shf_status parse_masks(builder *self, const char *text, const char *fill) {
    shf_transform_set *set = self->set;
    shf_quote quote;
    char *end;
    errno = 0;
    set->mask_fill = strtoll(fill, &end, 10);
    if (errno || end == fill || *end)
        return shf_fail(self->err, SHF_ERR_USAGE,
                        "`mask-fill` cannot be '%s': it takes an integer, such as 255",
                        shf_quoted(&quote, fill));
    set->looks_for_masks = strcmp(text, "none") != 0;
    while (set->looks_for_masks && *(text += strspn(text, " ,;."))) {
        SHF_AUTO_BUF name = {0};
        size_t length = strcspn(text, " ,;");
        shf_buf_add_lower(&name, text, length);
        SHF_TRY(shf_strings_add_buf(&set->masks, &name, self->err));
        text += length;
    }
    if (set->masks.count)
        SHF_TRY(check_is_kept(self, &set->masks, "masks"));
    return add_alternatives(self, &set->masks);
}

static size_t index_of(const shf_transform_set *set, const char *name) {
    size_t index = 0;
    while (index < set->count && strcmp(set->transforms[index]->name, name) != 0)
        index++;
    return index;
}

/* With shapes in `buckets`, a chain that replaces an image begins with `fit_bucket`, unless it has
 * that call already. */
static shf_status make_transform(shf_transform **out, const builder *self, const char *text) {
    SHF_AUTO_BUF fitted = {0};
    SHF_TRY(shf_transform_new(out, text, &self->format, &self->set->masks, self->err));
    if (!self->has_shapes || (*out)->input != SHF_OPERAND_IMAGE || !(*out)->is_in_place ||
        strstr(text, "fit_bucket"))
        return SHF_OK;
    size_t first = 0; /* `copies` must stay before the first call that does something */
    while (first < (*out)->call_count && !(*out)->calls[first]->operation->apply)
        first++;
    if (first < (*out)->call_count) {
        int offset = (int)(*out)->calls[first]->offset;
        shf_buf_printf(&fitted, "%.*sfit_bucket | %s", offset, text, text + offset);
    } else {
        shf_buf_printf(&fitted, "%s | fit_bucket", text);
    }
    shf_transform_free(*out);
    SHF_TRY(shf_buf_check(&fitted, self->err));
    return shf_transform_new(out, fitted.data, &self->format, &self->set->masks, self->err);
}

/* `replaceable` has a bit for each of the options' transforms that the dataset has not replaced. */
static shf_status add_transform(builder *self, const char *text, uint64_t *replaceable) {
    shf_transform_set *set = self->set;
    shf_transform *made;
    shf_quote quote;
    SHF_TRY(make_transform(&made, self, text));
    size_t index = index_of(set, made->name);
    shf_status status = check_is_kept(self, &made->syntax.fields, "transform");
    if (!status)
        status = add_alternatives(self, &made->syntax.fields);
    if (!status && index == SHF_MAX_TRANSFORMS)
        status = shf_fail(self->err, SHF_ERR_USAGE,
                          "there can be at most %d transforms; for several crops, use `copies`",
                          SHF_MAX_TRANSFORMS);
    else if (!status && index < set->count && !(*replaceable >> index & 1))
        status = shf_fail(self->err, SHF_ERR_USAGE,
                          "two transforms make the field '%s'; join their operations in one chain, "
                          "or start one with `NAME =`",
                          shf_quoted(&quote, made->name));
    if (status) {
        shf_transform_free(made);
        return status;
    }
    shf_transform_free(set->transforms[index]);
    set->transforms[index] = made;
    set->count += index == set->count;
    *replaceable &= ~((uint64_t)1 << index);
    return SHF_OK;
}

/* Follows `same_draws_as` to a transform that has draws of its own. */
static shf_status share_draws(const builder *self, shf_transform *transform) {
    const shf_transform_set *set = self->set;
    const shf_transform *source = transform;
    shf_quote name;
    for (size_t steps = 0; source->draws_as; steps++) {
        size_t index = index_of(set, source->draws_as);
        if (index == set->count || steps == set->count)
            return shf_fail(self->err, SHF_ERR_USAGE,
                            "`same_draws_as` names '%s', but no transform with draws of its own "
                            "makes that field; check the name",
                            shf_quoted(&name, source->draws_as));
        source = set->transforms[index];
    }
    transform->salt = source->salt;
    return SHF_OK;
}

static shf_status build(builder *self, const shf_config *config) {
    const shf_dataset_transforms *dataset = self->set->dataset;
    uint64_t replaceable = 0;
    self->has_shapes = shf_config_has_shapes(config);
    SHF_TRY(shf_selector_init(&self->selector, config, self->err));
    SHF_TRY(shf_preset_new(&self->set->preset, config, self->err));
    SHF_TRY(shf_preset_format(&self->format, config, self->err));
    SHF_TRY(parse_masks(self, dataset && dataset->masks ? dataset->masks : config->masks,
                        config->mask_fill));
    for (size_t i = 0; i < config->transform->count; i++)
        SHF_TRY(add_transform(self, config->transform->items[i], &replaceable));
    for (size_t i = 0; i < self->set->count; i++)
        replaceable |= (uint64_t)1 << i;
    for (size_t i = 0; dataset && i < dataset->chains.count; i++) {
        shf_status status = add_transform(self, dataset->chains.items[i], &replaceable);
        if (status) {
            shf_error_locate_line(self->err, dataset->url, dataset->positions[i].line,
                                  dataset->positions[i].column);
            return status;
        }
    }
    for (size_t i = 0; i < self->set->count; i++)
        SHF_TRY(share_draws(self, self->set->transforms[i]));
    return SHF_OK;
}

shf_status shf_transform_set_new(shf_transform_set **out, const shf_config *config,
                                 shf_dataset_transforms *dataset, shf_error *err) {
    builder self = {.set = calloc(1, sizeof *self.set), .err = err};
    *out = NULL;
    if (!self.set)
        return shf_error_nomem(err);
    self.set->dataset = shf_dataset_transforms_ref(dataset);
    shf_status status = build(&self, config);
    shf_selector_destroy(&self.selector);
    if (status)
        shf_transform_set_free(self.set);
    else
        *out = self.set;
    return status;
}

void shf_transform_set_free(shf_transform_set *set) {
    for (shf_transform_set *next; set; set = next) {
        next = set->next;
        for (size_t i = 0; i < set->count; i++)
            shf_transform_free(set->transforms[i]);
        shf_transform_free(set->preset);
        shf_strings_free(&set->masks);
        shf_dataset_transforms_free(set->dataset);
        free(set);
    }
}

/* Returns NULL for a dataset with none of its own, and for a source that is no spec. */
static shf_dataset_transforms *transforms_of(const shf_source *source, size_t dataset) {
    return source->ops->transforms ? source->ops->transforms(source, dataset) : NULL;
}

bool shf_source_decodes(const shf_source *source) {
    for (size_t i = 0; i < shf_max(source->dataset_count, 1); i++)
        if (transforms_of(source, i))
            return true;
    return shf_config_decodes(source->context->config);
}

shf_status shf_source_check_transforms(const shf_source *source, shf_error *err) {
    for (size_t i = 0; i < shf_max(source->dataset_count, 1); i++) {
        shf_transform_set *set = NULL;
        if (transforms_of(source, i))
            SHF_TRY(shf_transform_set_new(&set, source->context->config, transforms_of(source, i),
                                          err));
        shf_transform_set_free(set);
    }
    return SHF_OK;
}

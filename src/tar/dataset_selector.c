/* Compiles a dataset's rules together with the loader's, and keeps their text alive. */
#include "tar/dataset_selector.h"

#include "core/context.h"

#include <stdlib.h>

typedef struct layered_selector {
    shf_dataset_selector base;
    shf_selector selector;
    size_t *conditions;
    size_t count;
    shf_options *layers[];
} layered_selector;

static void destroy(shf_dataset_selector *base) {
    layered_selector *self = (layered_selector *)base;
    shf_selector_destroy(&self->selector);
    for (size_t i = 0; i < self->count; i++)
        shf_options_free(self->layers[i]);
    free(self->conditions);
    free(self);
}

static shf_status compile(layered_selector *self, const shf_options *const *layers,
                          shf_error *err) {
    const shf_config *loader = shf_options_config(layers[self->count - 1]);
    const char *fields = "";
    for (size_t i = 0; i < self->count; i++) {
        SHF_TRY(shf_options_copy(&self->layers[i], layers[i], err));
        if (shf_options_config(layers[i])->fields[0])
            fields = shf_options_config(layers[i])->fields;
    }
    if (loader->sort && fields[0] && !loader->fields[0])
        return shf_fail(
            err, SHF_ERR_USAGE,
            "with `sort`, a dataset cannot have its own `fields`; give them to the loader");
    /* The sort stage selects the fields itself. */
    return shf_selector_init_layers(&self->selector, self->layers, self->count,
                                    loader->sort ? "" : fields, err);
}

/* Which fields a `where` reads is not known here, so all are kept until it has run. */
static shf_status add_conditions(layered_selector *self, shf_context *context, shf_error *err) {
    shf_selector *selector = &self->selector;
    shf_strings *all = &context->dataset_conditions;
    selector->conditions = self->conditions = calloc(self->count, sizeof(size_t));
    if (!self->conditions)
        return shf_error_nomem(err);
    for (size_t i = 0; i + 1 < self->count; i++) {
        const char *text = shf_options_config(self->layers[i])->where;
        if (!text[0])
            continue;
        if (context->config->sort)
            return shf_fail(
                err, SHF_ERR_USAGE,
                "with `sort`, a dataset cannot have its own `where`; give it to the loader");
        self->conditions[selector->condition_count++] = all->count;
        SHF_TRY(shf_strings_add(all, text, strlen(text), err));
    }
    selector->defers = selector->keeps_all = selector->condition_count || context->config->where[0];
    return SHF_OK;
}

shf_status shf_dataset_selector_new(shf_dataset_selector **out, const shf_options *const *layers,
                                    size_t count, shf_context *context, shf_error *err) {
    layered_selector *self = calloc(1, sizeof *self + count * sizeof(shf_options *));
    if (!self)
        return shf_error_nomem(err);
    self->base.refcount = 1;
    self->base.compiled = &self->selector;
    self->base.destroy = destroy;
    self->count = count;
    shf_status status = compile(self, layers, err);
    if (!status)
        status = add_conditions(self, context, err);
    if (status)
        destroy(&self->base);
    else
        *out = &self->base;
    return status;
}

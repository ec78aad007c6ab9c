/* Finds a sample's partner in a side-car, and takes its fields. */
#include "index/view/join.h"

#include <stdlib.h>

shf_joiner *shf_joiners_new(const shf_shard_view *view, const shf_selector *selector) {
    shf_joiner *joiners = calloc(view->sidecar_count + 1, sizeof *joiners);
    for (size_t i = 0; joiners && i < view->sidecar_count; i++) {
        joiners[i].sidecar = &view->sidecars[i];
        joiners[i].selector = selector;
        joiners[i].index = i;
        pthread_mutex_init(&joiners[i].lock, NULL);
    }
    return joiners;
}

void shf_joiners_free(shf_joiner *joiners, size_t count) {
    for (size_t i = 0; joiners && i < count; i++) {
        shf_sidecar_reader_free(joiners[i].reader);
        shf_sidecar_copy_free(joiners[i].copy);
        free(joiners[i].failure);
        pthread_mutex_destroy(&joiners[i].lock);
    }
    free(joiners);
}

/* Needs the lock. A failure is kept, so that each sample does not read the side-car again. */
static shf_status make_copy(shf_joiner *self, const shf_sample *sample, shf_io *io,
                            shf_error *err) {
    shf_sidecar_copy *copy;
    shf_quote shard;
    if (self->failure)
        return shf_error_copy(err, self->failure);
    shf_status status = shf_sidecar_copy_new(&copy, self->sidecar, self->selector, io, err);
    self->copy = copy;
    if (!status || !shf_error_is_skippable(err))
        return status;
    shf_error_locate(err, self->sidecar->urls.items[0], -1, NULL);
    shf_error_append(err, " (it is the side-car of %s)",
                     shf_quoted_url(&shard, shf_sample_url(sample)));
    self->failure = malloc(sizeof *err);
    if (self->failure)
        *self->failure = *err;
    return status;
}

/* A line whose key is the number 7 belongs to the sample "007" too. */
static shf_status search_as_number(shf_sample **out, const shf_joiner *self,
                                   const shf_sample *sample, shf_error *err) {
    const char *digits = sample->key;
    while (digits[0] == '0' && shf_is_digit(digits[1]))
        digits++;
    if (digits == sample->key || !shf_sidecar_has_lines(self->sidecar))
        return SHF_OK;
    SHF_TRY(shf_sidecar_copy_find(out, self->copy, digits, sample->ordinal, err));
    if (*out && !shf_sidecar_key_is_number(*out, self->sidecar->key_member)) {
        shf_sample_free(*out);
        *out = NULL;
    }
    return SHF_OK;
}

static shf_status search(shf_sample **out, shf_joiner *self, const shf_sample *sample, shf_io *io,
                         shf_error *err) {
    if (!self->copy) {
        pthread_mutex_lock(&self->lock);
        shf_status status = self->copy ? SHF_OK : make_copy(self, sample, io, err);
        pthread_mutex_unlock(&self->lock);
        SHF_TRY(status);
    }
    SHF_TRY(shf_sidecar_copy_find(out, self->copy, sample->key, sample->ordinal, err));
    return *out ? SHF_OK : search_as_number(out, self, sample, err);
}

static shf_status take_fields(const shf_joiner *self, shf_sample *sample, const shf_sample *partner,
                              shf_error *err) {
    SHF_AUTO_BUF name = {0};
    const char *prefix = self->sidecar->name;
    for (size_t i = 0; i < partner->count; i++) {
        const shf_field *field = &partner->fields[i].view;
        if (!shf_selector_keeps(self->selector, prefix, field->name))
            continue;
        if (*prefix) {
            shf_buf_cut(&name, 0);
            shf_buf_printf(&name, "%s.%s", prefix, field->name);
            SHF_TRY(shf_buf_check(&name, err));
        }
        SHF_TRY(shf_sample_set(sample, *prefix ? name.data : field->name, field->data, field->size,
                               err));
    }
    return SHF_OK;
}

static shf_status report_missing(const shf_joiner *self, const shf_sample *sample, shf_error *err) {
    shf_quote url;
    shf_error_set(err, SHF_ERR_FIELD,
                  "the side-car %s has no sample with this key; give each shard its own side-car, "
                  "in the shards' order, or set `join-missing=absent`",
                  shf_quoted_url(&url, self->sidecar->urls.items[0]));
    shf_error_locate_sample(err, sample);
    return SHF_ERR_FIELD;
}

shf_status shf_joiner_join(shf_joiner *joiner, shf_sample *sample, const shf_sample *offered,
                           shf_io *io, shf_loss *loss, shf_error *err) {
    shf_sample *found = NULL;
    *loss = SHF_LOSS_SHARD;
    bool is_partner =
        offered && offered->ordinal == sample->ordinal && strcmp(offered->key, sample->key) == 0;
    if (!is_partner)
        SHF_TRY(search(&found, joiner, sample, io, err));
    if (is_partner || found) {
        shf_matches_add(&io->context->joins, joiner->index, true);
        shf_status status = take_fields(joiner, sample, found ? found : offered, err);
        shf_sample_free(found);
        return status;
    }
    *loss = SHF_LOSS_SAMPLE;
    if (!joiner->sidecar->is_optional)
        return report_missing(joiner, sample, err);
    shf_matches_add(&io->context->joins, joiner->index, false);
    return SHF_OK;
}

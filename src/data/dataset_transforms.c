/* Counts the references to a dataset's transforms. */
#include "data/dataset_transforms.h"

#include <stdlib.h>

shf_dataset_transforms *shf_dataset_transforms_new(const char *url, size_t count) {
    shf_dataset_transforms *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->refcount = 1;
    self->url = strdup(url);
    self->positions = calloc(count + 1, sizeof *self->positions);
    if (self->url && self->positions)
        return self;
    free(self->url);
    free(self->positions);
    free(self);
    return NULL;
}

shf_dataset_transforms *shf_dataset_transforms_ref(shf_dataset_transforms *self) {
    if (self)
        self->refcount++;
    return self;
}

void shf_dataset_transforms_free(shf_dataset_transforms *self) {
    if (!self || --self->refcount)
        return;
    shf_strings_free(&self->chains);
    free(self->masks);
    free(self->url);
    free(self->positions);
    free(self);
}

/* Frees a thread's working memory. */
#include "transform/workspace.h"

#include "util/util.h"

#include <stdlib.h>

static void free_from_size(shf_workspace *self, size_t size) {
    shf_scratch *all[] = {
        &self->pixels[0],          &self->pixels[1],         &self->input,
        &self->operation,          &self->resize.rows,       &self->resize.across.memory,
        &self->resize.down.memory, &self->resize.wide.memory};
    for (size_t i = 0; i < SHF_COUNT_OF(all); i++)
        if (all[i]->size >= size) {
            free(all[i]->data);
            *all[i] = (shf_scratch){0};
        }
}

void shf_workspace_trim(shf_workspace *workspace) {
    free_from_size(workspace, 64 * SHF_MIB);
}

void shf_workspace_free(shf_workspace *workspace) {
    free_from_size(workspace, 0);
    free(workspace);
}

/* Makes and frees a shard's view. */
#include "data/shard_view.h"

#include <stdlib.h>

shf_status shf_shard_view_ensure(shf_shard_view **view, shf_error *err) {
    if (*view)
        return SHF_OK;
    *view = calloc(1, sizeof **view);
    if (!*view)
        return shf_error_nomem(err);
    atomic_init(&(*view)->refcount, 1);
    return SHF_OK;
}

shf_status shf_shard_view_add_sidecar(shf_sidecar **out, shf_shard_view **view, const char *offsets,
                                      const char *name, const char *key_member, shf_error *err) {
    SHF_TRY(shf_shard_view_ensure(view, err));
    shf_shard_view *self = *view;
    if (!shf_array_reserve(&self->sidecars, &self->capacity, self->sidecar_count + 1,
                           sizeof(shf_sidecar)))
        return shf_error_nomem(err);
    shf_sidecar *added = *out = &self->sidecars[self->sidecar_count++];
    *added = (shf_sidecar){
        .offsets = strdup(offsets), .name = strdup(name), .key_member = strdup(key_member)};
    return added->offsets && added->name && added->key_member ? SHF_OK : shf_error_nomem(err);
}

shf_shard_view *shf_shard_view_ref(shf_shard_view *view) {
    if (view)
        atomic_fetch_add(&view->refcount, 1);
    return view;
}

void shf_shard_view_free(shf_shard_view *view) {
    if (!view || atomic_fetch_sub(&view->refcount, 1) > 1)
        return;
    for (size_t i = 0; i < view->sidecar_count; i++) {
        shf_strings_free(&view->sidecars[i].urls);
        free(view->sidecars[i].offsets);
        free(view->sidecars[i].name);
        free(view->sidecars[i].key_member);
    }
    free(view->sidecars);
    shf_strings_free(&view->picks_urls);
    free(view);
}

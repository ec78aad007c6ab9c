/* A table of redirects, which starts afresh when it is full. */
#include "io/http/redirects.h"

#include "util/random.h"
#include "util/util.h"

#include <stdlib.h>

/* Enough for over 10,000 signed links. */
#define MAX_BYTES (16 * SHF_MIB)

typedef struct shf_redirect {
    char *url, *target;
} redirect;

typedef struct search {
    const shf_redirects *redirects;
    const char *url;
} search;

static bool has_url(size_t index, const void *user) {
    const search *wanted = user;
    return strcmp(wanted->redirects->entries[index].url, wanted->url) == 0;
}

static redirect *find(const shf_redirects *self, const char *url) {
    const size_t *index = shf_hash_table_find(&self->by_url, shf_hash(url, strlen(url)), has_url,
                                              &(search){self, url});
    return index ? &self->entries[*index] : NULL;
}

const char *shf_redirects_find(const shf_redirects *redirects, const char *url) {
    const redirect *found = redirects->count ? find(redirects, url) : NULL;
    return found && found->target ? found->target : "";
}

static redirect *add(shf_redirects *self, const char *url) {
    if (self->bytes > MAX_BYTES)
        shf_redirects_free(self);
    char *copy = strdup(url);
    if (!copy ||
        !shf_array_reserve(&self->entries, &self->capacity, self->count + 1, sizeof(redirect)) ||
        !shf_hash_table_add(&self->by_url, shf_hash(url, strlen(url)), self->count)) {
        free(copy);
        return NULL;
    }
    self->bytes += strlen(url);
    self->entries[self->count] = (redirect){.url = copy};
    return &self->entries[self->count++];
}

void shf_redirects_set(shf_redirects *redirects, const char *url, const char *target) {
    redirect *entry = find(redirects, url);
    if (!entry && *target)
        entry = add(redirects, url);
    if (!entry)
        return;
    redirects->bytes -= entry->target ? strlen(entry->target) : 0;
    free(entry->target);
    entry->target = strdup(target);
    redirects->bytes += entry->target ? strlen(target) : 0;
}

void shf_redirects_free(shf_redirects *redirects) {
    for (size_t i = 0; redirects->entries && i < redirects->count; i++) {
        free(redirects->entries[i].url);
        free(redirects->entries[i].target);
    }
    free(redirects->entries);
    shf_hash_table_free(&redirects->by_url);
    *redirects = (shf_redirects){0};
}

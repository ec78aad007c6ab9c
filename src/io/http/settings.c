/* Keeps what a context has read from configuration files, or learnt from servers. */
#include "io/http/http_client.h"

#include <stdlib.h>

typedef struct shf_setting {
    struct shf_setting *next;
    shf_strings values;
    const char *kind; /* static */
    char name[];
} setting;

void shf_settings_free(setting *first) {
    while (first) {
        setting *next = first->next;
        shf_strings_free(&first->values);
        free(first);
        first = next;
    }
}

/* Returns the link to the setting, or the end of the list. Needs the client's lock. */
static setting **find(shf_http_client *client, const char *kind, const char *name) {
    setting **link = &client->settings;
    while (*link && (strcmp((*link)->kind, kind) != 0 || strcmp((*link)->name, name) != 0))
        link = &(*link)->next;
    return link;
}

static shf_status copy_values(shf_strings *out, const shf_strings *from, shf_error *err) {
    for (size_t i = 0; i < from->count; i++)
        SHF_TRY(shf_strings_add(out, from->items[i], strlen(from->items[i]), err));
    return SHF_OK;
}

shf_status shf_setting_load(shf_strings *out, shf_io *io, const char *kind, const char *name,
                            shf_error *err) {
    shf_http_client *client;
    SHF_TRY(shf_http_client_get(&client, io->context, err));
    pthread_mutex_lock(&client->lock);
    const setting *found = *find(client, kind, name);
    shf_status status = found ? copy_values(out, &found->values, err) : SHF_OK;
    pthread_mutex_unlock(&client->lock);
    return status;
}

shf_status shf_setting_store(shf_io *io, const char *kind, const char *name,
                             const shf_strings *values, shf_error *err) {
    shf_http_client *client;
    SHF_AUTO_STRINGS copy = {0};
    SHF_TRY(shf_http_client_get(&client, io->context, err));
    SHF_TRY(copy_values(&copy, values, err));
    pthread_mutex_lock(&client->lock);
    setting **link = find(client, kind, name);
    if (!*link && (*link = calloc(1, sizeof **link + strlen(name) + 1))) {
        (*link)->kind = kind;
        memcpy((*link)->name, name, strlen(name));
    }
    setting *stored = *link;
    if (stored) {
        shf_strings replaced = stored->values;
        stored->values = copy;
        copy = replaced;
    }
    pthread_mutex_unlock(&client->lock);
    return stored ? SHF_OK : shf_error_nomem(err);
}

shf_status shf_setting_load_text(shf_buf *out, shf_io *io, const char *kind, const char *name,
                                 shf_error *err) {
    SHF_AUTO_STRINGS values = {0};
    SHF_TRY(shf_setting_load(&values, io, kind, name, err));
    if (values.count)
        shf_buf_set(out, values.items[0]);
    return shf_buf_check(out, err);
}

shf_status shf_setting_store_text(shf_io *io, const char *kind, const char *name, const char *text,
                                  shf_error *err) {
    SHF_AUTO_STRINGS values = {0};
    SHF_TRY(shf_strings_add(&values, text, strlen(text), err));
    return shf_setting_store(io, kind, name, &values, err);
}

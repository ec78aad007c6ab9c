/* Sets up libcurl, and caches credentials and connections for a context. */
#include "io/http/http_client.h"
#include "util/error.h"
#include "util/util.h"

#include <stdlib.h>

/* When many requests are refused together, one renewal serves them all. */
#define RENEWAL_GAP (50 * SHF_MILLISECOND)

typedef struct shf_cached_credentials {
    struct shf_cached_credentials *next;
    shf_credentials value;
    uint64_t fetched_at; /* 0 until it has a value */
    char key[];
} cache_entry;

void shf_credentials_free(shf_credentials *credentials) {
    shf_buf_free(&credentials->id);
    shf_buf_free(&credentials->secret);
    shf_buf_free(&credentials->token);
    credentials->stale_at = credentials->expires_at = 0;
}

shf_status shf_credentials_copy(shf_credentials *out, const shf_credentials *from, shf_error *err) {
    out->stale_at = from->stale_at;
    shf_buf_set(&out->id, shf_buf_text(&from->id));
    shf_buf_set(&out->secret, shf_buf_text(&from->secret));
    shf_buf_set(&out->token, shf_buf_text(&from->token));
    return out->id.failed || out->secret.failed || out->token.failed ? shf_error_nomem(err)
                                                                     : SHF_OK;
}

static void free_http_client(void *attachment) {
    shf_http_client *client = attachment;
    sigset_t before;
    shf_downloader_free(client->downloader);
    shf_block_sigpipe(&before);
    while (client->idle_count)
        curl_multi_cleanup(client->idle_multis[--client->idle_count]);
    shf_restore_sigpipe(&before);
    shf_settings_free(client->settings);
    shf_hosts_destroy(&client->hosts);
    while (client->credentials) {
        cache_entry *next = client->credentials->next;
        shf_credentials_free(&client->credentials->value);
        free(client->credentials);
        client->credentials = next;
    }
    pthread_mutex_destroy(&client->credentials_lock);
    pthread_mutex_destroy(&client->lock);
    free(client);
}

static CURLcode curl_started;

static void start_curl(void) {
    curl_started = curl_global_init(CURL_GLOBAL_DEFAULT);
}

shf_status shf_http_client_get(shf_http_client **out, shf_context *context, shf_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    if (curl_started)
        return shf_fail(err, SHF_ERR_IO, "cannot start libcurl: %s",
                        curl_easy_strerror(curl_started));
    shf_thread_pool_lock(&context->thread_pool);
    if (!context->http_client && (context->http_client = calloc(1, sizeof(shf_http_client)))) {
        shf_http_client *client = context->http_client;
        pthread_mutex_init(&client->credentials_lock, NULL);
        pthread_mutex_init(&client->lock, NULL);
        shf_hosts_init(&client->hosts);
        context->free_http_client = free_http_client;
    }
    *out = context->http_client;
    shf_thread_pool_unlock(&context->thread_pool);
    return *out ? SHF_OK : shf_error_nomem(err);
}

/* Finds or adds an entry, or returns NULL when out of memory. Needs `credentials_lock`. */
static cache_entry *find_entry(shf_http_client *client, const char *key) {
    cache_entry **link = &client->credentials;
    while (*link && strcmp((*link)->key, key) != 0)
        link = &(*link)->next;
    if (!*link && (*link = calloc(1, sizeof **link + strlen(key) + 1)))
        memcpy((*link)->key, key, strlen(key));
    return *link;
}

/* Fetches keys if they are due. If an early renewal fails, the keys that still work are kept, and
 * it is tried again later. */
static shf_status refresh(cache_entry *entry, shf_io *io, shf_fetch_fn fetch, bool refused,
                          shf_error *err) {
    uint64_t now = shf_now(), stale_at = entry->value.stale_at;
    bool due = !entry->fetched_at || (stale_at && now >= stale_at) ||
               (refused && now - entry->fetched_at > RENEWAL_GAP);
    if (!due)
        return SHF_OK;
    shf_credentials fresh = {0};
    shf_status status = fetch(&fresh, io, entry->key, err);
    now = shf_now();
    uint64_t expires_at = entry->value.expires_at;
    shf_credentials_free(status ? &fresh : &entry->value);
    if (!status) {
        entry->value = fresh;
        entry->fetched_at = now;
    } else if (!refused && status != SHF_ERR_CANCELLED && now < expires_at) {
        entry->value.stale_at = now + shf_max((expires_at - now) / 4, SHF_SECOND);
        status = SHF_OK;
    }
    return status;
}

shf_status shf_credentials_cached(shf_credentials *out, shf_io *io, const char *key,
                                  shf_fetch_fn fetch, bool renew, shf_error *err) {
    shf_http_client *client;
    SHF_TRY(shf_http_client_get(&client, io->context, err));
    pthread_mutex_lock(&client->credentials_lock);
    cache_entry *entry = find_entry(client, key);
    shf_status status = entry ? refresh(entry, io, fetch, renew, err) : shf_error_nomem(err);
    if (!status)
        status = shf_credentials_copy(out, &entry->value, err);
    pthread_mutex_unlock(&client->credentials_lock);
    return status;
}

CURLM *shf_http_client_lend_multi(shf_http_client *client) {
    pthread_mutex_lock(&client->lock);
    CURLM *multi = client->idle_count ? client->idle_multis[--client->idle_count] : NULL;
    pthread_mutex_unlock(&client->lock);
    return multi ? multi : curl_multi_init();
}

void shf_http_client_return_multi(shf_http_client *client, CURLM *multi) {
    pthread_mutex_lock(&client->lock);
    bool keeps = client->idle_count < SHF_IDLE_MULTIS;
    if (keeps)
        client->idle_multis[client->idle_count++] = multi;
    pthread_mutex_unlock(&client->lock);
    if (!keeps)
        curl_multi_cleanup(multi);
}

static sigset_t only_sigpipe(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    return set;
}

void shf_block_sigpipe(sigset_t *before) {
    sigset_t set = only_sigpipe();
    pthread_sigmask(SIG_BLOCK, &set, before);
}

void shf_restore_sigpipe(const sigset_t *before) {
    sigset_t set = only_sigpipe();
    if (!sigismember(before, SIGPIPE))
        sigtimedwait(&set, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, before, NULL);
}

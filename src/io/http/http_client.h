/* The state that a context's requests share: credentials, settings, hosts and connections. */
#pragma once

#include "io/http/host.h"
#include "io/stream.h"

#include <shardfeed/credentials.h>

#include <curl/curl.h>
#include <signal.h>

/* Keys or a token, and when to renew them. They must never appear in a message. */
struct shf_credentials {
    shf_buf id, secret, token;
    uint64_t stale_at, expires_at; /* by shf_now(); 0 for never */
};

void shf_credentials_free(shf_credentials *credentials);
shf_status shf_credentials_copy(shf_credentials *out, const shf_credentials *from, shf_error *err);

enum { SHF_IDLE_MULTIS = 8 };

typedef struct shf_http_client {
    atomic_bool reached;         /* some server has answered */
    atomic_bool needs_ca_folder; /* a certificate's authority was not in the CA file */
    atomic_bool warned_of_header;
    shf_hosts hosts;

    /* It stays locked while credentials are fetched, so only one thread fetches. */
    pthread_mutex_t credentials_lock;
    struct shf_cached_credentials *credentials;

    /* Guards the rest, and is held only briefly. */
    pthread_mutex_t lock;
    struct shf_setting *settings;
    struct shf_downloader *downloader;
    CURLM *idle_multis[SHF_IDLE_MULTIS]; /* each keeps its connections and its parsed CA file */
    size_t idle_count;
} shf_http_client;

/* Returns the context's client, borrowed. Creates it on first use. */
shf_status shf_http_client_get(shf_http_client **out, shf_context *context, shf_error *err);

/* Lends a handle for requests that are awaited, or returns NULL when out of memory. The second
 * takes it back, and needs SIGPIPE blocked. */
CURLM *shf_http_client_lend_multi(shf_http_client *client);
void shf_http_client_return_multi(shf_http_client *client, CURLM *multi);

/* TLS libraries write to sockets, when closing them too, in a way that can raise SIGPIPE. */
void shf_block_sigpipe(sigset_t *before);
void shf_restore_sigpipe(const sigset_t *before);

typedef shf_status (*shf_fetch_fn)(shf_credentials *out, shf_io *io, const char *key,
                                   shf_error *err);

/* Copies the credentials cached under `key`. Calls `fetch` first if they are missing or stale, or
 * if `renew` is set. */
shf_status shf_credentials_cached(shf_credentials *out, shf_io *io, const char *key,
                                  shf_fetch_fn fetch, bool renew, shf_error *err);

/* Settings are lists of texts that a context has read from a file or learnt from a server, each
 * kept under a kind and a name. Loading one that was never stored leaves `*out` empty. */
shf_status shf_setting_load(shf_strings *out, shf_io *io, const char *kind, const char *name,
                            shf_error *err);
shf_status shf_setting_store(shf_io *io, const char *kind, const char *name,
                             const shf_strings *values, shf_error *err);

/* The same for a single text. */
shf_status shf_setting_load_text(shf_buf *out, shf_io *io, const char *kind, const char *name,
                                 shf_error *err);
shf_status shf_setting_store_text(shf_io *io, const char *kind, const char *name, const char *text,
                                  shf_error *err);
void shf_settings_free(struct shf_setting *first);

void shf_downloader_free(struct shf_downloader *downloader);

/* Finds credentials once a store has refused a request without any: from the program's callback,
 * or else from the store's own command. A public bucket never causes a search, which can take
 * seconds. */
#include "io/cloud/cloud.h"
#include "util/error.h"
#include "util/util.h"

#include <stdio.h>

#define RENEW_BEFORE (300 * SHF_SECOND)

/* Tools renew a token only in its last few minutes, and until then give the same one. */
#define MIN_RENEWAL_GAP (SHF_SECOND / 2)

/* A public bucket refuses every request for a missing object, and each must not cost a search. */
#define SEARCH_AGAIN_AFTER (60 * SHF_SECOND)

typedef struct provider {
    shf_credentials_fn callback;
    void *user;
} provider;

static pthread_mutex_t provider_lock = PTHREAD_MUTEX_INITIALIZER;
static provider registered;

static void lock_provider(void) {
    pthread_mutex_lock(&provider_lock);
}

static void unlock_provider(void) {
    pthread_mutex_unlock(&provider_lock);
}

static void guard_forks(void) {
    pthread_atfork(lock_provider, unlock_provider, unlock_provider);
}

static provider exchange_provider(const provider *replacement) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    lock_provider();
    provider current = registered;
    if (replacement)
        registered = *replacement;
    unlock_provider();
    return current;
}

void shf_credentials_on_request(shf_credentials_fn callback, void *user) {
    exchange_provider(&(provider){callback, user});
}

/* Renewal comes five minutes before the time, or halfway there if that is later. */
void shf_credentials_set_expiry(shf_credentials *credentials, int64_t expires) {
    int64_t now = time(NULL);
    uint64_t life = expires > now ? shf_min((uint64_t)(expires - now), INT32_MAX) * SHF_SECOND : 0;
    credentials->expires_at = shf_now() + life;
    credentials->stale_at =
        shf_now() + shf_max(life - shf_min(life / 2, RENEW_BEFORE), MIN_RENEWAL_GAP);
}

static shf_status set_all(shf_credentials *credentials, const char *id, const char *secret,
                          const char *token, int64_t expires, shf_error *err) {
    shf_buf_set(&credentials->id, id);
    shf_buf_set(&credentials->secret, secret);
    shf_buf_set(&credentials->token, token);
    if (expires)
        shf_credentials_set_expiry(credentials, expires);
    if (credentials->id.failed || credentials->secret.failed || credentials->token.failed)
        return shf_error_nomem(err);
    return SHF_OK;
}

shf_status shf_credentials_set_keys(shf_credentials *credentials, const char *id,
                                    const char *secret, const char *session_token, int64_t expires,
                                    shf_error *err) {
    if (!id || !*id || !secret || !*secret)
        return shf_fail(err, SHF_ERR_USAGE, "keys need both an id and a secret");
    return set_all(credentials, id, secret, session_token ? session_token : "", expires, err);
}

shf_status shf_credentials_set_token(shf_credentials *credentials, const char *token,
                                     int64_t expires, shf_error *err) {
    if (!token || !*token)
        return shf_fail(err, SHF_ERR_USAGE, "the token is empty");
    return set_all(credentials, "", "", token, expires, err);
}

static shf_status ask_callback(shf_credentials *out, const char *service, const char *profile,
                               shf_error *err) {
    provider current = exchange_provider(NULL);
    if (!current.callback)
        return SHF_SKIP;
    shf_error_before_callback(err);
    shf_status status = current.callback(out, service, profile, current.user, err);
    if (status == SHF_SKIP)
        return status;
    if (status) {
        shf_error_after_callback(err, status, "the credentials callback");
        return err->status;
    }
    bool needs_keys = strcmp(service, "s3") == 0;
    if (needs_keys ? !out->id.size : out->id.size || !out->token.size)
        return shf_fail(err, SHF_ERR_CALLBACK, "the credentials callback must call %s for %s",
                        needs_keys ? "shf_credentials_set_keys()" : "shf_credentials_set_token()",
                        service);
    return SHF_OK;
}

static bool is_empty(const shf_credentials *credentials) {
    return !credentials->id.size && !credentials->token.size;
}

/* `key` is "SERVICE PROFILE". A search that finds nothing is cached too, with the reason as its
 * `secret`. Once one has succeeded, a failure is an error, so that unexpired keys are kept. */
static shf_status search(shf_credentials *out, shf_io *io, const char *key, shf_error *err) {
    char service[8];
    const char *profile = strchr(key, ' ') + 1;
    SHF_AUTO_BUF state = {0};
    snprintf(service, sizeof service, "%.*s", (int)strcspn(key, " "), key);
    shf_status status = ask_callback(out, service, profile, err);
    if (status == SHF_SKIP) {
        shf_credentials_free(out);
        status = shf_ask_service_command(out, io, service, profile, err);
    }
    if (!status)
        return shf_setting_store_text(io, "search", key, "found", err);
    if (status == SHF_ERR_CANCELLED || status == SHF_ERR_NOMEM)
        return status;
    shf_error reason = *err;
    SHF_TRY(shf_setting_load_text(&state, io, "search", key, err));
    if (strcmp(shf_buf_text(&state), "found") == 0)
        return shf_fail(err, SHF_ERR_IO, "the credentials could not be renewed: %s",
                        reason.message);
    shf_credentials_free(out);
    shf_buf_set(&out->secret, reason.message);
    out->stale_at = shf_now() + SEARCH_AGAIN_AFTER;
    SHF_TRY(shf_buf_check(&out->secret, err));
    return shf_setting_store_text(io, "search", key, "failed", err);
}

shf_status shf_find_credentials(shf_request *request, shf_io *io, const char *service,
                                const char *profile, const shf_reply *denial, shf_error *err) {
    SHF_AUTO_BUF key = {0}, state = {0};
    shf_credentials *found = &request->credentials;
    bool is_refused = shf_reply_is_refusal(denial);
    if (!io->config->find_credentials)
        return SHF_OK;
    shf_buf_printf(&key, "%s %s", service, profile);
    SHF_TRY(shf_buf_check(&key, err));
    SHF_TRY(shf_setting_load_text(&state, io, "search", key.data, err));
    bool has_found = strcmp(shf_buf_text(&state), "found") == 0;
    if (!has_found && !is_refused)
        return SHF_OK;
    SHF_TRY(shf_credentials_cached(found, io, key.data, search, has_found && is_refused, err));
    if (is_empty(found)) {
        shf_buf_set(&request->search_failure, shf_buf_text(&found->secret));
        shf_credentials_free(found);
    }
    return shf_buf_check(&request->search_failure, err);
}

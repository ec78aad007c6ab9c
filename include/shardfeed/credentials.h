/* Lets a program supply the credentials of object stores. docs/storage.md gives the whole order in
 * which credentials are looked for. */
#ifndef SHARDFEED_CREDENTIALS_H
#define SHARDFEED_CREDENTIALS_H

#include <shardfeed/error.h>

/* Receives a callback's answer. It is borrowed for that call. */
typedef struct shf_credentials shf_credentials;

/* Both copy their text. `expires` is in seconds since 1970, or 0 if unknown. The first is for S3,
 * and its `session_token` may be NULL; the second is for the other services. */
SHF_API shf_status shf_credentials_set_keys(shf_credentials *credentials, const char *id,
                                            const char *secret, const char *session_token,
                                            int64_t expires, shf_error *err);
SHF_API shf_status shf_credentials_set_token(shf_credentials *credentials, const char *token,
                                             int64_t expires, shf_error *err);

/* Called when a store has refused a request that had no credentials; and after that, shortly before
 * the answer expires, or if it is refused. Each context keeps its own answers.
 *
 * `service` is "s3", "gs", "az" or "hf". `profile` is the AWS profile that an msc configuration
 * names, or "". Returns SHF_OK with `out` set; SHF_SKIP to have the service's command asked
 * instead; or an error, whose message joins the store's refusal and must contain no secret.
 *
 * It runs on any thread, and must not use the context that is waiting for it. */
typedef shf_status (*shf_credentials_fn)(shf_credentials *out, const char *service,
                                         const char *profile, void *user, shf_error *err);

/* Sets the callback of the whole process, or with NULL removes it. Safe from any thread. */
SHF_API void shf_credentials_on_request(shf_credentials_fn callback, void *user);

#endif

/* Statuses and errors. The library keeps no global error state, and never prints, exits or aborts.
 *
 * A function that can fail returns a status and takes, last, an error that the caller owns. The
 * error may be NULL. It is meaningful only after a status for which shf_failed() is true. */
#ifndef SHARDFEED_ERROR_H
#define SHARDFEED_ERROR_H

#include <shardfeed/common.h>

/* The numbers never change. */
typedef enum shf_status {
    SHF_OK = 0,
    SHF_END = 1,   /* an iterator has no more items */
    SHF_SKIP = 2,  /* from a map callback: leave this sample out */
    SHF_AGAIN = 3, /* used inside the library, and between it and an operation of a transform */

    SHF_ERR_USAGE = 10,       /* a bad option, pattern or call */
    SHF_ERR_NOMEM = 11,       /* out of memory */
    SHF_ERR_CANCELLED = 12,   /* shf_context_cancel() was called */
    SHF_ERR_NOT_FOUND = 13,   /* no such file, or a glob with no match */
    SHF_ERR_PERMISSION = 14,  /* access refused */
    SHF_ERR_IO = 15,          /* a read, a write or a command failed */
    SHF_ERR_FORMAT = 16,      /* damaged or malformed data */
    SHF_ERR_TRUNCATED = 17,   /* data that stops short */
    SHF_ERR_LIMIT = 18,       /* input above a stated limit */
    SHF_ERR_FIELD = 19,       /* a sample lacks a field that was asked for */
    SHF_ERR_EMPTY = 20,       /* a reader has nothing to read */
    SHF_ERR_UNSUPPORTED = 21, /* valid input that this library cannot use */
    SHF_ERR_CALLBACK = 22     /* for the caller's own callbacks and stages */
} shf_status;

/* A plain value: copy it freely, between threads too. Its strings hold no secrets and no control
 * characters, and are shortened if they do not fit. */
typedef struct shf_error {
    shf_status status;
    int os_error;       /* errno, or 0 */
    int64_t offset;     /* in the uncompressed archive, or -1 */
    int32_t line;       /* in a text file, from 1, or 0 */
    int32_t column;     /* likewise */
    char url[1024];     /* or "" */
    char member[512];   /* the tar member or the sample's key, or "" */
    char message[3072]; /* the place, the fault and the remedy; ready to show */
} shf_error;

static inline bool shf_failed(shf_status status) {
    return status >= SHF_ERR_USAGE;
}

/* A short name such as "not-found". Never NULL. */
SHF_API const char *shf_status_name(shf_status status);

/* Fills `err` and returns `status`, so that a callback can end with `return shf_error_set(...)`. */
SHF_API shf_status shf_error_set(shf_error *err, shf_status status, const char *format, ...)
    SHF_PRINTF(3, 4);

/* Receives warnings, in stream order, on the thread that called the library. The warning is lent
 * for the length of the call. */
typedef void (*shf_warning_fn)(const shf_error *warning, void *user);

/* What an error in the data costs. The numbers never change. */
typedef enum shf_loss {
    SHF_LOSS_NONE,   /* nothing: it is only a warning */
    SHF_LOSS_SAMPLE, /* one sample */
    SHF_LOSS_SHARD   /* the samples of a shard that have not been read yet */
} shf_loss;

/* Decides about one error in the data: returns true to skip what it costs and go on, or false to
 * stop with that error. It runs on the thread that called the library. Reading runs ahead of
 * decoding and of the caller, so an error may come before earlier samples have. `loss` is never
 * SHF_LOSS_NONE. The error is lent for the length of the call. */
typedef bool (*shf_error_fn)(const shf_error *error, shf_loss loss, void *user);

#endif

/* Decodes fields, and collates them into columns. */
#ifndef SHARDFEED_DECODE_H
#define SHARDFEED_DECODE_H

#include <shardfeed/iter.h>
#include <shardfeed/source.h>
#include <shardfeed/value.h>

/* Decodes samples on the context's threads, by its "decoding" options. Random crops come from the
 * seed, `epoch` and each sample's position. A loader adds this stage if shf_source_decodes(). */
SHF_API shf_status shf_iter_decode(shf_iter **iter, uint64_t epoch, shf_error *err);

/* Whether `decode`, `image`, `transform` or `masks` is set, in the options or in a spec. */
SHF_API bool shf_source_decodes(const shf_source *source);

/* Decodes one sample in the same way, on the calling thread. Threads may share a decoder. */
typedef struct shf_decoder shf_decoder;
SHF_API shf_status shf_decoder_new(shf_decoder **out, shf_context *context, shf_error *err);
SHF_API void shf_decoder_free(shf_decoder *decoder);
SHF_API shf_status shf_decoder_apply(shf_decoder *decoder, shf_sample *sample, uint64_t epoch,
                                     shf_error *err);

/* One call of a codec. The job, and all that its getters return, is borrowed for that call. */
typedef struct shf_codec_job shf_codec_job;

/* Turns a field's bytes into a value. Only `size`, `extensions` and `decode` are required. */
typedef struct shf_codec {
    size_t size; /* sizeof(shf_codec) */

    /* The codec decodes fields whose last extension is in this NULL-terminated list. Each is in
     * lower case with no dot, like "flac". */
    const char *const *extensions;

    /* Sets `*out` and returns SHF_OK; or returns SHF_SKIP to leave the field as bytes; or returns
     * an error, which follows `on-error`. The error need not name the field or the sample, and
     * `err` is never NULL. It runs on several threads at once. */
    shf_status (*decode)(shf_value **out, const shf_field *field, shf_codec_job *job,
                         shf_error *err);
    void *user;

    /* The names that this codec accepts in `codec-option`, NULL-terminated, like "flac.rate". A
     * name that no codec accepts is an error. */
    const char *const *parameters;

    /* Each decoder has `settings_size` zeroed bytes, which `configure` fills in once, from the
     * options. An error stops the loader from opening. `clear_settings` frees what the settings
     * point to when the decoder ends, even if `configure` failed. A loader makes a decoder for each
     * epoch, and for each dataset of a streamed mix. */
    size_t settings_size;
    shf_status (*configure)(void *settings, const shf_options *options, void *user, shf_error *err);
    void (*clear_settings)(void *settings);

    /* Each thread that is decoding has `state_size` bytes to itself, such as for buffers. They
     * start zeroed, and pass on to later calls on any thread, so results must not depend on them.
     * `clear_state` frees what a state points to when the decoder ends. */
    size_t state_size;
    void (*clear_state)(void *state);
} shf_codec;

/* Adds a codec for the rest of the process's life. For its extensions it replaces any other codec,
 * built in or not. The struct is copied; its lists must stay valid. Safe from any thread. */
SHF_API shf_status shf_codec_register_full(const shf_codec *codec, shf_error *err);

/* shf_codec_register_full(), for a codec that needs only a field's bytes. The extension is copied.
 */
typedef shf_status (*shf_codec_fn)(shf_value **out, const shf_field *field, void *user,
                                   shf_error *err);
SHF_API shf_status shf_codec_register(const char *extension, shf_codec_fn decode, void *user,
                                      shf_error *err);

/* Returns the VALUE of the last `codec-option` NAME=VALUE with this name, borrowed; or NULL. */
SHF_API const char *shf_codec_parameter(const shf_options *options, const char *name);

SHF_API void *shf_codec_job_user(const shf_codec_job *job);
SHF_API const void *shf_codec_job_settings(const shf_codec_job *job);
SHF_API void *shf_codec_job_state(const shf_codec_job *job);
SHF_API const shf_options *shf_codec_job_options(const shf_codec_job *job);

/* Returns 64 random bits to seed the sample's random choices. They come from the seed, the epoch
 * and the sample's position, so they are the same for all of its fields, on any number of threads
 * and after a restore. */
SHF_API uint64_t shf_codec_job_seed(const shf_codec_job *job);

enum {
    /* The tensor is an image in the layout of `image-layout`: it is never padded, and previews
     * show it. */
    SHF_TENSOR_IMAGE = 1
};

/* Makes a value with a dense tensor, for the codec to fill in at `(*out)->tensor->data`. Where it
 * can, the tensor lies in the sample's row of the batch, so that collation copies nothing. If a
 * field has several tensors, make them in the same order for every sample. */
SHF_API shf_status shf_codec_job_new_tensor(shf_value **out, shf_codec_job *job, shf_dtype dtype,
                                            size_t ndim, const int64_t *shape, unsigned flags,
                                            shf_error *err);

/* Makes a value of UTF-8 text, for the codec to return; the codec checks that it is UTF-8. If the
 * text is the whole of the sample's field, it is not copied. */
SHF_API shf_status shf_codec_job_new_text(shf_value **out, const shf_codec_job *job,
                                          const char *text, size_t size, shf_error *err);

/* Decodes a field that was inside this one, as "txt" is inside "txt.gz". A zero byte must follow
 * its data. Returns SHF_SKIP if it stays bytes. Fields may nest four deep. */
SHF_API shf_status shf_codec_job_decode(shf_value **out, shf_codec_job *job, const shf_field *inner,
                                        shf_error *err);

/* Gives the sample another field, as shf_sample_set_value() does, and takes over `value` even on
 * failure. A name that starts with a dot is appended to the field's: ".crop" gives "jpg.crop". */
SHF_API shf_status shf_codec_job_add_field(shf_codec_job *job, const char *name, shf_value *value,
                                           shf_error *err);

/* An image that the built-in formats do not read. Only the library makes these. */
typedef struct shf_image_request {
    const void *data;
    size_t size;
    uint64_t max_pixels; /* shf_image_request_pixels() refuses more */
    bool as_stored;      /* keep the image's own channels and depth, instead of 8-bit RGB */
    bool exif;           /* the orientation will be used */
    bool keeps_damaged;  /* `image-damaged` is `keep` */
} shf_image_request;

typedef struct shf_image_header {
    uint32_t width, height;
    unsigned channels;    /* 3; or if `as_stored`, from 1 to 4 */
    unsigned depth;       /* the bytes of a channel: 1; or if `as_stored`, 1 or 2 */
    unsigned orientation; /* as in EXIF, from 1 to 8; or 0 if there is none */
} shf_image_header;

/* Decodes further image formats. The library crops and resizes their pixels like any others. */
typedef struct shf_image_reader {
    size_t size; /* sizeof(shf_image_reader) */

    /* Calls shf_image_request_pixels(), fills them in and returns SHF_OK; or returns SHF_SKIP if it
     * does not know the format; or returns an error, which follows `on-error`. If `keeps_damaged`,
     * SHF_ERR_FORMAT and SHF_ERR_TRUNCATED keep any pixels that it asked for, which start as zeros.
     * It runs on several threads at once. */
    shf_status (*read)(shf_image_request *request, void *user, shf_error *err);

    /* Whether an extension, such as "avif", is that of one of its formats. May be NULL. */
    bool (*has_extension)(const char *extension, void *user);
    void *user;
} shf_image_reader;

/* Sets the process's one reader; NULL removes it. The struct is borrowed, and must stay valid while
 * any decoder may be using it. Safe from any thread. */
SHF_API shf_status shf_image_reader_set(const shf_image_reader *reader, shf_error *err);

/* Returns borrowed memory for the image: rows from the top with no gaps, and channels last. */
SHF_API shf_status shf_image_request_pixels(void **out, shf_image_request *request,
                                            const shf_image_header *header, shf_error *err);

/* One field of all a batch's samples. Only the library makes these. */
typedef struct shf_column {
    /* The kind of the samples' values; SHF_VALUE_BYTES for a field that was not decoded. */
    shf_value_kind kind;

    /* Numbers and tensors: stacked along a new first axis. Text and bytes: end to end, as uint8. */
    const shf_tensor *values;

    /* Tensors may differ along one axis, and are then padded with `pad-value` to the longest. This
     * has each sample's length along that axis. It is NULL for images and scalars; and, without
     * `pad-axis`, for tensors of several axes that do not differ. */
    const shf_tensor *lengths;

    /* Text and bytes: sample i runs from offsets[i] to offsets[i + 1]. `lengths` and `offsets` are
     * int64. */
    const shf_tensor *offsets;

    /* Containers: a column for each item. */
    size_t count;
    const shf_value *const *keys;
    const struct shf_column *const *parts;

    /* Only from shf_batch_ragged_column(), for images that differ in shape or dtype: each sample's
     * image, and then NULL. `values` is NULL. */
    const shf_tensor *const *images;
} shf_column;

/* Returns a field's column, which the batch owns and collates on the first call. `name` may list
 * alternatives, as in "jpg;png". Images, and other large tensors of one shape, were decoded into
 * the batch, and are not copied. If two samples do not fit together, the error names both. */
SHF_API shf_status shf_batch_column(const shf_column **out, shf_batch *batch, const char *name,
                                    shf_error *err);

/* The same, except that images which cannot be stacked are no error: they are in `images`. */
SHF_API shf_status shf_batch_ragged_column(const shf_column **out, shf_batch *batch,
                                           const char *name, shf_error *err);

#endif

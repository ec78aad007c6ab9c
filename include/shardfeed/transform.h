/* Adds operations to the `transform` option. docs/transforms.md has the option itself.
 *
 * A transform such as `jpg | resize(256) | center_crop(224)` is a field and a chain of *calls*.
 * Each call names an *operation*, and gives it arguments. The *operand* is what passes along the
 * chain. The built-in operations use the same interface. */
#ifndef SHARDFEED_TRANSFORM_H
#define SHARDFEED_TRANSFORM_H

#include <shardfeed/value.h>

typedef struct shf_call shf_call;
typedef struct shf_operand shf_operand;

/* What an operand can be. These are bits, since an operation may take several. */
enum {
    SHF_OPERAND_IMAGE = 1, /* 8-bit RGB pixels */
    SHF_OPERAND_NORMALIZED =
        2,                   /* the same pixels, which will be normalised when they are written */
    SHF_OPERAND_WRITTEN = 4, /* an image that has been written to its tensor */
    SHF_OPERAND_JSON = 8,    /* the text of a JSON value */
    SHF_OPERAND_VALUE = 16   /* any other decoded value */
};

typedef struct shf_operation {
    size_t size; /* sizeof(shf_operation) */

    /* The name and the parameters, written as in Python: "blur(size, sigma=(0.1, 2))". A parameter
     * `*names` takes a list of all the arguments that have no keyword. Every operation also takes
     * `p`, the probability that it runs; that is 1 unless the signature has another default. */
    const char *signature;
    const char *help;

    unsigned takes; /* SHF_OPERAND_ bits */
    unsigned gives; /* one such bit; or 0, for what it was given */

    /* It may move pixels, so it runs on masks too, with the same random draws. */
    bool is_geometric;

    /* Fills in `settings_size` zeroed bytes from the call's arguments, when a loader opens. It
     * reports a mistake with shf_call_fail(). May be NULL. */
    size_t settings_size;
    void (*configure)(void *settings, shf_call *call);

    /* Changes the operand. It runs on several threads at once. It must return any status other than
     * SHF_OK that a shf_operand_ function gives it: a chain first runs without pixels, to find out
     * which part of an image to decode, and SHF_AGAIN ends that run. May be NULL. */
    shf_status (*apply)(shf_operand *operand, const void *settings, shf_error *err);
    void *user;
} shf_operation;

/* Adds an operation for the rest of the process's life, in place of any other of its name. The
 * struct is copied; its strings must stay valid. Safe from any thread. */
SHF_API shf_status shf_operation_register(const shf_operation *operation, shf_error *err);

/* Lists the operations, newest first. Returns NULL past the last. */
SHF_API const shf_operation *shf_operation_at(size_t index);

/* Reading a call's arguments, in `configure`. After a mistake these return harmless values, and the
 * loader reports the first mistake, with the column of its argument. What they return is borrowed,
 * and lives as long as the settings. */

/* `name` may be NULL, for the call as a whole. */
SHF_API void shf_call_fail(shf_call *call, const char *name, const char *format, ...)
    SHF_PRINTF(3, 4);
SHF_API void *shf_call_user(const shf_call *call);

/* Whether the chain has this argument, and does not leave it to its default. */
SHF_API bool shf_call_has(const shf_call *call, const char *name);

/* A word or a string is text, and a list or a tuple is a list. Never NULL. */
SHF_API const shf_value *shf_call_value(shf_call *call, const char *name);
SHF_API bool shf_call_flag(shf_call *call, const char *name);
SHF_API double shf_call_number(shf_call *call, const char *name, double min, double max);
SHF_API int64_t shf_call_integer(shf_call *call, const char *name, int64_t min, int64_t max);
SHF_API const char *shf_call_text(shf_call *call, const char *name);

/* Returns the index of the argument among `words`, which are written as "constant|edge". */
SHF_API size_t shf_call_choice(shf_call *call, const char *name, const char *words);

/* Reads a number, or a list of up to `most`, and returns how many there were: 0 for `none`. A lone
 * number fills all of `out`. */
SHF_API size_t shf_call_numbers(double *out, size_t most, shf_call *call, const char *name,
                                double min, double max);

/* Reads (low, high), or one number for both. */
SHF_API void shf_call_range(double out[2], shf_call *call, const char *name, double min,
                            double max);

/* Reads (R, G, B) from 0 to 255, or one number for all three. */
SHF_API void shf_call_color(uint8_t out[3], shf_call *call, const char *name);

typedef enum shf_interpolation {
    SHF_INTERPOLATION_NEAREST,
    SHF_INTERPOLATION_BILINEAR,
    SHF_INTERPOLATION_BICUBIC,
    SHF_INTERPOLATION_LANCZOS
} shf_interpolation;

/* Reads an interpolation, a list of them, or `random`, which is bilinear and bicubic. Returns a set
 * with the bit `1 << interpolation` for each, for shf_operand_interpolation(). */
SHF_API unsigned shf_call_interpolations(shf_call *call, const char *name);

/* Reads a list of calls, for shf_operand_run(), and returns their number. */
SHF_API size_t shf_call_calls(const shf_call *const **out, shf_call *call, const char *name);

/* How a chain's image is written to its tensor. */
typedef struct shf_image_format {
    shf_dtype dtype;         /* uint8, float16, bfloat16 or float32 */
    bool is_planar;          /* channels come first */
    bool is_grey;            /* only the first channel is written */
    float scale[3], bias[3]; /* a float is pixel × scale + bias */
} shf_image_format;

/* The chain's format so far, which `configure` may change unless the call is left to chance. */
SHF_API shf_image_format *shf_call_image_format(shf_call *call);

/* What the operand may be at this point of the chain, as SHF_OPERAND_ bits. */
SHF_API unsigned shf_call_operand_kinds(const shf_call *call);

/* Working on the operand, in `apply`. */

/* One SHF_OPERAND_ bit. It does not tell SHF_OPERAND_NORMALIZED from SHF_OPERAND_IMAGE. */
SHF_API unsigned shf_operand_kind(const shf_operand *operand);

/* Random draws. They come from the seed, the epoch, the sample's place, the chain's name, the call,
 * and how many the call has drawn before. */
SHF_API uint64_t shf_operand_random_bits(shf_operand *operand);
SHF_API double shf_operand_random_uniform(shf_operand *operand, double low, double high);
SHF_API uint64_t shf_operand_random_below(shf_operand *operand, uint64_t bound);

/* Draws one of a set, unless it has only one. For a mask, the result is always the nearest. */
SHF_API shf_interpolation shf_operand_interpolation(shf_operand *operand, unsigned set);

/* Runs one of the calls from shf_call_calls(). */
SHF_API shf_status shf_operand_run(shf_operand *operand, const shf_call *call, shf_error *err);

/* Gives the sample another field, and takes over `value` even on failure. A name that starts with a
 * dot is appended to the chain's. With `copies`, the field is a tuple. */
SHF_API shf_status shf_operand_add_field(shf_operand *operand, const char *name, shf_value *value,
                                         shf_error *err);

typedef struct shf_box {
    int64_t left, top, width, height;
} shf_box;

/* The image's size. `left` and `top` are 0. */
SHF_API shf_box shf_operand_size(const shf_operand *operand);

/* The box of the last crop, on the image that it was taken from; or else the whole image. */
SHF_API shf_box shf_operand_last_crop(const shf_operand *operand);

/* Whether the pixels are a mask's. They are then values to be moved, and never changed or blended.
 */
SHF_API bool shf_operand_is_mask(const shf_operand *operand);

/* These three touch no pixel. Their effects are combined, and carried out in one pass when pixels
 * are next needed. A crop that reaches outside the image pads it with black. */
SHF_API shf_status shf_operand_crop(shf_operand *operand, shf_box box, shf_error *err);
SHF_API shf_status shf_operand_resize(shf_operand *operand, int64_t width, int64_t height,
                                      shf_interpolation interpolation, shf_error *err);
SHF_API void shf_operand_flip(shf_operand *operand, bool vertically);

typedef enum shf_padding_mode {
    SHF_PADDING_CONSTANT,
    SHF_PADDING_EDGE,
    SHF_PADDING_REFLECT,
    SHF_PADDING_SYMMETRIC
} shf_padding_mode;

/* `sides` are the left, top, right and bottom borders, none of them negative. */
SHF_API shf_status shf_operand_pad(shf_operand *operand, const int64_t sides[4],
                                   shf_padding_mode mode, const uint8_t color[3], shf_error *err);

/* Rows follow each other with no gap. 64 bytes before and after them may be read, but not written.
 */
typedef struct shf_pixels {
    uint8_t *data;
    size_t width, height;
    size_t pixel_size; /* in bytes: 3, except in a mask */
} shf_pixels;

/* Lends the pixels, which may be changed in place. */
SHF_API shf_status shf_operand_pixels(shf_pixels *out, shf_operand *operand, shf_error *err);

/* Lends the pixels as `old`, and replaces them with uninitialised ones for you to fill in. */
SHF_API shf_status shf_operand_replace_pixels(shf_pixels *out, shf_pixels *old,
                                              shf_operand *operand, int64_t width, int64_t height,
                                              shf_error *err);

/* Returns the pixel to put where the image has none: `color`; or, in a mask, `mask-fill`. */
SHF_API const uint8_t *shf_operand_fill(const shf_operand *operand, const uint8_t color[3]);

/* Lends working memory, aligned to 64, until the next request for it. NULL when out of memory. */
SHF_API void *shf_operand_scratch(shf_operand *operand, size_t size);

/* Writes the image to its tensor, unless that has been done, and lends the tensor, whose data may
 * be changed. An operation that calls this gives SHF_OPERAND_WRITTEN. */
SHF_API shf_status shf_operand_write_image(const shf_tensor **out, shf_operand *operand,
                                           shf_error *err);

/* The format that the image is written in. */
SHF_API const shf_image_format *shf_operand_image_format(const shf_operand *operand);

/* Lends the text of the JSON value, which has not been checked yet. It is part of a longer text
 * that ends with a zero byte. */
SHF_API shf_status shf_operand_json(const char **text, size_t *size, shf_operand *operand,
                                    shf_error *err);

/* Makes the operand a part of that text; or another text that outlives the chain. */
SHF_API void shf_operand_set_json(shf_operand *operand, const char *text, size_t size);

/* Lends the operand as a value. That parses JSON, and writes an image to its tensor. */
SHF_API shf_status shf_operand_value(const shf_value **out, shf_operand *operand, shf_error *err);

/* Makes `value` the operand, and takes it over. */
SHF_API void shf_operand_set_value(shf_operand *operand, shf_value *value);

/* Makes a dense tensor for you to fill in and pass to shf_operand_set_value(). If this is the
 * chain's last call, it lies in the sample's row of the batch where it can. */
SHF_API shf_status shf_operand_new_tensor(shf_value **out, shf_operand *operand, shf_dtype dtype,
                                          size_t ndim, const int64_t *shape, shf_error *err);

#endif

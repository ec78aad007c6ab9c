/* The table of codecs, built in and added. */
#include "codec/codec.h"

#include <stdlib.h>

extern const shf_codec shf_gz_codec, shf_torch_codec, shf_ten_codec, shf_npz_codec, shf_npy_codec,
    shf_image_codec, shf_integer_codec, shf_text_codec;

/* Later rows are searched first, so the cheapest codecs come last. */
static shf_codec_row built_in[] = {
    {.codec = &shf_gz_codec},      {.codec = &shf_torch_codec}, {.codec = &shf_ten_codec},
    {.codec = &shf_npz_codec},     {.codec = &shf_npy_codec},   {.codec = &shf_image_codec},
    {.codec = &shf_integer_codec}, {.codec = &shf_text_codec},
};

static _Atomic(const shf_codec_row *) newest;

static void link_built_in(void) {
    for (size_t i = 1; i < SHF_COUNT_OF(built_in); i++)
        built_in[i].older = &built_in[i - 1];
    newest = &built_in[SHF_COUNT_OF(built_in) - 1];
}

const shf_codec_row *shf_codec_table(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!newest)
        pthread_once(&once, link_built_in);
    return newest;
}

shf_status shf_codec_register_full(const shf_codec *codec, shf_error *err) {
    if (codec->size < sizeof *codec)
        return shf_fail(err, SHF_ERR_USAGE, "a codec needs .size = sizeof(shf_codec)");
    bool valid = codec->decode && codec->extensions && codec->extensions[0];
    for (const char *const *each = codec->extensions; valid && *each; each++)
        valid = **each && !strpbrk(*each, ".ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if (!valid)
        return shf_fail(
            err, SHF_ERR_USAGE,
            "a codec needs a function, and an extension in lower case with no dot, like \"flac\"");
    shf_codec_row *row = malloc(sizeof *row + sizeof *codec);
    if (!row)
        return shf_error_nomem(err);
    *row = (shf_codec_row){memcpy(row + 1, codec, sizeof *codec), shf_codec_table()};
    while (!atomic_compare_exchange_weak(&newest, &row->older, row))
        continue;
    return SHF_OK;
}

/* The `user` of a codec from shf_codec_register(). */
typedef struct simple_codec {
    shf_codec_fn decode;
    void *user;
    const char *extensions[2];
    char extension[];
} simple_codec;

static shf_status decode_simple(shf_value **out, const shf_field *field, shf_codec_job *job,
                                shf_error *err) {
    const simple_codec *simple = shf_codec_job_user(job);
    return simple->decode(out, field, simple->user, err);
}

shf_status shf_codec_register(const char *extension, shf_codec_fn decode, void *user,
                              shf_error *err) {
    simple_codec *simple = malloc(sizeof *simple + strlen(extension) + 1);
    if (!simple)
        return shf_error_nomem(err);
    *simple = (simple_codec){decode, user, {simple->extension, NULL}};
    memcpy(simple->extension, extension, strlen(extension) + 1);
    shf_codec codec = {.size = sizeof codec,
                       .extensions = simple->extensions,
                       .decode = decode ? decode_simple : NULL,
                       .user = simple};
    shf_status status = shf_codec_register_full(&codec, err);
    if (status)
        free(simple);
    return status;
}

/* Returns the VALUE of `setting` if it is NAME=VALUE with this name, and else NULL. */
static const char *value_of(const char *setting, const char *name) {
    size_t length = strlen(name);
    return shf_starts_with(setting, name) && setting[length] == '=' ? setting + length + 1 : NULL;
}

const char *shf_codec_parameter(const shf_options *options, const char *name) {
    const shf_strings *settings = shf_options_config(options)->codec_option;
    const char *value = NULL;
    for (size_t i = settings->count; i && !value; i--)
        value = value_of(settings->items[i - 1], name);
    return value;
}

static bool is_accepted(const char *setting) {
    for (const shf_codec_row *row = shf_codec_table(); row; row = row->older)
        for (const char *const *name = row->codec->parameters; name && *name; name++)
            if (value_of(setting, *name))
                return true;
    return false;
}

shf_status shf_codec_check_parameters(const shf_config *config, shf_error *err) {
    shf_quote quote;
    for (size_t i = 0; i < config->codec_option->count; i++)
        if (!is_accepted(config->codec_option->items[i]))
            return shf_fail(err, SHF_ERR_USAGE,
                            "`codec-option` cannot be '%s': it takes NAME=VALUE, with a name that "
                            "a codec accepts; check the name, and add the codec first",
                            shf_quoted(&quote, config->codec_option->items[i]));
    return SHF_OK;
}

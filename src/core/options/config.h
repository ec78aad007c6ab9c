/* Options in parsed form, and the table that describes them. */
#pragma once

#include "util/buf.h"

#include <shardfeed/options.h>

/* What a numeric option's special word ("auto", "none", "endless", "random") parses to. */
#define SHF_UNSET UINT64_MAX

/* Choices, in the order in which the table lists them. */
enum { SHF_LAUNCHER_AUTO, SHF_LAUNCHER_NONE };
enum { SHF_SHUFFLE_NONE, SHF_SHUFFLE_WINDOW, SHF_SHUFFLE_GLOBAL };
enum { SHF_PLAN_AUTO, SHF_PLAN_NONE };
enum { SHF_UNEVEN_AUTO, SHF_UNEVEN_EXACT, SHF_UNEVEN_DROP, SHF_UNEVEN_PAD };
enum { SHF_PACKING_CONCAT, SHF_PACKING_BEST_FIT };
enum { SHF_TOKENS_INT64, SHF_TOKENS_INT32, SHF_TOKENS_STORED };
enum { SHF_IMAGE_UINT8, SHF_IMAGE_FLOAT32 };
enum { SHF_LAYOUT_HWC, SHF_LAYOUT_CHW };
enum { SHF_COLOR_RGB, SHF_COLOR_STORED };
enum { SHF_DAMAGED_ERROR, SHF_DAMAGED_KEEP };
enum { SHF_DECODER_AUTO, SHF_DECODER_LIBRARY };
enum { SHF_DOTS_AUTO, SHF_DOTS_FIELD, SHF_DOTS_KEY };
enum { SHF_ON_ERROR_FAIL, SHF_ON_ERROR_WARN, SHF_ON_ERROR_SKIP };
enum { SHF_MODE_NONE, SHF_MODE_UNLINK, SHF_MODE_KEEP, SHF_MODE_RESAMPLE };
enum { SHF_ADDRESSING_AUTO, SHF_ADDRESSING_PATH, SHF_ADDRESSING_VIRTUAL };
enum { SHF_JOIN_MISSING_ERROR, SHF_JOIN_MISSING_ABSENT };
enum { SHF_SELECT_RANDOM, SHF_SELECT_OLDEST };
enum { SHF_TABLES_AUTO, SHF_TABLES_ROWS, SHF_TABLES_FILES };

/* Numbers, choices and switches are all uint64_t. Times are in nanoseconds. */
typedef struct shf_config {
    uint64_t rank, world_size, worker, workers, launcher, single_node_only, empty_check;
    uint64_t threads, prefetch;
    uint64_t seed, worker_seed, epoch, shuffle, shuffle_buffer, interleave, resample, repeat;
    uint64_t max_urls, plan, lanes, order_version, dataset_moved;
    const char *offsets_dir;
    uint64_t reindex;
    const char *length, *token_field, *buckets;
    uint64_t sequence_length, packing, overlap, token_dtype, batch_budget, batch_window;
    const shf_strings *separator;
    uint64_t batch_size, epoch_size, uneven, limit;
    const char *fields;
    const char *where, *join_key;
    const shf_strings *join;
    uint64_t join_missing, weights_changed;
    const shf_strings *include, *exclude, *rename;
    const char *image, *image_scale, *image_ratio, *image_flip, *image_mean, *image_std;
    uint64_t decode, image_resize, image_dtype, image_layout, image_color, image_fast, exif,
        report_crop;
    uint64_t image_damaged, image_decoder, audio_damaged;
    uint64_t pad_axis, max_pixels, max_decoded_size;
    const shf_strings *codec_option, *transform, *pad_value;
    const char *masks, *mask_fill;
    const char *manifest, *classes, *text_field;
    uint64_t sort, report_id, class_folders, dots;
    uint64_t on_error, max_errors, allow_missing_end, retries, stall_timeout;
    const shf_strings *header, *attribute;
    const char *ca_file, *proxy, *gcs_token_command, *cache_dir;
    uint64_t connections, part_size, anonymous, instance_role, trust_remote_specs, cache_size;
    uint64_t find_credentials, s3_addressing, upload_part_size;
    const char *pattern;
    uint64_t mode, select, poll, timeout, settle;
    uint64_t wait_warning, retain, tables;
    const char *split;
    const shf_strings *array_field;
    uint64_t max_count, max_size, max_waiting, first_shard, overwrite, renumber;
    uint64_t max_name_length, max_member_size, max_sample_size, max_fields, max_brace_depth;
    uint64_t max_shards;
    shf_warning_fn on_warning;
    shf_error_fn error_callback;
    void *warning_user, *error_user;
    shf_option_filter_fn spec_filter;
    void *spec_filter_user;
} shf_config;

/* `part-size`. With `auto`, shards that are streamed in order have longer ranges than this. */
static inline uint64_t shf_part_size(const shf_config *config) {
    return config->part_size == SHF_UNSET ? 1 << 20 : config->part_size;
}

static inline bool shf_config_has_buckets(const shf_config *config) {
    return config->buckets[0] != '\0';
}

/* Whether `buckets` lists the shapes of images. */
static inline bool shf_config_has_shapes(const shf_config *config) {
    return strchr(config->buckets, 'x') != NULL;
}

/* Whether a loader yields batches, and not single samples. */
static inline bool shf_config_batches(const shf_config *config) {
    return config->batch_size || shf_config_has_buckets(config);
}

typedef enum shf_option_type {
    SHF_OPTION_COUNT,   /* k, M, G are powers of 1000 */
    SHF_OPTION_BYTES,   /* K, M, G are powers of 1024 */
    SHF_OPTION_SECONDS, /* may have a fraction */
    SHF_OPTION_CHOICE,  /* one of the words in info.value */
    SHF_OPTION_SWITCH,
    SHF_OPTION_TEXT,
    SHF_OPTION_LIST
} shf_option_type;

/* A numeric option whose info.value is like "N|auto" also accepts that word. */
typedef struct shf_option_row {
    shf_option_info info;
    shf_option_type type;
    size_t offset; /* in shf_config */
    uint64_t min, max;
} shf_option_row;

enum { SHF_MAX_LANES = 65536 };
enum { SHF_MAX_OPTIONS = 256 };
extern const shf_option_row shf_option_rows[];
extern const size_t shf_option_count;

/* Parses the value of any option that is stored as a number. */
shf_status shf_option_parse(uint64_t *out, const shf_option_row *row, const char *text,
                            shf_error *err);

/* `options` may be NULL, for the defaults. */
shf_status shf_options_copy(shf_options **out, const shf_options *options, shf_error *err);

/* Sets the storage options, and the seed, from the environment, unless they are set already. */
shf_status shf_options_apply_environment(shf_options *options, shf_error *err);

/* All the texts that were set for a row of the table, borrowed. */
const shf_strings *shf_options_texts(const shf_options *options, size_t row);

/* The result is borrowed from `options`. */
const shf_config *shf_options_config(const shf_options *options);

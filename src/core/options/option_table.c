/* The one table of options. docs/options.md is generated from it. */
#include "core/options/config.h"
#include "util/util.h"

#define ANY (SHF_UNSET - 1)
#define MANY ((uint64_t)INT32_MAX)
#define HUGE ((uint64_t)1 << 62)

#define ROW(type, field, min, max, ...)                                                            \
    { {__VA_ARGS__}, SHF_OPTION_##type, offsetof(shf_config, field), min, max }
#define PLAIN(type, field, ...) ROW(type, field, 0, 0, __VA_ARGS__)

/* Each row ends with the name, the group, the form of the value, the default and the help. */
const shf_option_row shf_option_rows[] = {
    ROW(COUNT, rank, 0, MANY, "rank", "topology", "N|auto", "auto",
        "This process's rank, from 0. With `auto` it comes from the launcher. The command reads "
        "everything unless this is given."),
    ROW(COUNT, world_size, 1, MANY, "world-size", "topology", "N|auto", "auto",
        "The number of ranks."),
    ROW(COUNT, worker, 0, MANY, "worker", "topology", "N|auto", "auto",
        "This reader's number within its rank, from 0. With `auto`, `WORKER`."),
    ROW(COUNT, workers, 1, MANY, "workers", "topology", "N|auto", "auto",
        "The number of readers in each rank. With `auto`, `NUM_WORKERS`."),
    PLAIN(CHOICE, launcher, "launcher", "topology", "auto|none", "auto",
          "With `none`, the topology never comes from environment variables."),
    PLAIN(SWITCH, single_node_only, "single-node-only", "topology", NULL, "false",
          "Fail if there are several ranks."),
    PLAIN(SWITCH, empty_check, "empty-check", "topology", NULL, "true",
          "Fail if this reader is left with no shard. When off, that is a warning."),
    ROW(COUNT, threads, 1, 1024, "threads", "topology", "N|auto", "auto",
        "Threads that read ahead. With 1, the caller's thread does all the work and none is "
        "started. With `auto`, one for each core, from 2 to 4."),
    ROW(BYTES, prefetch, 0, HUGE, "prefetch", "topology", "BYTES|auto", "auto",
        "How much the threads may read ahead. With `auto`, 32M; or when shuffling, an eighth of "
        "`shuffle-buffer`, from 4M to 32M."),

    ROW(COUNT, seed, 0, ANY, "seed", "order", "N|random", "0",
        "The seed of every order; `WDS_SEED` if not given. `random` draws one and reports it."),
    ROW(COUNT, worker_seed, 0, ANY, "worker-seed", "order", "N|auto", "auto",
        "Stands in for the rank and worker in this reader's resampling and shuffling."),
    ROW(COUNT, epoch, 0, ANY, "epoch", "order", "N", "0", "The first epoch."),
    PLAIN(
        CHOICE, shuffle, "shuffle", "order", "none|window|global", "none",
        "`window` mixes samples from many places while reading in long runs, which suits any "
        "storage. `global` permutes all the samples; it needs a manifest, and suits local disks."),
    ROW(BYTES, shuffle_buffer, 0, HUGE, "shuffle-buffer", "order", "BYTES|auto", "auto",
        "The memory for `shuffle=window`. With `auto`, 128M for each reader; or with a manifest, "
        "512M over all ranks, of which about half is in use at a time."),
    ROW(COUNT, lanes, 1, 65536, "lanes", "order", "N", "192",
        "With a manifest, how many places `shuffle=window` draws from at once. Keep it a multiple "
        "of the number of ranks."),
    ROW(COUNT, interleave, 1, 4096, "interleave", "order", "N|auto", "auto",
        "How many shards take turns to give a sample. With `auto`, 8 when shuffling, else 1."),
    ROW(COUNT, resample, 0, ANY, "resample", "order", "N|endless", "0",
        "Each reader draws this many shards with replacement, instead of taking a share. `repeat` "
        "is usually better."),
    PLAIN(SWITCH, repeat, "repeat", "order", NULL, "false",
          "Never end: read pass after pass, each later one in a new order of shards."),
    ROW(COUNT, max_urls, 1, ANY, "max-urls", "order", "N|none", "none",
        "Use only the first N shards of a list, with a warning if there are more."),
    PLAIN(CHOICE, plan, "plan", "order", "auto|none", "auto",
          "With `none`, a manifest is only a list of shards, which are streamed."),
    PLAIN(SWITCH, dataset_moved, "dataset-moved", "order", NULL, "false",
          "Restore a state although its shards are now in another folder or on another host."),

    ROW(COUNT, batch_size, 0, MANY, "batch-size", "length", "N", "0",
        "Samples in each of a rank's batches. 0 gives single samples."),
    ROW(COUNT, epoch_size, 1, HUGE, "epoch-size", "length", "N|none", "none",
        "Samples in an epoch, over all ranks and workers. Every rank then gets the same number of "
        "batches."),
    PLAIN(CHOICE, uneven, "uneven", "length", "auto|exact|drop|pad", "auto",
          "What to do when the samples do not divide evenly. `auto` is `pad` for several ranks "
          "with `epoch-size`, or with a manifest and `batch-size`; else `exact`."),
    ROW(COUNT, limit, 0, ANY, "limit", "length", "N|none", "none",
        "End each epoch after this many samples from this reader."),

    PLAIN(TEXT, fields, "fields", "fields", "LIST", "",
          "Keep only these fields, in this order, as in `jpg;png,cls`: commas separate fields and "
          "semicolons alternatives. An absent one is an error."),
    PLAIN(LIST, include, "include", "fields", "REGEX", "",
          "Keep only members whose path matches (PCRE2). May be given several times."),
    PLAIN(LIST, exclude, "exclude", "fields", "REGEX", "",
          "Pass over members whose path matches. May be given several times."),
    PLAIN(LIST, rename, "rename", "fields", "REGEX=TEXT", "",
          "Rewrite members' paths first, as in `\\.jpeg$=.jpg`; `$1` is a group. May be given "
          "several times."),

    PLAIN(SWITCH, sort, "sort", "fields", NULL, "false",
          "Sort each shard's members by key first, so that a sample's need not be neighbours. The "
          "shard goes through a temporary file, and no state can be saved."),

    PLAIN(SWITCH, decode, "decode", "decoding", NULL, "false",
          "Decode fields by their extension: integers, text, arrays, tensors and images."),
    PLAIN(TEXT, image, "image", "decoding", "train:N|eval:N", "",
          "Decode, and make every image N by N: a random resized crop and a flip, or a resize and "
          "a crop of the centre."),
    PLAIN(TEXT, image_scale, "image-scale", "decoding", "LOW,HIGH", "0.08,1",
          "The share of an image's area that a random crop takes."),
    PLAIN(TEXT, image_ratio, "image-ratio", "decoding", "LOW,HIGH", "3/4,4/3",
          "A random crop's width over its height."),
    PLAIN(TEXT, image_flip, "image-flip", "decoding", "CHANCE", "0.5",
          "How often a random crop is mirrored."),
    ROW(COUNT, image_resize, 1, 65535, "image-resize", "decoding", "N|auto", "auto",
        "What `eval:N` resizes the shorter side to. With `auto`, N; ImageNet's usual is 256 for "
        "224."),
    PLAIN(CHOICE, image_dtype, "image-dtype", "decoding", "uint8|float32", "uint8",
          "With `float32`, a pixel is (value / 255 - mean) / std."),
    PLAIN(TEXT, image_mean, "image-mean", "decoding", "R,G,B", "0.485,0.456,0.406", "That mean."),
    PLAIN(TEXT, image_std, "image-std", "decoding", "R,G,B", "0.229,0.224,0.225",
          "That standard deviation."),
    PLAIN(CHOICE, image_layout, "image-layout", "decoding", "hwc|chw", "hwc",
          "Channels last, or first as PyTorch wants them."),
    PLAIN(CHOICE, image_color, "image-color", "decoding", "rgb|stored", "rgb",
          "With `stored`, keep grey, alpha, a palette's indexes and 16 bits. Not with `image` or "
          "`float32`."),
    PLAIN(SWITCH, image_fast, "image-fast", "decoding", NULL, "false",
          "Decode JPEGs more coarsely for `image`. Pixels then stray further from Pillow's."),
    PLAIN(SWITCH, exif, "exif", "decoding", NULL, "false",
          "Turn images upright by their EXIF orientation."),
    PLAIN(SWITCH, report_crop, "report-crop", "decoding", NULL, "false",
          "Add a field NAME.crop for each image: the left, top, width and height that `image` "
          "took, and 1 if it mirrored them."),
    ROW(COUNT, pad_axis, 0, 31, "pad-axis", "decoding", "N|auto", "auto",
        "The axis along which tensors may differ, or their last if they have fewer. With `auto`, "
        "any one."),
    PLAIN(TEXT, pad_value, "pad-value", "decoding", "INTEGER", "0",
          "What fills out the shorter tensors of a batch."),

    PLAIN(CHOICE, on_error, "on-error", "faults", "fail|warn|skip", "fail",
          "After a bad sample or shard: stop; warn and go on; or go on, with one summary."),
    ROW(COUNT, max_errors, 0, ANY, "max-errors", "faults", "N|none", "none",
        "Stop anyway after more than this many errors."),
    PLAIN(SWITCH, allow_missing_end, "allow-missing-end", "faults", NULL, "false",
          "Accept a tar that stops between two members with no end marker."),

    ROW(COUNT, retries, 0, MANY, "retries", "faults", "N", "10",
        "How often in a row a request may fail without bringing a byte, and be tried again."),
    ROW(SECONDS, stall_timeout, SHF_MILLISECOND, HUGE, "stall-timeout", "faults", "SECONDS|none",
        "30", "A connection that is silent for this long has failed."),

    ROW(COUNT, connections, 1, 1024, "connections", "remote", "N", "48",
        "The most parts of shards that are fetched ahead, each on its own connection."),
    ROW(BYTES, part_size, 4 * SHF_KIB, 1024 * SHF_MIB, "part-size", "remote", "BYTES", "1M",
        "How much one request asks for."),
    PLAIN(LIST, header, "header", "remote", "'NAME: VALUE'", "",
          "Send this with http and https URLs, but not after a redirect to another host. May be "
          "given several times."),
    PLAIN(TEXT, ca_file, "ca-file", "remote", "PATH", "",
          "Trust these certificates; else `CURL_CA_BUNDLE`, `SSL_CERT_FILE`, `AWS_CA_BUNDLE` or "
          "the system's."),
    PLAIN(TEXT, proxy, "proxy", "remote", "URL", "",
          "Use this proxy; else `https_proxy` and its like."),
    PLAIN(SWITCH, anonymous, "anonymous", "remote", NULL, "false",
          "Send no credentials to S3, GCS or Hugging Face."),
    PLAIN(SWITCH, instance_role, "instance-role", "remote", NULL, "false",
          "If there are no other AWS credentials, ask for the container's or the instance's."),
    PLAIN(TEXT, gcs_token_command, "gcs-token-command", "remote", "COMMAND", "",
          "Prints a token for GCS, as `gcloud auth print-access-token` does."),
    PLAIN(SWITCH, trust_remote_specs, "trust-remote-specs", "remote", NULL, "false",
          "Let a spec that is not a local file name `pipe:` commands."),

    PLAIN(TEXT, cache_dir, "cache-dir", "cache", "PATH", "",
          "Keep shards that are not local files here; `WDS_CACHE` if not given."),
    ROW(BYTES, cache_size, 0, HUGE, "cache-size", "cache", "BYTES|none", "none",
        "The most that the cache holds, over all processes; `WDS_CACHE_SIZE` if not given."),

    PLAIN(TEXT, pattern, "pattern", "directory", "GLOB", "*.{tar,tgz,tar.tgz}",
          "Which of a directory's files are shards."),
    PLAIN(CHOICE, mode, "mode", "directory", "none|unlink|keep|resample", "none",
          "Watch the directory and claim its shards. A finished one is deleted, marked done, or "
          "put back."),
    PLAIN(CHOICE, select, "select", "directory", "random|oldest", "random",
          "Which waiting shard to claim."),
    ROW(SECONDS, poll, SHF_MILLISECOND, HUGE, "poll", "directory", "SECONDS|none", "1",
        "How often to look for new shards. With `none`, an empty directory ends the stream."),
    ROW(SECONDS, timeout, 0, HUGE, "timeout", "directory", "SECONDS|none", "none",
        "End the stream after waiting this long for the next shard."),
    ROW(SECONDS, settle, 0, HUGE, "settle", "directory", "SECONDS", "5",
        "How long an incomplete file must stay unchanged to count as damaged, not unfinished."),

    PLAIN(TEXT, offsets_dir, "offsets-dir", "indexing", "FOLDER", "",
          "Write the offsets into this folder, not beside the shards."),
    PLAIN(SWITCH, reindex, "reindex", "indexing", NULL, "false",
          "Index even the shards that are up to date."),

    ROW(COUNT, max_count, 1, ANY, "max-count", "writing", "N|none", "100000",
        "The most samples in a shard."),
    ROW(BYTES, max_size, 1, HUGE, "max-size", "writing", "BYTES|none", "1G",
        "The largest shard, before compression. A larger sample gets a shard to itself."),
    ROW(COUNT, max_waiting, 1, ANY, "max-waiting", "writing", "N|none", "none",
        "Wait to publish a shard while this many are unclaimed in its directory."),
    ROW(COUNT, first_shard, 0, HUGE, "first-shard", "writing", "N", "0",
        "The number of the first shard. The manifest keeps those below it."),
    PLAIN(LIST, attribute, "attribute", "writing", "NAME=VALUE", "",
          "Store this with each shard, in a file or a bucket. May be given several times."),
    PLAIN(SWITCH, overwrite, "overwrite", "writing", NULL, "false",
          "Replace a shard or an object that exists."),
    PLAIN(SWITCH, renumber, "renumber", "writing", NULL, "false",
          "Give the samples the keys 000000000, 000000001 and so on, in place of their own."),

    PLAIN(TEXT, manifest, "manifest", "writing", "URL|auto|none", "none",
          "Also write a manifest, and the shards' offsets. With `auto`, which the command takes, "
          "train-%06d.tar gets train.json."),

    PLAIN(SWITCH, class_folders, "class-folders", "packing", NULL, "false",
          "Each top folder is a class, as in ImageNet: add its number as `cls`."),
    PLAIN(TEXT, classes, "classes", "packing", "URL", "",
          "Number the classes by this list, a name a line, not in sorted order. It implies "
          "`class-folders`."),
    PLAIN(CHOICE, dots, "dots", "packing", "auto|field|key", "auto",
          "Whether a.b.jpg is the field b.jpg of the sample a, or the field jpg of a_b. `auto` is "
          "`key` for class folders; else `field`, with a warning."),
    PLAIN(TEXT, text_field, "text-field", "packing", "NAME", "text",
          "The member of a JSON line that becomes `txt`. The rest becomes `json`. If empty, no "
          "member does."),

    ROW(BYTES, max_name_length, 1, 16 * SHF_MIB, "max-name-length", "limits", "BYTES", "64K",
        "The longest path of a member."),
    ROW(BYTES, max_member_size, 0, HUGE, "max-member-size", "limits", "BYTES", "4G",
        "The largest member that is loaded."),
    ROW(BYTES, max_sample_size, 0, HUGE, "max-sample-size", "limits", "BYTES", "16G",
        "The most that one sample's fields may hold together."),
    ROW(COUNT, max_fields, 1, MANY, "max-fields", "limits", "N", "65536",
        "The most fields in a sample."),
    ROW(COUNT, max_pixels, 1, (uint64_t)1 << 32, "max-pixels", "limits", "N", "128M",
        "The most pixels that an image's header may claim."),
    ROW(BYTES, max_decoded_size, 0, HUGE, "max-decoded-size", "limits", "BYTES", "512M",
        "The most that a `gz`, `npz` or `pt` field may grow to."),
    ROW(COUNT, max_brace_depth, 1, 1000, "max-brace-depth", "limits", "N", "32",
        "The deepest nesting of braces in a pattern."),
    ROW(COUNT, max_shards, 1, HUGE, "max-shards", "limits", "N", "4e9",
        "The most shards in a source."),
};

_Static_assert(SHF_COUNT_OF(shf_option_rows) <= SHF_MAX_OPTIONS, "raise SHF_MAX_OPTIONS");
const size_t shf_option_count = SHF_COUNT_OF(shf_option_rows);

/* The one table of options. docs/options.md is generated from it. */
#include "core/options/config.h"
#include "util/util.h"

#define ANY (SHF_UNSET - 1)
#define MANY ((uint64_t)INT32_MAX)
#define HUGE ((uint64_t)1 << 62)

/* `min` and `max` bound a number. PLAIN is for the other types. */
#define ROW(type, field, min, max, ...)                                                            \
    { {__VA_ARGS__}, SHF_OPTION_##type, offsetof(shf_config, field), min, max }
#define PLAIN(type, field, ...) ROW(type, field, 0, 0, __VA_ARGS__)

/* Each row ends with the name, the group, the form of the value, the default and the help. */
const shf_option_row shf_option_rows[] = {
    ROW(COUNT, rank, 0, MANY, "rank", "topology", "N|auto", "auto",
        "This process's rank, from 0. With `auto`, the launcher's environment variables give it. "
        "The command reads the whole dataset unless this is set."),
    ROW(COUNT, world_size, 1, MANY, "world-size", "topology", "N|auto", "auto",
        "The number of ranks. With `auto`, the launcher's environment variables give it."),
    ROW(COUNT, worker, 0, MANY, "worker", "topology", "N|auto", "auto",
        "This DataLoader process's number within its rank, from 0. With `auto`, the variable "
        "`WORKER`."),
    ROW(COUNT, workers, 1, MANY, "workers", "topology", "N|auto", "auto",
        "The number of DataLoader processes in each rank. With `auto`, the variable "
        "`NUM_WORKERS`."),
    PLAIN(CHOICE, launcher, "launcher", "topology", "auto|none", "auto",
          "With `none`, ranks and workers are never read from environment variables."),
    PLAIN(SWITCH, single_node_only, "single-node-only", "topology", NULL, "false",
          "Fail if there are several ranks."),
    PLAIN(SWITCH, empty_check, "empty-check", "topology", NULL, "true",
          "Fail if this rank or worker gets no shard. When off, only warn."),
    ROW(COUNT, threads, 1, 1024, "threads", "topology", "N|auto", "auto",
        "The number of threads that read ahead and decode. With 1, the caller's thread does all "
        "the work. With `auto` and decoding or a map, this reader's share of the cores; without, "
        "one for each core up to 4; and at least 2."),
    ROW(BYTES, prefetch, 0, HUGE, "prefetch", "topology", "BYTES|auto", "auto",
        "The most data that the threads read ahead, and that they decode beyond the next two "
        "batches. With `auto`, 32M; or when shuffling, an eighth of `shuffle-buffer`, from 4M to "
        "32M. With 0, nothing is decoded ahead."),

    ROW(COUNT, seed, 0, ANY, "seed", "order", "N|random", "0",
        "The seed of every random order; the variable `WDS_SEED` if not set. `random` draws a seed "
        "and reports it."),
    ROW(COUNT, worker_seed, 0, ANY, "worker-seed", "order", "N|auto", "auto",
        "Seeds this reader's resampling and shuffling, instead of its rank and worker."),
    ROW(COUNT, epoch, 0, ANY, "epoch", "order", "N", "0", "The number of the first epoch to read."),
    PLAIN(CHOICE, shuffle, "shuffle", "order", "none|window|global", "none",
          "How to shuffle. `window` mixes samples from many shards while reading in long runs, "
          "which suits any storage. `global` permutes all the samples; it needs a manifest, and "
          "suits local disks."),
    ROW(BYTES, shuffle_buffer, 0, HUGE, "shuffle-buffer", "order", "BYTES|auto", "auto",
        "The memory for `shuffle=window`. With `auto`, 128M for each reader; or with a manifest, "
        "512M over all ranks, of which about half is in use at a time."),
    ROW(COUNT, lanes, 1, SHF_MAX_LANES, "lanes", "order", "N", "192",
        "With a manifest, how many parts of the dataset `shuffle=window` draws from at once. Keep "
        "it a multiple of the number of ranks."),
    ROW(COUNT, interleave, 1, 4096, "interleave", "order", "N|auto", "auto",
        "How many shards are streamed at once, each yielding a sample in turn. With `auto`, 8 when "
        "shuffling, else 1."),
    ROW(COUNT, resample, 0, ANY, "resample", "order", "N|endless", "0",
        "Each reader draws this many shards with replacement, instead of reading its share of "
        "them. 0 turns that off. `repeat` is usually better."),
    PLAIN(SWITCH, repeat, "repeat", "order", NULL, "false",
          "Read the dataset endlessly, with the shards in a new order on each pass."),
    ROW(COUNT, max_urls, 1, ANY, "max-urls", "order", "N|none", "none",
        "Use only the first N shards of a list, with a warning if there are more."),
    PLAIN(CHOICE, plan, "plan", "order", "auto|none", "auto",
          "With `none`, a manifest's shards are streamed, not read by offset in a planned order."),
    ROW(COUNT, order_version, 1, 2, "order-version", "order", "N|auto", "auto",
        "The algorithm that turns a seed into an order. 1 is release 0.1's; 2 keeps the shares of "
        "a weighted mix of manifests on every rank, and sizes windows by the shards' real sizes. "
        "With `auto`, that of a restored state, or else the newest."),
    PLAIN(TEXT, split, "split", "order", "NAME", "",
          "Which of a spec's `splits` to read, such as `train` or `val`."),
    PLAIN(SWITCH, dataset_moved, "dataset-moved", "order", NULL, "false",
          "Restore a state although its shards are now in another folder or on another host."),
    PLAIN(
        SWITCH, weights_changed, "weights-changed", "order", NULL, "false",
        "Restore a state although the spec now has other weights, or more or fewer datasets. Each "
        "dataset goes on from its own place."),

    ROW(COUNT, batch_size, 0, MANY, "batch-size", "length", "N", "0",
        "The number of samples in each of a rank's batches. 0 yields single samples."),
    ROW(COUNT, epoch_size, 1, HUGE, "epoch-size", "length", "N|none", "none",
        "The number of samples in an epoch, over all ranks and workers. Every rank then gets the "
        "same number of batches."),
    PLAIN(
        CHOICE, uneven, "uneven", "length", "auto|exact|drop|pad", "auto",
        "What to do when the samples do not divide evenly into ranks and batches. `auto` is `pad` "
        "for several ranks with `epoch-size`, or with a manifest and `batch-size`; else `exact`."),
    ROW(COUNT, limit, 0, ANY, "limit", "length", "N|none", "none",
        "End each epoch after this many samples from this reader."),

    PLAIN(
        TEXT, length, "length", "sequences", "EXPRESSION", "",
        "What a sample's length is, as in `len(npy)`, `seconds(flac)` or `width(jpg) / "
        "height(jpg)`. Indexing and writing record it in the manifest. A loader needs it only for "
        "shards that have none."),
    ROW(COUNT, sequence_length, 0, 1 << 30, "sequence-length", "sequences", "N", "0",
        "Pack the documents' arrays into rows of this many tokens, with `__segments__` and "
        "`__positions__`. A row then counts as a sample. 0 turns that off."),
    PLAIN(CHOICE, packing, "packing", "sequences", "concat|best-fit", "concat",
          "`concat` cuts documents wherever a row ends. `best-fit` cuts only those that are longer "
          "than a row."),
    PLAIN(LIST, separator, "separator", "sequences", "[FIELD=]INTEGER", "",
          "The token that follows each packed document. Another array has its `pad-value` there, "
          "unless it is named, as in `labels.npy=2`. May be given several times."),
    PLAIN(SWITCH, overlap, "overlap", "sequences", NULL, "false",
          "Repeat the last token before a cut at the start of the next row, so that no next-token "
          "label is lost."),
    PLAIN(
        TEXT, token_field, "token-field", "sequences", "NAME", "",
        "Which array has the tokens; by default, the one that `length` measures, or the only one."),
    PLAIN(CHOICE, token_dtype, "token-dtype", "sequences", "int64|int32|stored", "int64",
          "The type of a row's integer arrays."),
    PLAIN(TEXT, buckets, "buckets", "sequences", "N|LIST", "",
          "Make each batch of samples of similar length: from this many buckets; from those with "
          "these boundaries, as in `2,5,10`; or from those with these image shapes, as in "
          "`512x512,384x640`, height first. `epoch-size` then counts global batches."),
    ROW(COUNT, batch_budget, 1, (uint64_t)1 << 53, "batch-budget", "sequences", "N|none", "none",
        "With `buckets`, the most padded length in a global batch, over all ranks; with shapes, "
        "the "
        "most pixels. `batch-size` is then an upper limit."),
    ROW(BYTES, batch_window, 1, HUGE, "batch-window", "sequences", "BYTES", "128M",
        "Without a manifest, the most stored bytes that are sorted into buckets, or packed by "
        "`best-fit`, at a time."),

    PLAIN(TEXT, fields, "fields", "fields", "LIST", "",
          "Keep only these fields, in this order, as in `jpg;png,cls`: commas separate fields, and "
          "semicolons alternatives. A missing field is an error."),
    PLAIN(LIST, include, "include", "fields", "REGEX", "",
          "Keep only members whose path matches (PCRE2). May be given several times."),
    PLAIN(LIST, exclude, "exclude", "fields", "REGEX", "",
          "Skip members whose path matches (PCRE2). May be given several times."),
    PLAIN(LIST, rename, "rename", "fields", "REGEX=TEXT", "",
          "Rewrite members' paths before anything else, as in `\\.jpeg$=.jpg`; `$1` is a group. "
          "May be given several times."),

    PLAIN(SWITCH, sort, "sort", "fields", NULL, "false",
          "Sort each shard's members by key, for shards whose samples are not contiguous. The "
          "shard goes through a temporary file, and no state can be saved."),
    PLAIN(SWITCH, report_id, "report-id", "fields", NULL, "false",
          "Report each sample's id, a number that is the same in every epoch and on every rank: "
          "as `id` in the JSON of `ls`, and in Python as `__id__`, with its dataset's name as "
          "`__dataset__`."),

    PLAIN(TEXT, where, "where", "views", "EXPRESSION", "",
          "Keep only the samples for which this holds, as in `json.score > 0.3 and width(jpg) >= "
          "256`. It runs before decoding. With a manifest, `shardfeed select` keeps batches full."),
    PLAIN(
        LIST, join, "join", "views", "[NAME=]SOURCE", "",
        "Add the fields of these side-cars, one for each shard, by key: tars, or JSON Lines, whose "
        "line becomes `json`. With a name, the fields are NAME.json and so on. May be given "
        "several times."),
    PLAIN(CHOICE, join_missing, "join-missing", "views", "error|absent", "error",
          "With `absent`, a sample that a side-car lacks goes without that side-car's fields."),
    PLAIN(TEXT, join_key, "join-key", "views", "NAME|auto", "auto",
          "The member of a side-car's JSON line that has the key, or a file's name. With `auto`, "
          "`__key__`, `key`, `audio_filepath` or `id`."),

    PLAIN(SWITCH, decode, "decode", "decoding", NULL, "false",
          "Decode fields by their extension: integers, text, arrays, tensors and images."),
    PLAIN(LIST, transform, "transform", "decoding", "CHAIN", "",
          "Decode, and pass a field through a chain of operations, as in `jpg | resize(256) | "
          "center_crop(224)`. `NAME = CHAIN` puts the result in a new field. May be given several "
          "times."),
    PLAIN(TEXT, masks, "masks", "decoding", "LIST|none", "",
          "Fields, separated by commas, that are cropped, resized and flipped as the image is, but "
          "keep their stored values. `none` turns off the warning about a field that looks like a "
          "mask."),
    PLAIN(TEXT, mask_fill, "mask-fill", "decoding", "INTEGER", "0",
          "The value of a mask where padding or rotation leaves the image empty, such as 255 for a "
          "label to ignore."),
    PLAIN(TEXT, image, "image", "decoding", "train:N|eval:N", "",
          "Decode, and make every image N by N. `train` takes a random resized crop and may flip "
          "it; `eval` resizes, and crops the centre."),
    PLAIN(TEXT, image_scale, "image-scale", "decoding", "LOW,HIGH", "0.08,1",
          "The range of a random crop's area, as a fraction of the image's."),
    PLAIN(TEXT, image_ratio, "image-ratio", "decoding", "LOW,HIGH", "3/4,4/3",
          "The range of a random crop's width divided by its height."),
    PLAIN(TEXT, image_flip, "image-flip", "decoding", "CHANCE", "0.5",
          "The probability that a random crop is mirrored."),
    ROW(COUNT, image_resize, 1, 65535, "image-resize", "decoding", "N|auto", "auto",
        "The length to which `image=eval:N` resizes the shorter side before cropping. With `auto`, "
        "N; ImageNet's usual is 256 for 224."),
    PLAIN(CHOICE, image_dtype, "image-dtype", "decoding", "uint8|float32", "uint8",
          "The type of pixels. A `float32` pixel is (value / 255 - `image-mean`) / `image-std`."),
    PLAIN(TEXT, image_mean, "image-mean", "decoding", "R,G,B", "0.485,0.456,0.406",
          "The mean of each channel, subtracted from `float32` pixels."),
    PLAIN(TEXT, image_std, "image-std", "decoding", "R,G,B", "0.229,0.224,0.225",
          "The standard deviation of each channel, which divides `float32` pixels."),
    PLAIN(CHOICE, image_layout, "image-layout", "decoding", "hwc|chw", "hwc",
          "The order of an image's axes: channels last, or first as PyTorch expects."),
    PLAIN(CHOICE, image_color, "image-color", "decoding", "rgb|stored", "rgb",
          "`rgb` converts every image to 8-bit RGB. `stored` keeps grey, alpha, a palette's "
          "indexes and 16 bits, but not with `image` or `float32`."),
    PLAIN(SWITCH, image_fast, "image-fast", "decoding", NULL, "false",
          "With `image` or `transform`, decode JPEGs faster and more coarsely. Pixels then differ "
          "more from "
          "Pillow's."),
    PLAIN(CHOICE, image_decoder, "image-decoder", "decoding", "auto|library", "auto",
          "With `auto`, shardfeed's own faster code decodes the usual JPEGs and PNGs. `library` "
          "leaves all of them to libjpeg-turbo and libpng. The pixels are the same."),
    PLAIN(SWITCH, exif, "exif", "decoding", NULL, "false",
          "Turn images upright by the orientation in their EXIF or XMP."),
    PLAIN(CHOICE, image_damaged, "image-damaged", "decoding", "error|keep", "error",
          "`keep` gives what can be decoded of a damaged image, as Pillow does with "
          "`LOAD_TRUNCATED_IMAGES`, and counts it in `damaged_images`."),
    PLAIN(CHOICE, audio_damaged, "audio-damaged", "decoding", "error|keep", "error",
          "`keep` gives damaged audio as far as it can be decoded, and counts it in "
          "`damaged_audio`."),
    PLAIN(SWITCH, report_crop, "report-crop", "decoding", NULL, "false",
          "Add a field NAME.crop for each image: the left, top, width and height of the crop that "
          "`image` or `transform` took, and 1 if it was mirrored (plus 2 if it was turned upside "
          "down)."),
    PLAIN(LIST, codec_option, "codec-option", "decoding", "NAME=VALUE", "",
          "A parameter for a codec of your own, as in `flac.rate=16000`. May be given several "
          "times."),
    ROW(COUNT, pad_axis, 0, 31, "pad-axis", "decoding", "N|auto", "auto",
        "The axis along which a batch's tensors may differ and are padded; their last, if they "
        "have fewer. With `auto`, any one axis."),
    PLAIN(LIST, pad_value, "pad-value", "decoding", "[FIELD=]INTEGER", "0",
          "The value that pads the shorter tensors of a batch: of all fields, or of one, as in "
          "`labels=-100`. May be given several times."),

    PLAIN(CHOICE, on_error, "on-error", "faults", "fail|warn|skip", "fail",
          "What to do about a bad sample or shard: `fail` stops, `warn` skips it with a warning, "
          "and `skip` skips it with one summary."),
    ROW(COUNT, max_errors, 0, ANY, "max-errors", "faults", "N|none", "none",
        "Stop after more than this many errors, whatever `on-error` says."),
    PLAIN(SWITCH, allow_missing_end, "allow-missing-end", "faults", NULL, "false",
          "Accept a tar that stops between two members with no end marker."),

    ROW(COUNT, retries, 0, MANY, "retries", "faults", "N|auto", "auto",
        "How many times in a row to retry a request that fails without receiving a byte. With "
        "`auto`, for 10 minutes if its server has been reached before."),
    ROW(SECONDS, stall_timeout, SHF_MILLISECOND, HUGE, "stall-timeout", "faults", "SECONDS|none",
        "30", "Treat a connection as failed when it has been silent for this long."),

    ROW(COUNT, connections, 1, 1024, "connections", "remote", "N", "48",
        "The most range requests that fetch ahead at once, each on its own connection."),
    ROW(BYTES, part_size, 4 * SHF_KIB, 1024 * SHF_MIB, "part-size", "remote", "BYTES|auto", "auto",
        "The size of each range request. With `auto`, 8M when streaming in order, and else 1M."),
    ROW(BYTES, upload_part_size, 5 * SHF_MIB, 512 * SHF_MIB, "upload-part-size", "remote",
        "BYTES|auto", "auto",
        "The size of each part of an upload to a bucket. With `auto`, 8M for the first 5,000 "
        "parts, and 512M for any more."),
    PLAIN(LIST, header, "header", "remote", "'NAME: VALUE'", "",
          "Send this header with http and https URLs, but not after a redirect to another host. A "
          "bucket gets those of its own service, such as `x-amz-request-payer: requester`. May be "
          "given several times."),
    PLAIN(TEXT, ca_file, "ca-file", "remote", "PATH", "",
          "The certificates to trust; by default `CURL_CA_BUNDLE`, `SSL_CERT_FILE`, "
          "`AWS_CA_BUNDLE` or the system's."),
    PLAIN(TEXT, proxy, "proxy", "remote", "URL", "",
          "The proxy to use; by default, `https_proxy` and similar variables name it."),
    PLAIN(SWITCH, anonymous, "anonymous", "remote", NULL, "false",
          "Send no credentials to S3, GCS, Azure or Hugging Face."),
    PLAIN(SWITCH, find_credentials, "find-credentials", "remote", NULL, "true",
          "When a store refuses a request that had no credentials, get them from its own tools: "
          "their Python packages, or the commands `aws`, `gcloud` and `az`."),
    PLAIN(CHOICE, s3_addressing, "s3-addressing", "remote", "auto|path|virtual", "auto",
          "Whether an S3 bucket's name goes in the path or in the host. With `auto`, the AWS "
          "profile's `addressing_style`; or else in the host for AWS and CoreWeave."),
    PLAIN(SWITCH, instance_role, "instance-role", "remote", NULL, "false",
          "Without other AWS credentials, fetch those of the container's or instance's role."),
    PLAIN(TEXT, gcs_token_command, "gcs-token-command", "remote", "COMMAND", "",
          "A command that prints a token for GCS, such as `gcloud auth print-access-token`."),
    PLAIN(SWITCH, trust_remote_specs, "trust-remote-specs", "remote", NULL, "false",
          "Allow `pipe:` commands in a spec or manifest that is not a local file, and any "
          "`options` and `mode` in such a spec."),

    PLAIN(TEXT, cache_dir, "cache-dir", "cache", "PATH", "",
          "Cache non-local shards in this folder; the variable `WDS_CACHE` if not set."),
    ROW(BYTES, cache_size, 0, HUGE, "cache-size", "cache", "BYTES|none", "none",
        "The cache's largest size, over all processes; the variable `WDS_CACHE_SIZE` if not set."),

    PLAIN(TEXT, pattern, "pattern", "directory", "GLOB", "*.{tar,tgz,tar.tgz}",
          "Which of a directory's files are shards."),
    PLAIN(CHOICE, mode, "mode", "directory", "none|unlink|keep|resample", "none",
          "Watch the directory and claim its shards. A finished shard is deleted (`unlink`), "
          "marked as done (`keep`), or put back (`resample`)."),
    PLAIN(CHOICE, select, "select", "directory", "random|oldest", "random",
          "Which of a watched directory's waiting shards to claim next."),
    ROW(SECONDS, poll, SHF_MILLISECOND, HUGE, "poll", "directory", "SECONDS|none", "1",
        "How often to look for new shards in a watched directory. With `none`, an empty directory "
        "ends the stream."),
    ROW(SECONDS, timeout, 0, HUGE, "timeout", "directory", "SECONDS|none", "none",
        "End the stream when a watched directory has had no shard for this long."),
    ROW(SECONDS, settle, 0, HUGE, "settle", "directory", "SECONDS|auto", "5",
        "How long an incomplete file in a watched directory must stay unchanged to count as "
        "damaged, not unfinished. With `auto`, 0 where the system can tell that no process has the "
        "file open for writing, and else 5."),
    ROW(SECONDS, wait_warning, SHF_MILLISECOND, HUGE, "wait-warning", "directory", "SECONDS|none",
        "30",
        "Warn, and say who holds which shards, when a reader has waited this long for a shard, or "
        "a writer for `max-waiting`. The time doubles with each warning."),

    PLAIN(TEXT, offsets_dir, "offsets-dir", "indexing", "FOLDER", "",
          "Write the shards' offset files into this folder, not beside the shards."),
    PLAIN(SWITCH, reindex, "reindex", "indexing", NULL, "false",
          "Index every shard again, even if its offsets are up to date."),

    ROW(COUNT, max_count, 1, ANY, "max-count", "writing", "N|none", "100000",
        "The most samples in a written shard."),
    ROW(BYTES, max_size, 1, HUGE, "max-size", "writing", "BYTES|none", "1G",
        "The largest written shard, before compression. A larger sample gets its own shard."),
    ROW(COUNT, max_waiting, 1, ANY, "max-waiting", "writing", "N|none", "none",
        "Wait to publish a shard while this many are unclaimed in its directory."),
    ROW(COUNT, retain, 1, ANY, "retain", "writing", "N|all", "all",
        "Keep only the pattern's newest N shards, and delete older ones, claimed or not."),
    ROW(COUNT, first_shard, 0, HUGE, "first-shard", "writing", "N|auto", "0",
        "The number of the first shard to write. The manifest keeps the lower-numbered ones. "
        "`auto` goes on after the highest number in use, even if that shard has been consumed."),
    PLAIN(
        LIST, attribute, "attribute", "writing", "NAME=VALUE", "",
        "Store this metadata with each shard, in a file or a bucket. May be given several times."),
    PLAIN(SWITCH, overwrite, "overwrite", "writing", NULL, "false",
          "Replace a shard or another output that exists already."),
    PLAIN(SWITCH, renumber, "renumber", "writing", NULL, "false",
          "Replace the samples' keys with 000000000, 000000001 and so on."),

    PLAIN(TEXT, manifest, "manifest", "writing", "URL|auto|none", "none",
          "Also write this manifest, and the shards' offsets. With `auto`, the command's default, "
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
          "The member of a JSON line that becomes the field `txt`; the rest becomes `json`. If "
          "empty, the whole object becomes `json`. A CSV's columns count as members."),
    PLAIN(LIST, array_field, "array-field", "packing", "NAME[:DTYPE]", "",
          "A member of a JSON line whose list of numbers becomes the field `npy`, as in "
          "`tokens:uint16`. If given several times, each becomes NAME.npy."),
    PLAIN(CHOICE, tables, "tables", "packing", "auto|rows|files", "auto",
          "Whether a CSV file is a sample for each row, or one field like any other file. `auto` "
          "is `files` for class folders; else `rows`."),

    ROW(BYTES, max_name_length, 1, 16 * SHF_MIB, "max-name-length", "limits", "BYTES", "64K",
        "The longest path of a member."),
    ROW(BYTES, max_member_size, 0, HUGE, "max-member-size", "limits", "BYTES", "4G",
        "The largest member that is loaded."),
    ROW(BYTES, max_sample_size, 0, HUGE, "max-sample-size", "limits", "BYTES", "16G",
        "The largest total size of one sample's fields."),
    ROW(COUNT, max_fields, 1, MANY, "max-fields", "limits", "N", "65536",
        "The most fields in a sample."),
    ROW(COUNT, max_pixels, 1, (uint64_t)1 << 32, "max-pixels", "limits", "N", "128M",
        "The most pixels that an image's header may claim."),
    ROW(BYTES, max_decoded_size, 0, HUGE, "max-decoded-size", "limits", "BYTES", "512M",
        "The largest size of a `gz`, `npz`, `pt` or audio field once decoded."),
    ROW(COUNT, max_brace_depth, 1, 1000, "max-brace-depth", "limits", "N", "32",
        "The deepest nesting of braces in a pattern."),
    ROW(COUNT, max_shards, 1, HUGE, "max-shards", "limits", "N", "4e9",
        "The most shards in a source."),
};

_Static_assert(SHF_COUNT_OF(shf_option_rows) <= SHF_MAX_OPTIONS, "raise SHF_MAX_OPTIONS");
const size_t shf_option_count = SHF_COUNT_OF(shf_option_rows);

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
        "This process's number in a distributed job, from 0. With `auto`, the environment "
        "variables of a launcher such as torchrun give it. The command reads the whole dataset "
        "unless this is set."),
    ROW(COUNT, world_size, 1, MANY, "world-size", "topology", "N|auto", "auto",
        "The number of processes (ranks) in a distributed job. With `auto`, the environment "
        "variables of a launcher such as torchrun give it."),
    ROW(COUNT, worker, 0, MANY, "worker", "topology", "N|auto", "auto",
        "The number of this DataLoader worker process within its rank, from 0. With `auto`, the "
        "environment variable `WORKER` gives it."),
    ROW(COUNT, workers, 1, MANY, "workers", "topology", "N|auto", "auto",
        "The number of DataLoader worker processes in each rank. With `auto`, the environment "
        "variable `NUM_WORKERS` gives it."),
    PLAIN(CHOICE, launcher, "launcher", "topology", "auto|none", "auto",
          "Whether the rank, the worker and their numbers may come from environment variables, "
          "such as torchrun's `RANK` and `WORLD_SIZE`. With `none`, those variables are ignored."),
    PLAIN(SWITCH, single_node_only, "single-node-only", "topology", NULL, "false",
          "Fail if the job has more than one rank."),
    PLAIN(SWITCH, empty_check, "empty-check", "topology", NULL, "true",
          "Fail if this rank or worker gets no shard to read. When this is off, that gives only a "
          "warning."),
    ROW(COUNT, threads, 1, 1024, "threads", "topology", "N|auto", "auto",
        "The number of threads that read ahead and decode. With 1, the caller's thread does all "
        "the work. `auto` is this process's share of the cores if samples are decoded or mapped, "
        "and otherwise one thread for each core, up to 4. It is never below 2."),
    ROW(BYTES, prefetch, 0, HUGE, "prefetch", "topology", "BYTES|auto", "auto",
        "The most bytes that the loader's threads read ahead, and also the most that they decode "
        "beyond the next two batches. `auto` is 32M, or when shuffling an eighth of "
        "`shuffle-buffer`, from 4M to 32M. With 0, nothing is decoded ahead."),

    ROW(COUNT, seed, 0, ANY, "seed", "order", "N|random", "0",
        "The seed of every shuffle and random augmentation. If this is not set, the environment "
        "variable `WDS_SEED` gives it. `random` draws a seed and reports it."),
    ROW(COUNT, worker_seed, 0, ANY, "worker-seed", "order", "N|auto", "auto",
        "A number that makes this process's resampling and shuffling differ from those of other "
        "processes. With `auto`, its rank and worker number do that."),
    ROW(COUNT, epoch, 0, ANY, "epoch", "order", "N", "0", "The number of the first epoch to read."),
    PLAIN(CHOICE, shuffle, "shuffle", "order", "none|window|global", "none",
          "How to shuffle. `window` mixes samples from many shards while reading in long runs, "
          "which suits any storage. `global` permutes all the samples; it needs a manifest, and "
          "suits local disks."),
    ROW(BYTES, shuffle_buffer, 0, HUGE, "shuffle-buffer", "order", "BYTES|auto", "auto",
        "The memory in which `shuffle=window` mixes samples. `auto` is 128M for each process that "
        "streams shards. With a manifest it is 512M over all ranks, of which about half is in use "
        "at a time."),
    ROW(COUNT, lanes, 1, SHF_MAX_LANES, "lanes", "order", "N", "192",
        "With a manifest, how many parts of the dataset `shuffle=window` draws from at once. Keep "
        "it a multiple of the number of ranks."),
    ROW(COUNT, interleave, 1, 4096, "interleave", "order", "N|auto", "auto",
        "How many shards are streamed at once, each yielding a sample in turn. `auto` is 8 when "
        "shuffling, and otherwise 1."),
    ROW(COUNT, resample, 0, ANY, "resample", "order", "N|endless", "0",
        "Each rank or worker draws this many shards at random, with replacement, instead of "
        "reading its share of the shards. 0 turns resampling off. `repeat` is usually better, "
        "since it misses no shard."),
    PLAIN(SWITCH, repeat, "repeat", "order", NULL, "false",
          "Read the dataset endlessly, with the shards in a new order on each pass."),
    ROW(COUNT, max_urls, 1, ANY, "max-urls", "order", "N|none", "none",
        "Use only the first N shards of the source, with a warning if there are more."),
    PLAIN(CHOICE, plan, "plan", "order", "auto|none", "auto",
          "How a manifest is read. With `auto`, the loader plans the order of the whole epoch, and "
          "each rank reads its own samples by their offsets. With `none`, each rank streams whole "
          "shards."),
    ROW(COUNT, order_version, 1, 2, "order-version", "order", "N|auto", "auto",
        "The version of the algorithm that turns a seed into an order. Version 1 is that of "
        "release 0.1. Version 2 keeps the shares of a weighted mix of manifests on every rank, and "
        "sizes shuffle windows by the shards' real sizes. `auto` is the version of a restored "
        "state, or else the newest."),
    PLAIN(TEXT, split, "split", "order", "NAME", "",
          "Which of the `splits` in a spec file to read, such as `train` or `val`."),
    PLAIN(SWITCH, dataset_moved, "dataset-moved", "order", NULL, "false",
          "Allow a saved state to be restored although its shards are now in another folder or on "
          "another host."),
    PLAIN(SWITCH, weights_changed, "weights-changed", "order", NULL, "false",
          "Allow a saved state to be restored although the spec file now has other weights, or "
          "more or fewer datasets. Each dataset continues from its own saved position."),

    ROW(COUNT, batch_size, 0, MANY, "batch-size", "length", "N", "0",
        "The number of samples in each of a rank's batches. 0 yields single samples."),
    ROW(COUNT, epoch_size, 1, HUGE, "epoch-size", "length", "N|none", "none",
        "The number of samples in an epoch, over all ranks and workers. Every rank then gets the "
        "same number of batches."),
    PLAIN(CHOICE, uneven, "uneven", "length", "auto|exact|drop|pad", "auto",
          "What to do when the samples do not divide evenly into ranks and batches. `pad` adds "
          "marked copies, so that all ranks get the same number of batches. `drop` leaves out the "
          "remainder. `exact` does neither, so a rank may get fewer batches than another. `auto` "
          "is `pad` for several ranks with `epoch-size`, or with a manifest and `batch-size`, and "
          "otherwise `exact`."),
    ROW(COUNT, limit, 0, ANY, "limit", "length", "N|none", "none",
        "End each epoch after this rank or worker has yielded this many samples."),

    PLAIN(
        TEXT, length, "length", "sequences", "EXPRESSION", "",
        "An expression that gives a sample's length, for packing and buckets, as in `len(npy)`, "
        "`seconds(flac)` or `width(jpg) / height(jpg)`. Indexing and writing record the lengths "
        "with the manifest. A loader needs this option only for shards with no recorded lengths."),
    ROW(COUNT, sequence_length, 0, 1 << 30, "sequence-length", "sequences", "N", "0",
        "Pack the token arrays of the samples (documents) into rows of this many tokens. Each row "
        "counts as a sample, and its `__segments__` and `__positions__` say where its documents "
        "are. 0 turns packing off."),
    PLAIN(
        CHOICE, packing, "packing", "sequences", "concat|best-fit", "concat",
        "How documents are packed into rows of `sequence-length` tokens. `concat` cuts a document "
        "wherever a row ends. `best-fit` cuts only the documents that are longer than a row."),
    PLAIN(LIST, separator, "separator", "sequences", "[FIELD=]INTEGER", "",
          "The token to put after each document that is packed into a row. The document's other "
          "arrays get their `pad-value` in that place, unless this option names them, as in "
          "`labels.npy=2`. May be given several times."),
    PLAIN(SWITCH, overlap, "overlap", "sequences", NULL, "false",
          "When packing cuts a document at the end of a row, repeat the last token at the start of "
          "the next row, so that no next-token label is lost."),
    PLAIN(TEXT, token_field, "token-field", "sequences", "NAME", "",
          "The field that has a document's tokens, for packing with `sequence-length`. By default "
          "it is the array that `length` measures, or the sample's only array."),
    PLAIN(CHOICE, token_dtype, "token-dtype", "sequences", "int64|int32|stored", "int64",
          "The type of the integer arrays in rows that are packed with `sequence-length`. `stored` "
          "keeps the type that they have in the shards."),
    PLAIN(TEXT, buckets, "buckets", "sequences", "N|LIST", "",
          "Group samples of similar length into buckets, and make each batch from one bucket. Give "
          "a number of buckets; or their boundaries, as in `2,5,10`; or image shapes, height "
          "first, as in `512x512,384x640`. `epoch-size` then counts global batches."),
    ROW(COUNT, batch_budget, 1, (uint64_t)1 << 53, "batch-budget", "sequences", "N|none", "none",
        "With `buckets`, the most that the padded lengths of one step's samples may add up to, "
        "over all ranks. If the buckets are image shapes, it counts pixels. `batch-size` is then "
        "only an upper limit."),
    ROW(BYTES, batch_window, 1, HUGE, "batch-window", "sequences", "BYTES", "128M",
        "Without a manifest, how many bytes of stored samples are held at a time to be sorted into "
        "`buckets`, or packed by `packing=best-fit`."),

    PLAIN(TEXT, fields, "fields", "fields", "LIST", "",
          "Keep only these fields of each sample, in this order. Commas separate fields, and "
          "semicolons separate alternatives, as in `jpg;png,cls`. A missing field is an error."),
    PLAIN(LIST, include, "include", "fields", "REGEX", "",
          "Read only those files in a shard whose path matches this regular expression (PCRE2). "
          "May be given several times."),
    PLAIN(LIST, exclude, "exclude", "fields", "REGEX", "",
          "Skip those files in a shard whose path matches this regular expression (PCRE2). May be "
          "given several times."),
    PLAIN(LIST, rename, "rename", "fields", "REGEX=TEXT", "",
          "Rewrite the paths of the files in a shard before they are filtered or grouped into "
          "samples, as in `\\.jpeg$=.jpg`. In the new text, `$1` is the expression's first group. "
          "May be given several times."),

    PLAIN(SWITCH, sort, "sort", "fields", NULL, "false",
          "Sort the files in each shard by key, for shards in which a sample's files are not next "
          "to each other. The shard goes through a temporary file, and no state can be saved."),
    PLAIN(SWITCH, report_id, "report-id", "fields", NULL, "false",
          "Report each sample's id, a number that is the same in every epoch and on every rank: "
          "as `id` in the JSON of `ls`, and in Python as `__id__`, with its dataset's name as "
          "`__dataset__`."),

    PLAIN(TEXT, where, "where", "views", "EXPRESSION", "",
          "Keep only the samples for which this expression is true, as in `json.score > 0.3 and "
          "width(jpg) >= 256`. It runs before decoding. With a manifest it leaves gaps in batches, "
          "which filtering beforehand with `shardfeed select` avoids."),
    PLAIN(LIST, join, "join", "views", "[NAME=]SOURCE", "",
          "Add fields from side-cars: files with more data about the same samples, one file for "
          "each shard, matched by key. A side-car is a tar, or JSON Lines whose line becomes the "
          "field `json`. With NAME=, the added fields are NAME.json and so on. May be given "
          "several times."),
    PLAIN(CHOICE, join_missing, "join-missing", "views", "error|absent", "error",
          "What to do when a side-car file of `join` lacks a sample. `error` makes that an error, "
          "and `absent` yields the sample without that file's fields."),
    PLAIN(TEXT, join_key, "join-key", "views", "NAME|auto", "auto",
          "For `join` with JSON Lines, the member of each line that holds the sample's key or file "
          "name. `auto` looks for `__key__`, `key`, `audio_filepath` or `id`."),

    PLAIN(SWITCH, decode, "decode", "decoding", NULL, "false",
          "Decode fields by their extension into integers, text, arrays, tensors and images, "
          "instead of leaving them as bytes."),
    PLAIN(LIST, transform, "transform", "decoding", "CHAIN", "",
          "Turn on `decode`, and pass a field through a chain of operations, as in `jpg | "
          "resize(256) | center_crop(224)`. `NAME = CHAIN` puts the result in a new field. May be "
          "given several times."),
    PLAIN(TEXT, masks, "masks", "decoding", "LIST|none", "",
          "The fields that are masks, such as segmentation labels, separated by commas. A mask is "
          "cropped, resized and flipped with the sample's image, but keeps its stored values. "
          "`none` turns off the warning about a field that looks like a mask."),
    PLAIN(TEXT, mask_fill, "mask-fill", "decoding", "INTEGER", "0",
          "The value that the fields in `masks` get where padding or rotation leaves the image "
          "empty, such as 255 for a label to ignore."),
    PLAIN(TEXT, image, "image", "decoding", "train:N|eval:N", "",
          "Turn on `decode`, and make every image N by N pixels. `train:N` takes a random resized "
          "crop and may flip it. `eval:N` resizes the image and crops its centre."),
    PLAIN(TEXT, image_scale, "image-scale", "decoding", "LOW,HIGH", "0.08,1",
          "The range of the area of the random crop that `image=train:N` takes, as a fraction of "
          "the image's area."),
    PLAIN(TEXT, image_ratio, "image-ratio", "decoding", "LOW,HIGH", "3/4,4/3",
          "The range of the aspect ratio, width over height, of the random crop that "
          "`image=train:N` takes."),
    PLAIN(TEXT, image_flip, "image-flip", "decoding", "CHANCE", "0.5",
          "The probability that `image=train:N` mirrors an image from left to right."),
    ROW(COUNT, image_resize, 1, 65535, "image-resize", "decoding", "N|auto", "auto",
        "The length to which `image=eval:N` resizes an image's shorter side before cropping. "
        "`auto` is the size of the crop. ImageNet is usually evaluated with 256 for a crop of "
        "224."),
    PLAIN(CHOICE, image_dtype, "image-dtype", "decoding", "uint8|float32", "uint8",
          "The type of a decoded image's pixels. A `float32` pixel is (value / 255 - `image-mean`) "
          "/ `image-std`."),
    PLAIN(TEXT, image_mean, "image-mean", "decoding", "R,G,B", "0.485,0.456,0.406",
          "The mean of each channel, on a scale of 0 to 1, which `image-dtype=float32` subtracts "
          "from the pixels."),
    PLAIN(TEXT, image_std, "image-std", "decoding", "R,G,B", "0.229,0.224,0.225",
          "The standard deviation of each channel, on a scale of 0 to 1, by which "
          "`image-dtype=float32` divides the pixels."),
    PLAIN(CHOICE, image_layout, "image-layout", "decoding", "hwc|chw", "hwc",
          "The order of a decoded image's axes. `hwc` puts the channels last, and `chw` puts them "
          "first, as PyTorch expects."),
    PLAIN(CHOICE, image_color, "image-color", "decoding", "rgb|stored", "rgb",
          "The colour format of decoded images. `rgb` converts every image to 8-bit RGB. `stored` "
          "keeps grey, alpha, a palette's indexes and 16 bits, and cannot be combined with `image` "
          "or `image-dtype=float32`."),
    PLAIN(SWITCH, image_fast, "image-fast", "decoding", NULL, "false",
          "When `image` or `transform` is set, decode JPEGs faster and more coarsely. The pixels "
          "then differ more from Pillow's."),
    PLAIN(CHOICE, image_decoder, "image-decoder", "decoding", "auto|library", "auto",
          "Which code decodes JPEGs and PNGs. With `auto`, shardfeed's own faster decoders take "
          "the usual kinds. `library` leaves all of them to libjpeg-turbo and libpng. The pixels "
          "are the same."),
    PLAIN(SWITCH, exif, "exif", "decoding", NULL, "false",
          "Turn images upright by the orientation in their EXIF or XMP."),
    PLAIN(CHOICE, image_damaged, "image-damaged", "decoding", "error|keep", "error",
          "What to do with a damaged image. `error` makes it an error of its sample. `keep` gives "
          "what can be decoded, as Pillow does with `LOAD_TRUNCATED_IMAGES`, and adds to the "
          "counter `damaged_images`."),
    PLAIN(CHOICE, audio_damaged, "audio-damaged", "decoding", "error|keep", "error",
          "What to do with damaged audio. `error` makes it an error of its sample. `keep` gives "
          "what can be decoded, and adds to the counter `damaged_audio`."),
    PLAIN(SWITCH, report_crop, "report-crop", "decoding", NULL, "false",
          "Add a field NAME.crop for each image: the left, top, width and height of the crop that "
          "`image` or `transform` took, and 1 if it was mirrored (plus 2 if it was turned upside "
          "down)."),
    PLAIN(LIST, codec_option, "codec-option", "decoding", "NAME=VALUE", "",
          "A parameter for a codec that your program has added with `shf_codec_register_full()`, "
          "as in "
          "`flac.rate=16000`. May be given several times."),
    ROW(COUNT, pad_axis, 0, 31, "pad-axis", "decoding", "N|auto", "auto",
        "The axis along which the tensors in a batch may differ in length, and are padded to the "
        "longest. A tensor with too few axes uses its last. `auto` accepts a difference along any "
        "one axis."),
    PLAIN(LIST, pad_value, "pad-value", "decoding", "[FIELD=]INTEGER", "0",
          "The value that pads the shorter tensors in a batch. A number applies to all fields, and "
          "`labels=-100` to one field. May be given several times."),

    PLAIN(CHOICE, on_error, "on-error", "faults", "fail|warn|skip", "fail",
          "What to do about a bad sample or shard: `fail` stops, `warn` skips it with a warning, "
          "and `skip` skips it with one summary."),
    ROW(COUNT, max_errors, 0, ANY, "max-errors", "faults", "N|none", "none",
        "Stop once more than this many errors have occurred, even if `on-error` is `warn` or "
        "`skip`. The count goes on over epochs, so a damaged sample counts each time it is read."),
    PLAIN(SWITCH, allow_missing_end, "allow-missing-end", "faults", NULL, "false",
          "Accept a tar that stops between two of its files with no end marker, instead of "
          "reporting it as cut short."),

    ROW(COUNT, retries, 0, MANY, "retries", "faults", "N|auto", "auto",
        "How many times in a row to retry a network request that fails without receiving a byte. "
        "`auto` retries for 10 minutes if the server has been reached before, and otherwise only a "
        "few times."),
    ROW(SECONDS, stall_timeout, SHF_MILLISECOND, HUGE, "stall-timeout", "faults", "SECONDS|none",
        "30", "Treat a connection as failed when it has been silent for this long."),

    ROW(COUNT, connections, 1, 1024, "connections", "remote", "N", "48",
        "The most requests for parts of remote shards that run at once, each on its own "
        "connection."),
    ROW(BYTES, part_size, 4 * SHF_KIB, 1024 * SHF_MIB, "part-size", "remote", "BYTES|auto", "auto",
        "How many bytes of a remote shard each request fetches. `auto` is 8M when shards are "
        "streamed in order, and otherwise 1M."),
    ROW(BYTES, upload_part_size, 5 * SHF_MIB, 512 * SHF_MIB, "upload-part-size", "remote",
        "BYTES|auto", "auto",
        "The size of each part of a multipart upload to a bucket. `auto` is 8M for the first 5,000 "
        "parts, and 512M for any more."),
    PLAIN(LIST, header, "header", "remote", "'NAME: VALUE'", "",
          "Send this header with http and https URLs, but not after a redirect to another host. "
          "Requests to a bucket carry only the headers of its own service, such as "
          "`x-amz-request-payer: requester` for S3. May be given several times."),
    PLAIN(TEXT, ca_file, "ca-file", "remote", "PATH", "",
          "The file of certificates to trust for HTTPS. By default the environment variable "
          "`CURL_CA_BUNDLE`, `SSL_CERT_FILE` or `AWS_CA_BUNDLE` names it, or else the system's are "
          "used."),
    PLAIN(TEXT, proxy, "proxy", "remote", "URL", "",
          "The proxy for network requests. By default, `https_proxy` and similar environment "
          "variables name it."),
    PLAIN(SWITCH, anonymous, "anonymous", "remote", NULL, "false",
          "Send no credentials to S3, GCS, Azure or Hugging Face."),
    PLAIN(SWITCH, find_credentials, "find-credentials", "remote", NULL, "true",
          "When a cloud store refuses a request that had no credentials, ask that provider's "
          "Python package for them, or its command: `aws`, `gcloud` or `az`."),
    PLAIN(CHOICE, s3_addressing, "s3-addressing", "remote", "auto|path|virtual", "auto",
          "Whether an S3 bucket's name goes in the URL's path (`path`) or in its host name "
          "(`virtual`). `auto` follows the AWS profile's `addressing_style`, and otherwise uses "
          "the host name only for AWS and CoreWeave."),
    PLAIN(SWITCH, instance_role, "instance-role", "remote", NULL, "false",
          "If no other AWS credentials are set, fetch those of the IAM role of this container or "
          "EC2 instance."),
    PLAIN(TEXT, gcs_token_command, "gcs-token-command", "remote", "COMMAND", "",
          "A command that prints an access token for Google Cloud Storage, such as `gcloud auth "
          "print-access-token`."),
    PLAIN(SWITCH, trust_remote_specs, "trust-remote-specs", "remote", NULL, "false",
          "Allow a spec or a manifest that is not a local file to run `pipe:` commands, and allow "
          "such a spec to set `mode` and any of the `options`."),

    PLAIN(TEXT, cache_dir, "cache-dir", "cache", "PATH", "",
          "Keep copies of remote and piped shards in this folder, and read them from there "
          "afterwards. If this is not set, the environment variable `WDS_CACHE` gives it."),
    ROW(BYTES, cache_size, 0, HUGE, "cache-size", "cache", "BYTES|none", "none",
        "The most bytes that the cache in `cache-dir` may hold, over all processes that share it. "
        "If this is not set, the environment variable `WDS_CACHE_SIZE` gives it."),

    PLAIN(
        TEXT, pattern, "pattern", "directory", "GLOB", "*.{tar,tgz,tar.tgz}",
        "When the source is a directory, the files whose names match this pattern are its shards."),
    PLAIN(CHOICE, mode, "mode", "directory", "none|unlink|keep|resample", "none",
          "Watch the source directory for shards that other programs publish, and claim each one "
          "to read it. A finished shard is deleted (`unlink`), marked as done (`keep`), or put "
          "back to be read again (`resample`). With `none`, the directory is read as it is, and is "
          "not changed."),
    PLAIN(CHOICE, select, "select", "directory", "random|oldest", "random",
          "Which waiting shard to claim next from a directory that is watched with `mode`."),
    ROW(SECONDS, poll, SHF_MILLISECOND, HUGE, "poll", "directory", "SECONDS|none", "1",
        "How often to look for new shards in a directory that is watched with `mode`. With `none`, "
        "the stream ends when the directory is empty."),
    ROW(SECONDS, timeout, 0, HUGE, "timeout", "directory", "SECONDS|none", "none",
        "End the stream when a directory that is watched with `mode` has had no shard for this "
        "long."),
    ROW(SECONDS, settle, 0, HUGE, "settle", "directory", "SECONDS|auto", "5",
        "How long an incomplete file in a directory that is watched with `mode` must stay "
        "unchanged before it counts as damaged, and not as still being written. `auto` is 0 where "
        "the system can tell that no process has the file open for writing, and otherwise 5 "
        "seconds."),
    ROW(SECONDS, wait_warning, SHF_MILLISECOND, HUGE, "wait-warning", "directory", "SECONDS|none",
        "30",
        "Warn when a reader has waited this long for a shard in a watched directory, or a writer "
        "has waited this long because of `max-waiting`. The warning says who holds which shards. "
        "The time doubles with each warning."),

    PLAIN(TEXT, offsets_dir, "offsets-dir", "indexing", "FOLDER", "",
          "When indexing, write the files that hold the samples' offsets into this folder, and not "
          "beside the shards."),
    PLAIN(SWITCH, reindex, "reindex", "indexing", NULL, "false",
          "Index every shard again, even if its offsets are up to date."),

    ROW(COUNT, max_count, 1, ANY, "max-count", "writing", "N|none", "100000",
        "Start a new shard when the one being written has this many samples."),
    ROW(BYTES, max_size, 1, HUGE, "max-size", "writing", "BYTES|none", "1G",
        "The most bytes in a shard that is written, before compression. A sample that is larger "
        "than this gets a shard of its own."),
    ROW(COUNT, max_waiting, 1, ANY, "max-waiting", "writing", "N|none", "none",
        "Pause before publishing a shard while this many shards in the output directory are still "
        "waiting for a reader to claim them."),
    ROW(COUNT, retain, 1, ANY, "retain", "writing", "N|all", "all",
        "Keep only the newest N shards that match the output pattern. The writer deletes older "
        "ones, even if a reader has claimed them."),
    ROW(COUNT, first_shard, 0, HUGE, "first-shard", "writing", "N|auto", "0",
        "The number of the first shard to write. An existing manifest keeps its shards with lower "
        "numbers. `auto` continues after the highest number in use, even if a reader has since "
        "deleted that shard."),
    PLAIN(LIST, attribute, "attribute", "writing", "NAME=VALUE", "",
          "Store this metadata with each shard that is written: in an extended attribute of a "
          "file, or in the metadata of an object in a bucket. May be given several times."),
    PLAIN(SWITCH, overwrite, "overwrite", "writing", NULL, "false",
          "Replace a shard or another output that exists already."),
    PLAIN(SWITCH, renumber, "renumber", "writing", NULL, "false",
          "Replace the keys of the samples that are written with 000000000, 000000001 and so on."),

    PLAIN(TEXT, manifest, "manifest", "writing", "URL|auto|none", "none",
          "When writing shards, also write their manifest to this URL, and their offsets. `auto`, "
          "which is the command's default, names the manifest after the shards: train-%06d.tar "
          "gets train.json."),

    PLAIN(SWITCH, class_folders, "class-folders", "packing", NULL, "false",
          "Treat each top-level folder of the input as a class, as in ImageNet, and give each "
          "sample its class's number as the field `cls`."),
    PLAIN(TEXT, classes, "classes", "packing", "URL", "",
          "A file that lists the class folders, one name on each line. Classes are then numbered "
          "in that order, and not in sorted order. It implies `class-folders`."),
    PLAIN(CHOICE, dots, "dots", "packing", "auto|field|key", "auto",
          "How to pack a file whose name has several dots. With `field`, a.b.jpg is the field "
          "b.jpg of the sample a. With `key`, it is the field jpg of the sample a_b. `auto` is "
          "`key` with `class-folders`, and otherwise `field`, with a warning."),
    PLAIN(TEXT, text_field, "text-field", "packing", "NAME", "text",
          "When packing JSON Lines or CSV, the member or column that becomes the field `txt`. The "
          "others go into the field `json`. If the name is empty, they all go into `json`."),
    PLAIN(LIST, array_field, "array-field", "packing", "NAME[:DTYPE]", "",
          "When packing JSON Lines or CSV, a member or column whose list of numbers becomes the "
          "field `npy`, as in `tokens:uint16`. If given several times, each becomes NAME.npy."),
    PLAIN(CHOICE, tables, "tables", "packing", "auto|rows|files", "auto",
          "How to pack a CSV file. `rows` makes a sample of each row, and `files` keeps the file "
          "whole, as one field. `auto` is `files` with `class-folders`, and otherwise `rows`."),

    ROW(BYTES, max_name_length, 1, 16 * SHF_MIB, "max-name-length", "limits", "BYTES", "64K",
        "The longest path that a file in a shard may have."),
    ROW(BYTES, max_member_size, 0, HUGE, "max-member-size", "limits", "BYTES", "4G",
        "The size of the largest file in a shard that may be loaded."),
    ROW(BYTES, max_sample_size, 0, HUGE, "max-sample-size", "limits", "BYTES", "16G",
        "The largest total size of one sample's fields."),
    ROW(COUNT, max_fields, 1, MANY, "max-fields", "limits", "N", "65536",
        "The most fields that one sample may have."),
    ROW(COUNT, max_pixels, 1, (uint64_t)1 << 32, "max-pixels", "limits", "N", "128M",
        "The most pixels that an image may have. A larger image is refused by its header, before "
        "it is decoded."),
    ROW(BYTES, max_decoded_size, 0, HUGE, "max-decoded-size", "limits", "BYTES", "512M",
        "The largest size of a `gz`, `npz`, `pt` or audio field once decoded."),
    ROW(COUNT, max_brace_depth, 1, 1000, "max-brace-depth", "limits", "N", "32",
        "How deeply braces may be nested in a pattern of shards, such as `{a,b{0..9}}.tar`."),
    ROW(COUNT, max_shards, 1, HUGE, "max-shards", "limits", "N", "4e9",
        "The most shards that a source may have."),
};

_Static_assert(SHF_COUNT_OF(shf_option_rows) <= SHF_MAX_OPTIONS, "raise SHF_MAX_OPTIONS");
const size_t shf_option_count = SHF_COUNT_OF(shf_option_rows);

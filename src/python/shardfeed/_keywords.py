"""The options as typed keywords. `make options-page` generates this file."""

# fmt: off
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

Number: TypeAlias = int | float | str  # such as 64, 1e6 or "512M"
Text: TypeAlias = str | os.PathLike[str] | re.Pattern[str]
Several: TypeAlias = Text | Number | Sequence[Any] | Mapping[Any, Any]


class Options(TypedDict, total=False):
    rank: Literal["auto"] | Number | None
    """This process's number in a distributed job, from 0. With `auto`, the environment variables of
    a launcher such as torchrun give it. The command reads the whole dataset unless this is set. The
    default is `auto`."""
    world_size: Literal["auto"] | Number | None
    """The number of processes (ranks) in a distributed job. With `auto`, the environment variables
    of a launcher such as torchrun give it. The default is `auto`."""
    worker: Literal["auto"] | Number | None
    """The number of this DataLoader worker process within its rank, from 0. With `auto`, the
    environment variable `WORKER` gives it. The default is `auto`."""
    workers: Literal["auto"] | Number | None
    """The number of DataLoader worker processes in each rank. With `auto`, the environment variable
    `NUM_WORKERS` gives it. The default is `auto`."""
    launcher: Literal["auto", "none"] | None
    """Whether the rank, the worker and their numbers may come from environment variables, such as
    torchrun's `RANK` and `WORLD_SIZE`. With `none`, those variables are ignored. The default is
    `auto`."""
    single_node_only: bool | None
    """Fail if the job has more than one rank. The default is `false`."""
    empty_check: bool | None
    """Fail if this rank or worker gets no shard to read. When this is off, that gives only a
    warning. The default is `true`."""
    threads: Literal["auto"] | Number | None
    """The number of threads that read ahead and decode. With 1, the caller's thread does all the
    work. `auto` is this process's share of the cores if samples are decoded or mapped, and
    otherwise one thread for each core, up to 4. It is never below 2. The default is `auto`."""
    prefetch: Literal["auto"] | Number | None
    """The most bytes that the loader's threads read ahead, and also the most that they decode
    beyond the next two batches. `auto` is 32M, or when shuffling an eighth of `shuffle_buffer`,
    from 4M to 32M. With 0, nothing is decoded ahead. The default is `auto`."""
    seed: Literal["random"] | Number | None
    """The seed of every shuffle and random augmentation. If this is not set, the environment
    variable `WDS_SEED` gives it. `random` draws a seed and reports it. The default is `0`."""
    worker_seed: Literal["auto"] | Number | None
    """A number that makes this process's resampling and shuffling differ from those of other
    processes. With `auto`, its rank and worker number do that. The default is `auto`."""
    epoch: Number | None
    """The number of the first epoch to read. The default is `0`."""
    shuffle: Literal["none", "window", "global"] | bool | None
    """How to shuffle. `window` mixes samples from many shards while reading in long runs, which
    suits any storage. `global` permutes all the samples; it needs a manifest, and suits local
    disks. The default is `none`."""
    shuffle_buffer: Literal["auto"] | Number | None
    """The memory in which `shuffle=window` mixes samples. `auto` is 128M for each process that
    streams shards. With a manifest it is 512M over all ranks, of which about half is in use at a
    time. The default is `auto`."""
    lanes: Number | None
    """With a manifest, how many parts of the dataset `shuffle=window` draws from at once. Keep it a
    multiple of the number of ranks. The default is `192`."""
    interleave: Literal["auto"] | Number | None
    """How many shards are streamed at once, each yielding a sample in turn. `auto` is 8 when
    shuffling, and otherwise 1. The default is `auto`."""
    resample: Literal["endless"] | Number | None
    """Each rank or worker draws this many shards at random, with replacement, instead of reading
    its share of the shards. 0 turns resampling off. `repeat` is usually better, since it misses no
    shard. The default is `0`."""
    repeat: bool | None
    """Read the dataset endlessly, with the shards in a new order on each pass. The default is
    `false`."""
    max_urls: Literal["none"] | Number | None
    """Use only the first N shards of the source, with a warning if there are more. The default is
    `none`."""
    plan: Literal["auto", "none"] | None
    """How a manifest is read. With `auto`, the loader plans the order of the whole epoch, and each
    rank reads its own samples by their offsets. With `none`, each rank streams whole shards. The
    default is `auto`."""
    order_version: Literal["auto"] | Number | None
    """The version of the algorithm that turns a seed into an order. Version 1 is that of release
    0.1. Version 2 keeps the shares of a weighted mix of manifests on every rank, and sizes shuffle
    windows by the shards' real sizes. `auto` is the version of a restored state, or else the
    newest. The default is `auto`."""
    split: Text | None
    """Which of the `splits` in a spec file to read, such as `train` or `val`."""
    dataset_moved: bool | None
    """Allow a saved state to be restored although its shards are now in another folder or on
    another host. The default is `false`."""
    weights_changed: bool | None
    """Allow a saved state to be restored although the spec file now has other weights, or more or
    fewer datasets. Each dataset continues from its own saved position. The default is `false`."""
    batch_size: Number | None
    """The number of samples in each of a rank's batches. 0 yields single samples. The default is
    `0`."""
    epoch_size: Literal["none"] | Number | None
    """The number of samples in an epoch, over all ranks and workers. Every rank then gets the same
    number of batches. The default is `none`."""
    uneven: Literal["auto", "exact", "drop", "pad"] | None
    """What to do when the samples do not divide evenly into ranks and batches. `pad` adds marked
    copies, so that all ranks get the same number of batches. `drop` leaves out the remainder.
    `exact` does neither, so a rank may get fewer batches than another. `auto` is `pad` for several
    ranks with `epoch_size`, or with a manifest and `batch_size`, and otherwise `exact`. The default
    is `auto`."""
    limit: Literal["none"] | Number | None
    """End each epoch after this rank or worker has yielded this many samples. The default is
    `none`."""
    length: Text | None
    """An expression that gives a sample's length, for packing and buckets, as in `len(npy)`,
    `seconds(flac)` or `width(jpg) / height(jpg)`. Indexing and writing record the lengths with the
    manifest. A loader needs this option only for shards with no recorded lengths."""
    sequence_length: Number | None
    """Pack the token arrays of the samples (documents) into rows of this many tokens. Each row
    counts as a sample, and its `__segments__` and `__positions__` say where its documents are. 0
    turns packing off. The default is `0`."""
    packing: Literal["concat", "best-fit"] | None
    """How documents are packed into rows of `sequence_length` tokens. `concat` cuts a document
    wherever a row ends. `best-fit` cuts only the documents that are longer than a row. The default
    is `concat`."""
    separator: Several | None
    """The token to put after each document that is packed into a row. The document's other arrays
    get their `pad_value` in that place, unless this option names them, as in `labels.npy=2`. May be
    given several times."""
    overlap: bool | None
    """When packing cuts a document at the end of a row, repeat the last token at the start of the
    next row, so that no next-token label is lost. The default is `false`."""
    token_field: Text | None
    """The field that has a document's tokens, for packing with `sequence_length`. By default it is
    the array that `length` measures, or the sample's only array."""
    token_dtype: Literal["int64", "int32", "stored"] | None
    """The type of the integer arrays in rows that are packed with `sequence_length`. `stored` keeps
    the type that they have in the shards. The default is `int64`."""
    buckets: Number | None
    """Group samples of similar length into buckets, and make each batch from one bucket. Give a
    number of buckets; or their boundaries, as in `2,5,10`; or image shapes, height first, as in
    `512x512,384x640`. `epoch_size` then counts global batches."""
    batch_budget: Literal["none"] | Number | None
    """With `buckets`, the most that the padded lengths of one step's samples may add up to, over
    all ranks. If the buckets are image shapes, it counts pixels. `batch_size` is then only an upper
    limit. The default is `none`."""
    batch_window: Number | None
    """Without a manifest, how many bytes of stored samples are held at a time to be sorted into
    `buckets`, or packed by `packing=best-fit`. The default is `128M`."""
    fields: str | Sequence[str] | None
    """Keep only these fields of each sample, in this order. Commas separate fields, and semicolons
    separate alternatives, as in `jpg;png,cls`. A missing field is an error."""
    include: Several | None
    """Read only those files in a shard whose path matches this regular expression (PCRE2). May be
    given several times."""
    exclude: Several | None
    """Skip those files in a shard whose path matches this regular expression (PCRE2). May be given
    several times."""
    rename: Several | None
    """Rewrite the paths of the files in a shard before they are filtered or grouped into samples,
    as in `\\.jpeg$=.jpg`. In the new text, `$1` is the expression's first group. May be given
    several times."""
    sort: bool | None
    """Sort the files in each shard by key, for shards in which a sample's files are not next to
    each other. The shard goes through a temporary file, and no state can be saved. The default is
    `false`."""
    report_id: bool | None
    """Report each sample's id, a number that is the same in every epoch and on every rank: as `id`
    in the JSON of `ls`, and in Python as `__id__`, with its dataset's name as `__dataset__`. The
    default is `false`."""
    where: Text | None
    """Keep only the samples for which this expression is true, as in `json.score > 0.3 and
    width(jpg) >= 256`. It runs before decoding. With a manifest it leaves gaps in batches, which
    filtering beforehand with `shardfeed select` avoids."""
    join: Several | None
    """Add fields from side-cars: files with more data about the same samples, one file for each
    shard, matched by key. A side-car is a tar, or JSON Lines whose line becomes the field `json`.
    With NAME=, the added fields are NAME.json and so on. May be given several times."""
    join_missing: Literal["error", "absent"] | None
    """What to do when a side-car file of `join` lacks a sample. `error` makes that an error, and
    `absent` yields the sample without that file's fields. The default is `error`."""
    join_key: Literal["auto"] | Text | None
    """For `join` with JSON Lines, the member of each line that holds the sample's key or file name.
    `auto` looks for `__key__`, `key`, `audio_filepath` or `id`. The default is `auto`."""
    decode: bool | None
    """Decode fields by their extension into integers, text, arrays, tensors and images, instead of
    leaving them as bytes. The default is `false`."""
    transform: Several | None
    """Turn on `decode`, and pass a field through a chain of operations, as in `jpg | resize(256) |
    center_crop(224)`. `NAME = CHAIN` puts the result in a new field. May be given several times."""
    masks: Literal["none"] | str | Sequence[str] | None
    """The fields that are masks, such as segmentation labels, separated by commas. A mask is
    cropped, resized and flipped with the sample's image, but keeps its stored values. `none` turns
    off the warning about a field that looks like a mask."""
    mask_fill: Number | None
    """The value that the fields in `masks` get where padding or rotation leaves the image empty,
    such as 255 for a label to ignore. The default is `0`."""
    image: Text | None
    """Turn on `decode`, and make every image N by N pixels. `train:N` takes a random resized crop
    and may flip it. `eval:N` resizes the image and crops its centre."""
    image_scale: Number | Sequence[Number] | None
    """The range of the area of the random crop that `image=train:N` takes, as a fraction of the
    image's area. The default is `0.08,1`."""
    image_ratio: Number | Sequence[Number] | None
    """The range of the aspect ratio, width over height, of the random crop that `image=train:N`
    takes. The default is `3/4,4/3`."""
    image_flip: Number | None
    """The probability that `image=train:N` mirrors an image from left to right. The default is
    `0.5`."""
    image_resize: Literal["auto"] | Number | None
    """The length to which `image=eval:N` resizes an image's shorter side before cropping. `auto` is
    the size of the crop. ImageNet is usually evaluated with 256 for a crop of 224. The default is
    `auto`."""
    image_dtype: Literal["uint8", "float32"] | None
    """The type of a decoded image's pixels. A `float32` pixel is (value / 255 - `image_mean`) /
    `image_std`. The default is `uint8`."""
    image_mean: Number | Sequence[Number] | None
    """The mean of each channel, on a scale of 0 to 1, which `image_dtype=float32` subtracts from
    the pixels. The default is `0.485,0.456,0.406`."""
    image_std: Number | Sequence[Number] | None
    """The standard deviation of each channel, on a scale of 0 to 1, by which `image_dtype=float32`
    divides the pixels. The default is `0.229,0.224,0.225`."""
    image_layout: Literal["hwc", "chw"] | None
    """The order of a decoded image's axes. `hwc` puts the channels last, and `chw` puts them first,
    as PyTorch expects. The default is `hwc`."""
    image_color: Literal["rgb", "stored"] | None
    """The colour format of decoded images. `rgb` converts every image to 8-bit RGB. `stored` keeps
    grey, alpha, a palette's indexes and 16 bits, and cannot be combined with `image` or
    `image_dtype=float32`. The default is `rgb`."""
    image_fast: bool | None
    """When `image` or `transform` is set, decode JPEGs faster and more coarsely. The pixels then
    differ more from Pillow's. The default is `false`."""
    image_decoder: Literal["auto", "library"] | None
    """Which code decodes JPEGs and PNGs. With `auto`, shardfeed's own faster decoders take the
    usual kinds. `library` leaves all of them to libjpeg-turbo and libpng. The pixels are the same.
    The default is `auto`."""
    exif: bool | None
    """Turn images upright by the orientation in their EXIF or XMP. The default is `false`."""
    image_damaged: Literal["error", "keep"] | None
    """What to do with a damaged image. `error` makes it an error of its sample. `keep` gives what
    can be decoded, as Pillow does with `LOAD_TRUNCATED_IMAGES`, and adds to the counter
    `damaged_images`. The default is `error`."""
    audio_damaged: Literal["error", "keep"] | None
    """What to do with damaged audio. `error` makes it an error of its sample. `keep` gives what can
    be decoded, and adds to the counter `damaged_audio`. The default is `error`."""
    report_crop: bool | None
    """Add a field NAME.crop for each image: the left, top, width and height of the crop that
    `image` or `transform` took, and 1 if it was mirrored (plus 2 if it was turned upside down). The
    default is `false`."""
    codec_option: Several | None
    """A parameter for a codec that your program has added with `shf_codec_register_full()`, as in
    `flac.rate=16000`. May be given several times."""
    pad_axis: Literal["auto"] | Number | None
    """The axis along which the tensors in a batch may differ in length, and are padded to the
    longest. A tensor with too few axes uses its last. `auto` accepts a difference along any one
    axis. The default is `auto`."""
    pad_value: Several | None
    """The value that pads the shorter tensors in a batch. A number applies to all fields, and
    `labels=-100` to one field. May be given several times. The default is `0`."""
    on_error: Literal["fail", "warn", "skip"] | None
    """What to do about a bad sample or shard: `fail` stops, `warn` skips it with a warning, and
    `skip` skips it with one summary. The default is `fail`."""
    max_errors: Literal["none"] | Number | None
    """Stop once more than this many errors have occurred, even if `on_error` is `warn` or `skip`.
    The count goes on over epochs, so a damaged sample counts each time it is read. The default is
    `none`."""
    allow_missing_end: bool | None
    """Accept a tar that stops between two of its files with no end marker, instead of reporting it
    as cut short. The default is `false`."""
    retries: Literal["auto"] | Number | None
    """How many times in a row to retry a network request that fails without receiving a byte.
    `auto` retries for 10 minutes if the server has been reached before, and otherwise only a few
    times. The default is `auto`."""
    stall_timeout: Literal["none"] | Number | None
    """Treat a connection as failed when it has been silent for this long. The default is `30`."""
    connections: Number | None
    """The most requests for parts of remote shards that run at once, each on its own connection.
    The default is `48`."""
    part_size: Literal["auto"] | Number | None
    """How many bytes of a remote shard each request fetches. `auto` is 8M when shards are streamed
    in order, and otherwise 1M. The default is `auto`."""
    upload_part_size: Literal["auto"] | Number | None
    """The size of each part of a multipart upload to a bucket. `auto` is 8M for the first 5,000
    parts, and 512M for any more. The default is `auto`."""
    header: Several | None
    """Send this header with http and https URLs, but not after a redirect to another host. Requests
    to a bucket carry only the headers of its own service, such as `x-amz-request-payer: requester`
    for S3. May be given several times."""
    ca_file: Text | None
    """The file of certificates to trust for HTTPS. By default the environment variable
    `CURL_CA_BUNDLE`, `SSL_CERT_FILE` or `AWS_CA_BUNDLE` names it, or else the system's are used."""
    proxy: Text | None
    """The proxy for network requests. By default, `https_proxy` and similar environment variables
    name it."""
    anonymous: bool | None
    """Send no credentials to S3, GCS, Azure or Hugging Face. The default is `false`."""
    find_credentials: bool | None
    """When a cloud store refuses a request that had no credentials, ask that provider's Python
    package for them, or its command: `aws`, `gcloud` or `az`. The default is `true`."""
    s3_addressing: Literal["auto", "path", "virtual"] | None
    """Whether an S3 bucket's name goes in the URL's path (`path`) or in its host name (`virtual`).
    `auto` follows the AWS profile's `addressing_style`, and otherwise uses the host name only for
    AWS and CoreWeave. The default is `auto`."""
    instance_role: bool | None
    """If no other AWS credentials are set, fetch those of the IAM role of this container or EC2
    instance. The default is `false`."""
    gcs_token_command: Text | None
    """A command that prints an access token for Google Cloud Storage, such as `gcloud auth print-
    access-token`."""
    trust_remote_specs: bool | None
    """Allow a spec or a manifest that is not a local file to run `pipe:` commands, and allow such a
    spec to set `mode` and any of the `options`. The default is `false`."""
    cache_dir: Text | None
    """Keep copies of remote and piped shards in this folder, and read them from there afterwards.
    If this is not set, the environment variable `WDS_CACHE` gives it."""
    cache_size: Literal["none"] | Number | None
    """The most bytes that the cache in `cache_dir` may hold, over all processes that share it. If
    this is not set, the environment variable `WDS_CACHE_SIZE` gives it. The default is `none`."""
    pattern: Text | None
    """When the source is a directory, the files whose names match this pattern are its shards. The
    default is `*.{tar,tgz,tar.tgz}`."""
    mode: Literal["none", "unlink", "keep", "resample"] | None
    """Watch the source directory for shards that other programs publish, and claim each one to read
    it. A finished shard is deleted (`unlink`), marked as done (`keep`), or put back to be read
    again (`resample`). With `none`, the directory is read as it is, and is not changed. The default
    is `none`."""
    select: Literal["random", "oldest"] | None
    """Which waiting shard to claim next from a directory that is watched with `mode`. The default
    is `random`."""
    poll: Literal["none"] | Number | None
    """How often to look for new shards in a directory that is watched with `mode`. With `none`, the
    stream ends when the directory is empty. The default is `1`."""
    timeout: Literal["none"] | Number | None
    """End the stream when a directory that is watched with `mode` has had no shard for this long.
    The default is `none`."""
    settle: Literal["auto"] | Number | None
    """How long an incomplete file in a directory that is watched with `mode` must stay unchanged
    before it counts as damaged, and not as still being written. `auto` is 0 where the system can
    tell that no process has the file open for writing, and otherwise 5 seconds. The default is
    `5`."""
    wait_warning: Literal["none"] | Number | None
    """Warn when a reader has waited this long for a shard in a watched directory, or a writer has
    waited this long because of `max_waiting`. The warning says who holds which shards. The time
    doubles with each warning. The default is `30`."""
    offsets_dir: Text | None
    """When indexing, write the files that hold the samples' offsets into this folder, and not
    beside the shards."""
    reindex: bool | None
    """Index every shard again, even if its offsets are up to date. The default is `false`."""
    max_name_length: Number | None
    """The longest path that a file in a shard may have. The default is `64K`."""
    max_member_size: Number | None
    """The size of the largest file in a shard that may be loaded. The default is `4G`."""
    max_sample_size: Number | None
    """The largest total size of one sample's fields. The default is `16G`."""
    max_fields: Number | None
    """The most fields that one sample may have. The default is `65536`."""
    max_pixels: Number | None
    """The most pixels that an image may have. A larger image is refused by its header, before it is
    decoded. The default is `128M`."""
    max_decoded_size: Number | None
    """The largest size of a `gz`, `npz`, `pt` or audio field once decoded. The default is
    `512M`."""
    max_brace_depth: Number | None
    """How deeply braces may be nested in a pattern of shards, such as `{a,b{0..9}}.tar`. The
    default is `32`."""
    max_shards: Number | None
    """The most shards that a source may have. The default is `4e9`."""

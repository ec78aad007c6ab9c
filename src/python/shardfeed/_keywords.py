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
    """This process's rank, from 0. With `auto`, the launcher's environment variables give it. The
    command reads the whole dataset unless this is set. The default is `auto`."""
    world_size: Literal["auto"] | Number | None
    """The number of ranks. With `auto`, the launcher's environment variables give it. The default
    is `auto`."""
    worker: Literal["auto"] | Number | None
    """This DataLoader process's number within its rank, from 0. With `auto`, the variable `WORKER`.
    The default is `auto`."""
    workers: Literal["auto"] | Number | None
    """The number of DataLoader processes in each rank. With `auto`, the variable `NUM_WORKERS`. The
    default is `auto`."""
    launcher: Literal["auto", "none"] | None
    """With `none`, ranks and workers are never read from environment variables. The default is
    `auto`."""
    single_node_only: bool | None
    """Fail if there are several ranks. The default is `false`."""
    empty_check: bool | None
    """Fail if this rank or worker gets no shard. When off, only warn. The default is `true`."""
    threads: Literal["auto"] | Number | None
    """The number of threads that read ahead and decode. With 1, the caller's thread does all the
    work. With `auto` and decoding or a map, this reader's share of the cores; without, one for each
    core up to 4; and at least 2. The default is `auto`."""
    prefetch: Literal["auto"] | Number | None
    """The most data that the threads read ahead, and that they decode beyond the next two batches.
    With `auto`, 32M; or when shuffling, an eighth of `shuffle_buffer`, from 4M to 32M. With 0,
    nothing is decoded ahead. The default is `auto`."""
    seed: Literal["random"] | Number | None
    """The seed of every random order; the variable `WDS_SEED` if not set. `random` draws a seed and
    reports it. The default is `0`."""
    worker_seed: Literal["auto"] | Number | None
    """Seeds this reader's resampling and shuffling, instead of its rank and worker. The default is
    `auto`."""
    epoch: Number | None
    """The number of the first epoch to read. The default is `0`."""
    shuffle: Literal["none", "window", "global"] | bool | None
    """How to shuffle. `window` mixes samples from many shards while reading in long runs, which
    suits any storage. `global` permutes all the samples; it needs a manifest, and suits local
    disks. The default is `none`."""
    shuffle_buffer: Literal["auto"] | Number | None
    """The memory for `shuffle=window`. With `auto`, 128M for each reader; or with a manifest, 512M
    over all ranks, of which about half is in use at a time. The default is `auto`."""
    lanes: Number | None
    """With a manifest, how many parts of the dataset `shuffle=window` draws from at once. Keep it a
    multiple of the number of ranks. The default is `192`."""
    interleave: Literal["auto"] | Number | None
    """How many shards are streamed at once, each yielding a sample in turn. With `auto`, 8 when
    shuffling, else 1. The default is `auto`."""
    resample: Literal["endless"] | Number | None
    """Each reader draws this many shards with replacement, instead of reading its share of them. 0
    turns that off. `repeat` is usually better. The default is `0`."""
    repeat: bool | None
    """Read the dataset endlessly, with the shards in a new order on each pass. The default is
    `false`."""
    max_urls: Literal["none"] | Number | None
    """Use only the first N shards of a list, with a warning if there are more. The default is
    `none`."""
    plan: Literal["auto", "none"] | None
    """With `none`, a manifest's shards are streamed, not read by offset in a planned order. The
    default is `auto`."""
    order_version: Literal["auto"] | Number | None
    """The algorithm that turns a seed into an order. 1 is release 0.1's; 2 keeps the shares of a
    weighted mix of manifests on every rank, and sizes windows by the shards' real sizes. With
    `auto`, that of a restored state, or else the newest. The default is `auto`."""
    split: Text | None
    """Which of a spec's `splits` to read, such as `train` or `val`."""
    dataset_moved: bool | None
    """Restore a state although its shards are now in another folder or on another host. The default
    is `false`."""
    weights_changed: bool | None
    """Restore a state although the spec now has other weights, or more or fewer datasets. Each
    dataset goes on from its own place. The default is `false`."""
    batch_size: Number | None
    """The number of samples in each of a rank's batches. 0 yields single samples. The default is
    `0`."""
    epoch_size: Literal["none"] | Number | None
    """The number of samples in an epoch, over all ranks and workers. Every rank then gets the same
    number of batches. The default is `none`."""
    uneven: Literal["auto", "exact", "drop", "pad"] | None
    """What to do when the samples do not divide evenly into ranks and batches. `auto` is `pad` for
    several ranks with `epoch_size`, or with a manifest and `batch_size`; else `exact`. The default
    is `auto`."""
    limit: Literal["none"] | Number | None
    """End each epoch after this many samples from this reader. The default is `none`."""
    length: Text | None
    """What a sample's length is, as in `len(npy)`, `seconds(flac)` or `width(jpg) / height(jpg)`.
    Indexing and writing record it in the manifest. A loader needs it only for shards that have
    none."""
    sequence_length: Number | None
    """Pack the documents' arrays into rows of this many tokens, with `__segments__` and
    `__positions__`. A row then counts as a sample. 0 turns that off. The default is `0`."""
    packing: Literal["concat", "best-fit"] | None
    """`concat` cuts documents wherever a row ends. `best-fit` cuts only those that are longer than
    a row. The default is `concat`."""
    separator: Several | None
    """The token that follows each packed document. Another array has its `pad_value` there, unless
    it is named, as in `labels.npy=2`. May be given several times."""
    overlap: bool | None
    """Repeat the last token before a cut at the start of the next row, so that no next-token label
    is lost. The default is `false`."""
    token_field: Text | None
    """Which array has the tokens; by default, the one that `length` measures, or the only one."""
    token_dtype: Literal["int64", "int32", "stored"] | None
    """The type of a row's integer arrays. The default is `int64`."""
    buckets: Number | None
    """Make each batch of samples of similar length: from this many buckets; from those with these
    boundaries, as in `2,5,10`; or from those with these image shapes, as in `512x512,384x640`,
    height first. `epoch_size` then counts global batches."""
    batch_budget: Literal["none"] | Number | None
    """With `buckets`, the most padded length in a global batch, over all ranks; with shapes, the
    most pixels. `batch_size` is then an upper limit. The default is `none`."""
    batch_window: Number | None
    """Without a manifest, the most stored bytes that are sorted into buckets, or packed by `best-
    fit`, at a time. The default is `128M`."""
    fields: str | Sequence[str] | None
    """Keep only these fields, in this order, as in `jpg;png,cls`: commas separate fields, and
    semicolons alternatives. A missing field is an error."""
    include: Several | None
    """Keep only members whose path matches (PCRE2). May be given several times."""
    exclude: Several | None
    """Skip members whose path matches (PCRE2). May be given several times."""
    rename: Several | None
    """Rewrite members' paths before anything else, as in `\\.jpeg$=.jpg`; `$1` is a group. May be
    given several times."""
    sort: bool | None
    """Sort each shard's members by key, for shards whose samples are not contiguous. The shard goes
    through a temporary file, and no state can be saved. The default is `false`."""
    report_id: bool | None
    """Report each sample's id, a number that is the same in every epoch and on every rank: as `id`
    in the JSON of `ls`, and in Python as `__id__`, with its dataset's name as `__dataset__`. The
    default is `false`."""
    where: Text | None
    """Keep only the samples for which this holds, as in `json.score > 0.3 and width(jpg) >= 256`.
    It runs before decoding. With a manifest, `shardfeed select` keeps batches full."""
    join: Several | None
    """Add the fields of these side-cars, one for each shard, by key: tars, or JSON Lines, whose
    line becomes `json`. With a name, the fields are NAME.json and so on. May be given several
    times."""
    join_missing: Literal["error", "absent"] | None
    """With `absent`, a sample that a side-car lacks goes without that side-car's fields. The
    default is `error`."""
    join_key: Literal["auto"] | Text | None
    """The member of a side-car's JSON line that has the key, or a file's name. With `auto`,
    `__key__`, `key`, `audio_filepath` or `id`. The default is `auto`."""
    decode: bool | None
    """Decode fields by their extension: integers, text, arrays, tensors and images. The default is
    `false`."""
    transform: Several | None
    """Decode, and pass a field through a chain of operations, as in `jpg | resize(256) |
    center_crop(224)`. `NAME = CHAIN` puts the result in a new field. May be given several times."""
    masks: Literal["none"] | str | Sequence[str] | None
    """Fields, separated by commas, that are cropped, resized and flipped as the image is, but keep
    their stored values. `none` turns off the warning about a field that looks like a mask."""
    mask_fill: Number | None
    """The value of a mask where padding or rotation leaves the image empty, such as 255 for a label
    to ignore. The default is `0`."""
    image: Text | None
    """Decode, and make every image N by N. `train` takes a random resized crop and may flip it;
    `eval` resizes, and crops the centre."""
    image_scale: Number | Sequence[Number] | None
    """The range of a random crop's area, as a fraction of the image's. The default is `0.08,1`."""
    image_ratio: Number | Sequence[Number] | None
    """The range of a random crop's width divided by its height. The default is `3/4,4/3`."""
    image_flip: Number | None
    """The probability that a random crop is mirrored. The default is `0.5`."""
    image_resize: Literal["auto"] | Number | None
    """The length to which `image=eval:N` resizes the shorter side before cropping. With `auto`, N;
    ImageNet's usual is 256 for 224. The default is `auto`."""
    image_dtype: Literal["uint8", "float32"] | None
    """The type of pixels. A `float32` pixel is (value / 255 - `image_mean`) / `image_std`. The
    default is `uint8`."""
    image_mean: Number | Sequence[Number] | None
    """The mean of each channel, subtracted from `float32` pixels. The default is
    `0.485,0.456,0.406`."""
    image_std: Number | Sequence[Number] | None
    """The standard deviation of each channel, which divides `float32` pixels. The default is
    `0.229,0.224,0.225`."""
    image_layout: Literal["hwc", "chw"] | None
    """The order of an image's axes: channels last, or first as PyTorch expects. The default is
    `hwc`."""
    image_color: Literal["rgb", "stored"] | None
    """`rgb` converts every image to 8-bit RGB. `stored` keeps grey, alpha, a palette's indexes and
    16 bits, but not with `image` or `float32`. The default is `rgb`."""
    image_fast: bool | None
    """With `image` or `transform`, decode JPEGs faster and more coarsely. Pixels then differ more
    from Pillow's. The default is `false`."""
    image_decoder: Literal["auto", "library"] | None
    """With `auto`, shardfeed's own faster code decodes the usual JPEGs and PNGs. `library` leaves
    all of them to libjpeg-turbo and libpng. The pixels are the same. The default is `auto`."""
    exif: bool | None
    """Turn images upright by the orientation in their EXIF or XMP. The default is `false`."""
    image_damaged: Literal["error", "keep"] | None
    """`keep` gives what can be decoded of a damaged image, as Pillow does with
    `LOAD_TRUNCATED_IMAGES`, and counts it in `damaged_images`. The default is `error`."""
    audio_damaged: Literal["error", "keep"] | None
    """`keep` gives damaged audio as far as it can be decoded, and counts it in `damaged_audio`. The
    default is `error`."""
    report_crop: bool | None
    """Add a field NAME.crop for each image: the left, top, width and height of the crop that
    `image` or `transform` took, and 1 if it was mirrored (plus 2 if it was turned upside down). The
    default is `false`."""
    codec_option: Several | None
    """A parameter for a codec of your own, as in `flac.rate=16000`. May be given several times."""
    pad_axis: Literal["auto"] | Number | None
    """The axis along which a batch's tensors may differ and are padded; their last, if they have
    fewer. With `auto`, any one axis. The default is `auto`."""
    pad_value: Several | None
    """The value that pads the shorter tensors of a batch: of all fields, or of one, as in
    `labels=-100`. May be given several times. The default is `0`."""
    on_error: Literal["fail", "warn", "skip"] | None
    """What to do about a bad sample or shard: `fail` stops, `warn` skips it with a warning, and
    `skip` skips it with one summary. The default is `fail`."""
    max_errors: Literal["none"] | Number | None
    """Stop after more than this many errors, whatever `on_error` says. The default is `none`."""
    allow_missing_end: bool | None
    """Accept a tar that stops between two members with no end marker. The default is `false`."""
    retries: Literal["auto"] | Number | None
    """How many times in a row to retry a request that fails without receiving a byte. With `auto`,
    for 10 minutes if its server has been reached before. The default is `auto`."""
    stall_timeout: Literal["none"] | Number | None
    """Treat a connection as failed when it has been silent for this long. The default is `30`."""
    connections: Number | None
    """The most range requests that fetch ahead at once, each on its own connection. The default is
    `48`."""
    part_size: Literal["auto"] | Number | None
    """The size of each range request. With `auto`, 8M when streaming in order, and else 1M. The
    default is `auto`."""
    upload_part_size: Literal["auto"] | Number | None
    """The size of each part of an upload to a bucket. With `auto`, 8M for the first 5,000 parts,
    and 512M for any more. The default is `auto`."""
    header: Several | None
    """Send this header with http and https URLs, but not after a redirect to another host. A bucket
    gets those of its own service, such as `x-amz-request-payer: requester`. May be given several
    times."""
    ca_file: Text | None
    """The certificates to trust; by default `CURL_CA_BUNDLE`, `SSL_CERT_FILE`, `AWS_CA_BUNDLE` or
    the system's."""
    proxy: Text | None
    """The proxy to use; by default, `https_proxy` and similar variables name it."""
    anonymous: bool | None
    """Send no credentials to S3, GCS, Azure or Hugging Face. The default is `false`."""
    find_credentials: bool | None
    """When a store refuses a request that had no credentials, get them from its own tools: their
    Python packages, or the commands `aws`, `gcloud` and `az`. The default is `true`."""
    s3_addressing: Literal["auto", "path", "virtual"] | None
    """Whether an S3 bucket's name goes in the path or in the host. With `auto`, the AWS profile's
    `addressing_style`; or else in the host for AWS and CoreWeave. The default is `auto`."""
    instance_role: bool | None
    """Without other AWS credentials, fetch those of the container's or instance's role. The default
    is `false`."""
    gcs_token_command: Text | None
    """A command that prints a token for GCS, such as `gcloud auth print-access-token`."""
    trust_remote_specs: bool | None
    """Allow `pipe:` commands in a spec or manifest that is not a local file, and any `options` and
    `mode` in such a spec. The default is `false`."""
    cache_dir: Text | None
    """Cache non-local shards in this folder; the variable `WDS_CACHE` if not set."""
    cache_size: Literal["none"] | Number | None
    """The cache's largest size, over all processes; the variable `WDS_CACHE_SIZE` if not set. The
    default is `none`."""
    pattern: Text | None
    """Which of a directory's files are shards. The default is `*.{tar,tgz,tar.tgz}`."""
    mode: Literal["none", "unlink", "keep", "resample"] | None
    """Watch the directory and claim its shards. A finished shard is deleted (`unlink`), marked as
    done (`keep`), or put back (`resample`). The default is `none`."""
    select: Literal["random", "oldest"] | None
    """Which of a watched directory's waiting shards to claim next. The default is `random`."""
    poll: Literal["none"] | Number | None
    """How often to look for new shards in a watched directory. With `none`, an empty directory ends
    the stream. The default is `1`."""
    timeout: Literal["none"] | Number | None
    """End the stream when a watched directory has had no shard for this long. The default is
    `none`."""
    settle: Literal["auto"] | Number | None
    """How long an incomplete file in a watched directory must stay unchanged to count as damaged,
    not unfinished. With `auto`, 0 where the system can tell that no process has the file open for
    writing, and else 5. The default is `5`."""
    wait_warning: Literal["none"] | Number | None
    """Warn, and say who holds which shards, when a reader has waited this long for a shard, or a
    writer for `max_waiting`. The time doubles with each warning. The default is `30`."""
    offsets_dir: Text | None
    """Write the shards' offset files into this folder, not beside the shards."""
    reindex: bool | None
    """Index every shard again, even if its offsets are up to date. The default is `false`."""
    max_name_length: Number | None
    """The longest path of a member. The default is `64K`."""
    max_member_size: Number | None
    """The largest member that is loaded. The default is `4G`."""
    max_sample_size: Number | None
    """The largest total size of one sample's fields. The default is `16G`."""
    max_fields: Number | None
    """The most fields in a sample. The default is `65536`."""
    max_pixels: Number | None
    """The most pixels that an image's header may claim. The default is `128M`."""
    max_decoded_size: Number | None
    """The largest size of a `gz`, `npz`, `pt` or audio field once decoded. The default is
    `512M`."""
    max_brace_depth: Number | None
    """The deepest nesting of braces in a pattern. The default is `32`."""
    max_shards: Number | None
    """The most shards in a source. The default is `4e9`."""

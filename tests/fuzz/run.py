"""Fuzz the parsers: run.py FUZZER SECONDS [TARGET...]

Each target first replays what is in findings/TARGET, then starts from seeds that are made here.
An input that fails is left beside FUZZER; once its fault is mended, move it into findings/.
"""

import gzip
import json
import lzma
import os
import pickle
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from fields import FORMS, ODD_ARRAYS, SOUND, numpy_file, tensor_pickle  # noqa: E402
from kit import entry, index, make_shards, make_tar, run, tar_bytes, write  # noqa: E402
from odd_images import orientations, other_forms  # noqa: E402
from sounds import FORMATS, flac_from_a_pipe, id3_tag, mp3_from_a_pipe, recording  # noqa: E402
from varied_images import png, varied_jpegs  # noqa: E402


def saved_state(source, *more):
    options = "--shuffle window --shuffle-buffer 4K --batch-size 3 --limit 20 --save-state state"
    run("ls", source, *options.split(), *more)
    return Path("state").read_bytes()


def npy(array):
    return numpy_file(np.save, arr=array)


def make_documents():
    """Writes s.len.json, whose lengths are in s.len.npy, and returns two forms of that file."""
    members = [(f"{n}.npy", npy(np.arange(n))) for n in range(20)]
    shard = {"url": make_tar("s.len.tar", members), "nsamples": 20, "lengths": "s.len.npy"}
    write("s.len.json", json.dumps({"length": "len(npy)", "shardlist": [shard]}))
    forms = [npy(np.arange(20, dtype=dtype)) for dtype in ("<u4", "<f8")]
    write("s.len.npy", forms[0])
    return forms


def batching_states():
    for setting in "buckets=3", "buckets=4,9.5", "packing=best-fit", "overlap":
        size = "--batch-budget=50" if "buckets" in setting else "--sequence-length=7"
        for plan in "auto", "none":
            options = f"--{setting} {size} --plan {plan} --batch-window 2K --limit 9"
            run("ls", "s.len.json", *options.split(), "--save-state", "state")
            yield f"{setting}\n{Path('state').read_text()}"


def states_of_changed_mixes():
    """The target restores them onto planned.yaml or streamed.yaml, as those are left."""
    states = []
    for name, shards in ("planned.yaml", "s.json"), ("streamed.yaml", "s-*.tar"):
        for weights in [1, 3], [2, 1, 1], [1, 5]:
            datasets = [{"shards": shards, "weight": weight} for weight in weights]
            Path(name).write_text(json.dumps({"exhausted": "continue", "datasets": datasets}))
            more = [] if weights == [1, 3] else ["--weights-changed", "--load-state", "state"]
            states.append(saved_state(name, *more))
    return states


def make_seeds():
    make_shards("s", [12, 19])
    index("s-*.tar", "s.json")
    run("select", "s.json", "--join", "a=s.json", "--fraction", "0,0.5", "-o", "v.json")
    members = ["a.x", "n" * 120 + ".y", entry("b.x", tarfile.LNKTYPE, "a.x"), "é/c.z"]
    tars = [
        tar_bytes(members, format=form)[:7168] for form in (tarfile.PAX_FORMAT, tarfile.GNU_FORMAT)
    ]
    sparse = tarfile.TarInfo("s.x")
    sparse.pax_headers = {
        "GNU.sparse.size": "9",
        "GNU.sparse.numblocks": "1",
        "GNU.sparse.map": "9,0",
    }
    provider = {
        "type": "s3",
        "options": {"base_path": "b/${A}", "endpoint_url": "http://127.0.0.1:1"},
    }
    keys = {"type": "S3Credentials", "options": {"access_key": "a", "secret_key": "$A"}}
    plain = {"a": (1, -(2**70), 0.5, None), b"b": [{"é"}, bytearray(2)]}
    images = [*FORMS.values(), *other_forms().values(), *(data for _, data, _ in orientations())]
    sounds = [recording(kind, 600, channels) for kind in FORMATS for channels in (1, 2)]
    sounds += [flac_from_a_pipe(sounds[2]), id3_tag(9) + mp3_from_a_pipe(sounds[-1])]
    return {
        "audio": [data + bytes(pad) for data in sounds for pad in range(3)],
        "tar": [
            *tars,
            gzip.compress(tars[0]) + b"stray",
            lzma.compress(tars[0], lzma.FORMAT_ALONE, preset=0),
            tar_bytes([sparse])[:3072],
        ],
        "pattern": ["a{08..10}-{x,y{a..c}}.tar::${A}{0..9..3}", "s-[01]*.tar::\\{a\\}", "s.json"],
        "spec": [
            "prefix: a\nbuckets: [b]\ndatasets:\n"
            "- &x {name: n, shards: ['$A{0..9}'], choose: 2}\n- {<<: *x, name: m}",
            "options: {<<: {seed: 1}, fields: [a, b]}\nsplits:\n  a: [{shards: s.json, weight: 1, "
            "rename: [a=b], exhausted: stop}, {shards: ., mode: keep, dry: skip, weight: 1}]",
            "exhausted: continue\n"
            "datasets: [{shards: s.json, weight: 2}, {shards: s.json, weight: 0.1}]",
        ],
        "manifest": [
            Path("s.json").read_bytes(),
            Path("v.json").read_bytes().replace(b"v.view/", b""),
            '{"wids_version": 1, "base": "\\u00e9", "datasets": [{"source_url": "s.json"}]}',
        ],
        "lengths": make_documents(),
        "batching": ["buckets=2x3, 4x5", *batching_states()],
        "offsets": [Path("s-0.tar.idx").read_bytes()],
        "state": [saved_state("s.json"), saved_state("s-{0..1}.tar")],
        "change": states_of_changed_mixes(),
        "keys": [
            'a\r\n"b""c"\n',
            "a\n😀".encode("utf-16"),
            gzip.compress(b"a\nb"),
            *(numpy_file(np.save, arr=np.ones(3, each)) for each in ("U2", "S3", ">i2", "u8,u8")),
        ],
        "sidecar": ['{"id": "s0-0"}\r\n{"key": "s0-2.wav", "id": 1}\n{"__key__": "s0-1"}'],
        "msc": [
            json.dumps(
                {"profiles": {"p": {"storage_provider": provider, "credentials_provider": keys}}}
            )
        ],
        "cloud": [
            "[default]\nservices = x\ns3 =\n addressing_style = virtual\n[services x]\ns3 =\n a=b",
            "AccountName=a;BlobEndpoint=http://127.0.0.1:1;SharedAccessSignature=sv=1&sig=2",
            "http://127.0.0.1:1/c/m.json?sv=1&sr=c&sig=2",
            *("az://c@a.blob/b", "hf://buckets/o/n/a", "hf://models/o/n@refs/pr/1/a", "s3://b/a"),
            '[{"type": "file", "path": "a"}]',
        ],
        "line": [json.dumps({"a": [1e-9, None, {}], "text": "é\n😀", "b": float("nan")}), '"a"'],
        "csv": ['text,a,\r\n"b ""c""\n","[1, 2.5]",é\r\n', "sep=;\na;text\n[[1]];b"],
        "npy": [SOUND["npy"], *(numpy_file(np.save, arr=each) for each in ODD_ARRAYS.values())],
        "expression": [
            "0 < json.a[1] * -2 % 3 <= len(json['b']) or not 'é' in json.b and json.c != null\n"
            '{"a": [1, 2.5], "b": ["\\u00e9", {}], "c": true}',
            "has(jpg) and size('txt') / len(txt) > cls + 1e3 or key not in ('k', 1, [2])\n12",
            b"len(npy) > 1\n" + SOUND["npy"],
            b"len(npz.a) > 1\n" + SOUND["npz"],
            b"seconds(flac;wav) > 1\n" + sounds[2],
            b"width(jpg) > height(jpg)\n" + next(iter(FORMS.values())),
            *(
                b"seconds(wav) > 1\n" + header + bytes(range(1, 200))
                for header in (
                    b"RIFF....WAVEfmt \x10\0\0\0" + 16 * b"\1" + b"data",
                    b"fLaC",
                    2 * (b"OggS" + bytes(23) + b"OpusHead"),
                    b"ID3" + bytes(7) + b"\xff\xfb\x90\0" + bytes(32) + b"Xing\0\0\0\x0f",
                )
            ),
        ],
        "transform": [
            "npy | copies(2) | random_resized_crop((9, 7), interpolation=[lanczos, nearest]) | "
            "color_jitter(0.4, 1, 0.2, (-0.1, 0.3)) | normalize(clip) | chw | random_erasing(1)",
            "a = npy;jpg | resize(30, bicubic, fit=pad) | random_crop(33, 2, true, 0, reflect) | "
            "random_choice([rotate(30, expand=true), gaussian_blur(3, 1/2)]) | report_box",
            "npy | random_affine(9, (0.1, 0.1), shear=5, interpolation=bicubic) "
            "| crop(-1, 3, 5, 40) "
            "| timm_rand_augment(rand-m9-n9) | rand_augment | grayscale | to_dtype(float16, true)",
            "m.npy | to_dtype(int8) | chw",
            'json\n{"a": [1.5e3, null, "\\ud83d\\ude00"], "b": -123456789012345678901234567890}',
            'n = json | get(b, a.0, default=[]) | array(uint16)\n{"a": [[[1, 2], [30, 4]]]}',
            'json | random_member(a, "b c") | random_item | integer\n'
            '{"a": ["1", 2.0], "b c": true}',
        ],
        "jpeg": [data + bytes(pad) for data in varied_jpegs(48, 70) for pad in range(4)],
        "png": [png(seed, 9, 7) for seed in range(15)],
        "integer": [" -1_000\n", "9" * 30],
        "ten": [SOUND["ten"]],
        "pt": [tensor_pickle(1, (2, 2), (2, 1)), *(pickle.dumps(plain, n) for n in (2, 5))],
        "image": [data + bytes(pad) for data in images for pad in range(3)],
    }


def fuzz(fuzzer, seconds, name, seeds):
    folder = Path("targets", name).resolve()
    (folder / "corpus").mkdir(parents=True)
    for path in Path().glob("s[-.]*"):
        (folder / path.name).write_bytes(path.read_bytes())
    for number, seed in enumerate([*seeds, *map(Path.read_bytes, HERE.glob(f"findings/{name}/*"))]):
        (folder / f"corpus/{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
    flags = (
        f"-seed=1 -max_total_time={seconds} -timeout=20 -max_len=8192 -print_final_stats=1".split()
    )
    done = subprocess.run(
        [
            "unshare",
            "--net",
            "--map-root-user",
            fuzzer,
            *flags,
            f"-artifact_prefix={fuzzer}-{name}-",
            "corpus",
        ],
        cwd=folder,
        env={
            "PATH": os.environ["PATH"],
            "SHARDFEED_FUZZ": name,
            "LSAN_OPTIONS": f"suppressions={HERE / 'known_leaks.txt'}",
            "WDS_SECURE": "1",
            "MSC_CONFIG": "msc.yaml",
            "A": "a",
        },
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    log = done.stderr.decode(errors="replace")
    runs = log.partition("number_of_executed_units:")[2].split()[:1]
    print(f"{name}: {log[-5000:] if done.returncode else runs[0] + ' inputs'}", flush=True)
    return done.returncode


def main():
    fuzzer, seconds = Path(sys.argv[1]).resolve(), int(sys.argv[2])
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as folder,
        ThreadPoolExecutor(os.cpu_count()) as pool,
    ):
        os.chdir(folder)
        seeds = make_seeds()
        return any(
            list(pool.map(lambda n: fuzz(fuzzer, seconds, n, seeds[n]), sys.argv[3:] or seeds))
        )


if __name__ == "__main__":
    sys.exit(main())

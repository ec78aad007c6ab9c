"""Programs for webdataset, run unchanged; the native switch; and the decoders of other packages."""

import functools
import io
import json
import os
import sys
import wave
from pathlib import Path

import av
import cbor
import msgpack
import numpy as np
import pytest
import torch
import webdataset
from kit import make_tar, run, write
from pictures import photograph, saved
from PIL import Image
from torchvision import transforms as t

import shardfeed
import shardfeed.wds as wds

JOB = Path(__file__).parent / "jobs/clip_and_timm_job.py"
OLD_WEBDATASET = f"{sys.prefix}/webdataset-0.2.86"  # .ci/run puts it there


def python(*words, has_old_webdataset=False, **env):
    if has_old_webdataset:
        env["PYTHONPATH"] = f"{OLD_WEBDATASET}:{os.environ['PYTHONPATH']}"
    return run(*words, program=sys.executable, env=env)


def test_open_clip_and_timm_train_unchanged_on_the_same_samples():
    for shard in range(4):
        members = []
        for n in range(shard * 6, shard * 6 + 6):
            image = saved(photograph(n, 60, 50), "JPEG")
            members += [(f"{n}.jpg", image), (f"{n}.txt", b"a %d" % n), (f"{n}.cls", b"%d" % n)]
        make_tar(f"d/s-{shard}.tar", members)
    # open_clip's own shuffle of samples has no seed.
    env = {"OPENCLIP_WDS_SAMPLE_SHUFFLE_SIZE": "1", "OMP_NUM_THREADS": "1"}
    python(JOB, "theirs", has_old_webdataset=True, **env)
    python("-m", "shardfeed.wds", JOB, "ours", **env)
    python("-m", "shardfeed.wds", "--native", JOB, "native", **env)
    theirs, ours, native = (
        json.loads(Path(f"{name}.json").read_text()) for name in ("theirs", "ours", "native")
    )
    assert [each.pop("package") for each in (theirs, ours)] == ["webdataset", "shardfeed.wds"]
    assert ours == theirs and len(ours["clip"]) == len(ours["timm"]) == 12
    (texts, means), (native_texts, native_means) = (
        zip(*each["clip"], strict=True) for each in (ours, native)
    )
    assert native_texts == texts and native["timm"] == ours["timm"]
    assert 0 < np.abs(np.subtract(native_means, means)).max() < 0.2  # the crops are other draws


DIFFERENCES = """
import sys
sys.modules["torch"] = None  # it is slow to import
import webdataset as w
from webdataset.tariterators import tar_file_expander, url_opener
urls = "s-{0..3}.tar"
shards = lambda: w.SimpleShardList(urls)
for result in (
    [w.__version__],
    tar_file_expander(url_opener(shards())),
    w.WebDataset(urls),
    w.WebDataset(urls).select(lambda sample: False),
    w.WebDataset(urls, w.warn_and_continue, False, False, True, detshuffle=True),
    w.WebDataset(urls).to_tuple("__key__", "txt").batched(3),
    (shard["url"] for shard in w.ResampledShards(urls, 9, lambda: 5, True)),
    w.cached_tarfile_to_samples(cache_dir="c")([{"url": "pipe:cat s-0.tar"}]),
    w.maybe_cached_tarfile_to_samples(None)(shards()),
    [open(w.cache.get_file_cached("s-1.tar", cache_dir="c"), "rb").read(9)],
):
    print([sorted(item.items()) if isinstance(item, dict) else item for item in result])
"""


def test_it_follows_0_2_86_when_asked_or_when_that_is_installed():
    for shard in range(4):
        make_tar(f"s-{shard}.tar", [f"{shard}a.txt", f"{shard}b.txt"])
    script = write("script.py", DIFFERENCES)
    theirs = python(script, has_old_webdataset=True).out
    assert python("-m", "shardfeed.wds", "--version", "0.2.86", script).out == theirs
    assert python("-m", "shardfeed.wds", script, has_old_webdataset=True).out == theirs


def test_install_refuses_once_webdataset_has_been_imported():
    with pytest.raises(shardfeed.UsageError, match="imported already"):
        wds.install()
    assert sys.modules["webdataset"] is webdataset


EVAL = [t.Resize(24), t.CenterCrop(24), t.ToTensor(), t.Normalize((0.5,) * 3, (0.5,) * 3)]


def make_images():
    """Five usable images, of which the library takes three; a cut one; and one that is none."""
    picture = photograph(0, 60, 50)
    jpeg = saved(picture, "JPEG")
    grey, clear = (Image.open(io.BytesIO(jpeg)).convert(mode) for mode in ("L", "RGBA"))
    files = {"a.jpg": jpeg, "b.png": saved(picture, "PNG"), "c.jpg": saved(picture, "WEBP")}
    files |= {"d.jpg": saved(grey, "JPEG"), "e.png": saved(clear, "PNG")}
    files |= {"f.jpg": jpeg[: len(jpeg) * 3 // 4], "g.jpg": b"<html>"}
    make_tar("a.tar", files.items())


def decoded(errors):
    samples = wds.WebDataset("a.tar", shardshuffle=False)
    return samples.decode("pil", handler=lambda error: errors.append(error) or True)


def blacken(sample):
    sample["image"].paste((0, 0, 0), (0, 0, 30, 30))
    return True


PIPELINES = {
    "tuple": lambda d: d.to_tuple("jpg;png", "__key__").map_tuple(t.Compose(EVAL), None),
    "dict": lambda d: d.rename(image="jpg;png").map_dict(image=t.Compose(EVAL)).to_tuple("image"),
    "pil": lambda d: d.to_tuple("jpg;png").map_tuple(t.Compose(EVAL[:2])),
    "rest": lambda d: d.to_tuple("jpg;png").map_tuple(t.Compose([*EVAL[:2], np.array])),
}


@pytest.fixture
def native_calls(monkeypatch):
    """The results of the library's decoder."""
    results, plain = [], shardfeed._core.decoder_apply
    monkeypatch.setattr(
        shardfeed._core, "decoder_apply", lambda *args: results.append(plain(*args)) or results[-1]
    )
    return results


@pytest.mark.parametrize("name", PIPELINES)
def test_the_native_switch_gives_the_same_images_and_skips(name, monkeypatch, native_calls):
    make_images()
    errors, native_errors = [], []
    expected = list(PIPELINES[name](decoded(errors)))
    assert not native_calls
    monkeypatch.setenv("WDS_NATIVE", "1")
    found = list(PIPELINES[name](decoded(native_errors)))
    assert (len(native_calls), len(found), len(errors), len(native_errors)) == (3, 5, 2, 2)
    for (one, *rest), (other, *other_rest) in zip(expected, found, strict=True):
        assert type(one) is type(other) and rest == other_rest
        one, other = np.asarray(one), np.asarray(other)
        level = 1 if one.dtype == np.uint8 else 2 / 255
        assert one.dtype == other.dtype and np.abs(one - other.astype(float)).mean() < 2 * level


@pytest.mark.parametrize("max_pixels, usable", [(None, 5), (3000, 5), (2999, 0)])
def test_open_clips_decoder_skips_the_same_images(max_pixels, usable, monkeypatch, native_calls):
    from open_clip_train.data import decode_pil_rgb

    make_images()
    errors, decode = [], functools.partial(decode_pil_rgb, max_pixels=max_pixels)
    samples = wds.WebDataset("a.tar", shardshuffle=False).rename(image="jpg;png")
    samples = samples.map_dict(image=decode, handler=lambda error: errors.append(error) or True)
    samples = samples.map_dict(image=t.Compose(EVAL))
    expected = [sample["image"] for sample in samples]
    monkeypatch.setenv("WDS_NATIVE", "1")
    found = [sample["image"] for sample in samples]
    assert len(found) == usable and len(native_calls) == (4 if usable else 0)
    assert all(
        (one - other).abs().mean() < 4 / 255 for one, other in zip(expected, found, strict=True)
    )
    kinds = list(map(type, errors))
    assert kinds[: 7 - usable] == kinds[7 - usable :]


def test_an_image_that_a_stage_has_changed_is_left_to_pillow(monkeypatch, native_calls):
    make_tar("a.tar", [("a.jpg", saved(photograph(0, 60, 50), "JPEG"))])
    samples = decoded([]).rename(image="jpg").select(blacken).map_dict(image=t.Compose(EVAL))
    (expected,) = samples
    monkeypatch.setenv("WDS_NATIVE", "1")
    (found,) = samples
    assert torch.equal(found["image"], expected["image"]) and not native_calls


def test_native_draws_follow_torchs_seed(monkeypatch):
    make_tar("a.tar", [(f"{n}.jpg", saved(photograph(0, 60, 50), "JPEG")) for n in range(4)])
    monkeypatch.setenv("WDS_NATIVE", "1")
    samples = decoded([]).map_dict(jpg=t.RandomResizedCrop(8))
    runs = []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        runs.append([sample["jpg"].tobytes() for sample in samples])
    assert runs[0] == runs[1] and len({*runs[0], *runs[2]}) == 8


def test_the_switch_warns_where_it_cannot_help(monkeypatch):
    make_images()
    monkeypatch.setenv("WDS_NATIVE", "1")
    with pytest.warns(shardfeed.DataWarning, match="Pillow decodes these"):
        assert len(list(decoded([]).map(lambda sample: sample))) == 5


def test_messagepack_and_cbor_are_decoded_as_by_webdataset():
    value = {"a": [1, 2.5, "é", b"\xff", None]}
    make_tar("a.tar", [("k.mp", msgpack.packb(value)), ("k.cbor", cbor.dumps(value))])
    with wds.TarWriter("b.tar") as sink:
        sink.write({"__key__": "k", "mp": value, "cbor": value})
    for package in wds, webdataset:
        samples = package.WebDataset("{a,b}.tar", shardshuffle=False).decode()
        assert list(samples.to_tuple("mp", "cbor")) == [(value, value)] * 2


TONE = (np.sin(np.arange(3200) / 9)[:, None] * [9000, -4000]).astype("<i2")


def encoded(container, frames=()):
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        if len(frames):
            video = output.add_stream("mpeg4", rate=10, width=32, height=16)
        sound = output.add_stream("flac", rate=8000, layout="stereo")
        for frame in frames:
            output.mux(video.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        if len(frames):
            output.mux(video.encode())
        frame = av.AudioFrame.from_ndarray(TONE.reshape(1, -1), format="s16", layout="stereo")
        frame.rate, frame.pts = 8000, 0
        output.mux(sound.encode(frame) + sound.encode())
    return file.getvalue()


def test_sound_and_video_are_decoded():
    with wave.open("a.wav", "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(TONE.tobytes())
    frames = np.full((4, 16, 32, 3), (200, 100, 0), "uint8") + np.uint8([0, 10, 20, 30]).reshape(
        4, 1, 1, 1
    )
    members = [("k.wav", Path("a.wav").read_bytes()), ("k.flac", encoded("flac"))]
    make_tar("a.tar", [*members, ("k.mp4", encoded("mp4", frames)), ("l.mp4", b"junk")])
    samples = iter(
        wds.WebDataset("a.tar", shardshuffle=False).decode(wds.torch_audio, wds.torch_video)
    )
    sample, expected = next(samples), torch.from_numpy(TONE.T / np.float32(32768))
    for sound, rate in sample["wav"], sample["flac"]:
        assert rate == 8000 and torch.equal(sound, expected)
    video, sound, rates = sample["mp4"]
    assert video.dtype == torch.uint8 and np.abs(video.numpy() - frames.astype(int)).max() < 8
    assert torch.equal(sound, expected) and rates == {"video_fps": 10, "audio_fps": 8000}
    with pytest.raises(wds.DecodingError, match="'l'"):
        next(samples)


ARRAY = np.arange(6, dtype="int16").reshape(2, 3)
CALLS = """
[cache.islocal(url) for url in ("a", "file:a", "http://h/a", "pipe:cat a")]
[(cache.magic_filetype(name), cache.check_tar_format(name)) for name in ("a.tar", "x.txt")]
[cache.url_to_cache_name(u, n) for u in ("http://h/a/b.tar?x", "pipe:c /a b", "hf://d/x") for n in (0, 1)]
cache.url_to_cache_name("pipe:" + "a/_+*{},-~:" * 20)
[s | {"stream": s["stream"].read()} for s in cache.FileCache("c")(["a.tar", "pipe:cat a.tar"])]
gopen.gopen_pipe("pipe:cat x.txt").read(), gopen.gopen_file("x.txt").read()
gopen.set_options(gopen.gopen_pipe("pipe:true"), timeout=3), gopen.set_options(3)
tenbin.bytelen(ARRAY), tenbin.roundup(65), tenbin.str64("ab"), tenbin.unstr64(25185), tenbin.magic
tenbin.decode_header(tenbin.encode_header(ARRAY, "x")), bytes(tenbin.encode_header(ARRAY))
bytes(tenbin.encode_chunks(tenbin.encode_list([ARRAY, ARRAY / 2], ["a", "b"])))
str(tenbin.read(io.BytesIO(tenbin.encode_buffer([ARRAY] * 2, ["a", "b"])), 1, True))
str(tenbin.decode_buffer(tenbin.encode_buffer([ARRAY], ["a"]), True))
utils.glob_with_braces("{x,a,no}.t*"), utils.fnmatch_with_braces("a-07.json", "[ab]-{00..10}.js?n")
utils.safe_eval("3", "{}+1"), utils.lookup_sym("join", ["os", "os.path"]), utils.lookup_sym("z", [])
utils.compute_sample_weights([(10, 1), (30, 2.0)]).tolist()
""".strip().splitlines()  # noqa: E501
REFUSED = """gopen.gopen("x.txt"); gopen.gopen("file:x.txt"); gopen.gopen("pipe:true");
gopen.gopen_pipe("pipe:true"); cache.download("pipe:true", "y"); gopen.rewrite_url("a")"""


def modules_of(package):
    names = ("cache", "gopen", "tenbin", "utils")
    return {name: sys.modules[f"{package.__name__}.{name}"] for name in names} | globals()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_the_helpers_give_what_webdatasets_do(monkeypatch):
    make_tar("a.tar", ["k.txt"])
    write("x.txt", "text")
    for call in CALLS:
        assert eval(call, modules_of(wds)) == eval(call, modules_of(webdataset)), call
    for package in wds, webdataset:
        with monkeypatch.context() as patch:
            patch.setattr(package.utils, "enforce_security", True)
            for call in REFUSED.split(";"):
                if "rewrite" in call:
                    patch.setenv("GOPEN_REWRITE", "a=b")
                with pytest.raises(ValueError):
                    eval(call.strip(), modules_of(package))


def test_the_native_switch_keeps_a_handler_that_is_given_by_position(monkeypatch):
    from open_clip_train.data import decode_pil_rgb

    make_images()
    monkeypatch.setenv("WDS_NATIVE", "1")
    samples = wds.WebDataset("a.tar", shardshuffle=False).rename(image="jpg;png")
    samples = samples.compose(wds.map_dict(wds.ignore_and_continue, image=decode_pil_rgb))
    assert len(list(samples.map_dict(image=t.Compose(EVAL)))) == 5

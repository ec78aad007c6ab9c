"""The `audio` operation, against soundfile."""

import gzip
import os
import random
import runpy
import struct
import sys

import numpy as np
import pytest
from kit import ROOT, index, make_tar, run
from sounds import (
    FORMATS,
    by_soundfile,
    encoded,
    flac_from_a_pipe,
    id3_tag,
    mp3_from_a_pipe,
    recording,
    sound,
)
from transform_kit import results_across_a_restore

import shardfeed

pytestmark = pytest.mark.filterwarnings("ignore::shardfeed.DataWarning")

WAV, FLAC, OGG, OPUS, MP3 = map(recording, FORMATS)


def shard(*files, field="snd"):
    return make_tar("a.tar", [(f"{i}.{field}", data) for i, data in enumerate(files)])


def loader(files, arguments="", **options):
    options = {"transform": f"snd | audio({arguments})", "threads": 1, **options}
    return shardfeed.Loader(shard(*files), **options)


def decoded(data, arguments="", **options):
    (sample,) = loader([data], arguments, **options)
    return sample["snd"]


def assert_same(found, expected):
    """An MP3's last bit depends on where the decoder started, and soundfile rewinds it."""
    assert found.dtype == np.float32 and found.shape == expected.shape
    assert np.abs(found - expected).max(initial=0) < 2e-7


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("kind", FORMATS)
def test_samples_equal_soundfiles(kind, channels):
    data = recording(kind, 20011, channels)
    assert_same(decoded(data), by_soundfile(data))
    assert kind == "mp3" or np.array_equal(decoded(data), by_soundfile(data))


@pytest.mark.parametrize(
    "form",
    "WAV:PCM_U8 WAV:PCM_24 WAV:PCM_32 WAV:FLOAT WAV:DOUBLE WAV:ULAW WAV:ALAW WAV:IMA_ADPCM "
    "WAV:MS_ADPCM WAV:PCM_16:BIG WAVEX:PCM_24 RF64:PCM_16 FLAC:PCM_S8 FLAC:PCM_24".split(),
)
def test_other_encodings_equal_soundfiles_whole_and_in_part(form):
    how = dict(zip(["format", "subtype", "endian"], form.split(":"), strict=False))
    data = encoded(sound(5001, 2), **how)
    assert np.array_equal(decoded(data), by_soundfile(data))
    assert np.array_equal(decoded(data, "start=0.1, seconds=0.1"), by_soundfile(data)[:, 1600:3200])
    with pytest.raises(shardfeed.Error, match="cut short"):
        decoded(data[:-40])


def test_an_encoding_that_cannot_seek_gives_its_stretch():
    data = encoded(sound(3200), 8000, format="WAV", subtype="GSM610")
    assert np.array_equal(decoded(data, "start=0.1, seconds=0.1"), decoded(data)[:, 800:1600])


def test_decode_alone_leaves_audio_as_bytes():
    source = make_tar("a.tar", [(f"a.{kind}", recording(kind)) for kind in FORMATS])
    (sample,) = shardfeed.Loader(source, decode=True, transform="wave = flac | audio")
    assert all(bytes(sample[kind]) == recording(kind) for kind in FORMATS)
    assert np.array_equal(sample["wave"], by_soundfile(FLAC))


def test_it_reads_alternatives_and_gzip_and_feeds_other_operations():
    source = make_tar("a.tar", [("a.flac", FLAC), ("b.wav.gz", gzip.compress(WAV))])
    chain = "flac;wav.gz | audio(channels=1) | to_dtype(float16)"
    (batch,) = shardfeed.Loader(source, transform=chain, batch_size=2)
    expected = np.concatenate([by_soundfile(FLAC), by_soundfile(WAV)]).astype("f2")
    assert np.array_equal(batch["flac"], expected)


def test_channels_are_averaged_or_repeated():
    for channels in 2, 6:
        data = recording("flac", 9000, channels)
        assert_same(decoded(data, "channels=1"), by_soundfile(data).mean(0))
    assert np.array_equal(decoded(FLAC, "channels=2"), by_soundfile(FLAC).repeat(2, 0))
    with pytest.raises(shardfeed.Error, match="it has 6 channels.*change `channels`"):
        decoded(data, "channels=2")


def tones(frames, rate, *hertz):
    return 0.4 * np.sin(2 * np.pi * np.array(hertz) * np.arange(frames)[:, None] / rate)


@pytest.mark.parametrize("stored", [8000, 11025, 22050, 44100, 48000, 96000])
def test_resampling_keeps_each_channels_tone_and_its_timing(stored):
    frames = stored + 7
    data = encoded(tones(frames, stored, 440, 3000), stored, format="WAV", subtype="FLOAT")
    found = decoded(data, "rate=16000")
    expected = tones(round(frames * 16000 / stored), 16000, 440, 3000).T
    assert found.shape == expected.shape and np.abs(found - expected)[:, 400:-400].max() < 1e-3
    assert np.abs(found[:, -20:]).max() > 0.2  # the filter was emptied


@pytest.mark.parametrize("quality, left", [("medium", 1e-4), ("high", 1e-5), ("very_high", 1e-6)])
def test_resampling_removes_what_the_new_rate_cannot_hold(quality, left):
    data = encoded(tones(24000, 48000, 9000), 48000, format="WAV", subtype="FLOAT")
    assert np.abs(decoded(data, f"rate=16000, quality={quality}")[:, 400:-400]).max() < left
    assert np.abs(decoded(data, "rate=16000, quality=quick")).max() > 0.1


@pytest.mark.parametrize("kind", FORMATS)
def test_a_random_stretch_is_that_part_of_the_whole(kind, capfd):
    data = recording(kind, 80000)
    whole = by_soundfile(data)[0]
    samples = list(loader([data] * 30, "channels=1, seconds=0.1, start=random, report=true"))
    starts = [round(sample["snd.start"] * 16000) for sample in samples]
    for sample, start in zip(samples, starts, strict=True):
        assert_same(sample["snd"], whole[start : start + 1600])
        assert (sample["snd.rate"], sample["snd.seconds"]) == (16000, 0.1)
    assert len(set(starts)) > 27 and min(starts) < 20000 and max(starts) > 60000
    assert_same(decoded(data, "channels=1, start=4.99"), whole[-160:])
    assert not capfd.readouterr().err


def test_fixed_stretches_and_padding():
    whole = by_soundfile(FLAC)
    assert np.array_equal(decoded(FLAC, "seconds=0.5"), whole[:, :8000])
    assert np.array_equal(decoded(FLAC, "seconds=0.5, start=center"), whole[:, 4000:12000])
    assert np.array_equal(decoded(FLAC, "seconds=2, start=random"), whole)
    assert decoded(FLAC, "start=3, rate=8000").shape == (1, 0)
    (padded,) = loader([FLAC], "seconds=1, start=0.75, pad=true, report=true")
    assert np.array_equal(padded["snd"], np.pad(whole[:, 12000:], [(0, 0), (0, 12000)]))
    assert padded["snd.seconds"] == 0.25


def test_stretches_of_any_rate_stack_and_whole_files_are_padded():
    files = [recording("flac", 9001, 2, rate) for rate in (8000, 11025, 16000, 22050)]
    (batch,) = loader(files, "rate=16000, channels=1, seconds=0.33, start=random", batch_size=4)
    assert batch["snd"].shape == (4, 5280) and np.abs(batch["snd"][:, -9:]).max(1).all()
    (batch,) = loader([*files, recording("wav", 0)], "rate=16000, channels=1", batch_size=5)
    assert list(batch["__lengths__"]["snd"]) == [18002, 13063, 9001, 6531, 0]
    assert np.array_equal(batch["snd"][2], np.pad(decoded(files[2], "channels=1"), (0, 9001)))


def test_where_sees_each_formats_duration():
    files = [recording(kind, frames) for kind in FORMATS for frames in (16000, 16001)]
    samples = list(loader(files, "channels=1", where="seconds(snd) == 1"))
    assert [sample["snd"].shape for sample in samples] == [(16000,)] * len(FORMATS)


def wav_claiming(riff, length):
    return WAV[:4] + struct.pack("<I", riff) + WAV[8:40] + struct.pack("<I", length) + WAV[44:]


ID3V1 = b"TAG" + bytes(125)
AS_PEOPLE_SAVE_THEM = {
    "WAV from ffmpeg's pipe": (wav_claiming(2**32 - 1, 2**32 - 1), WAV),
    "WAV from SoX's pipe": (wav_claiming(0x7FFFF024, 0x7FFFF000), WAV),
    "WAV that was never closed": (wav_claiming(36, 0), WAV),
    "WAV with a tag": (WAV + ID3V1, WAV),
    "FLAC from a pipe": (flac_from_a_pipe(FLAC), FLAC),
    "FLAC with tags": (id3_tag(300) + FLAC + ID3V1, FLAC),
    "Vorbis with a tag": (OGG + ID3V1, OGG),
    "Opus with a tag": (OPUS + ID3V1, OPUS),
    "MP3 with tags": (id3_tag(300) + id3_tag(9) + bytes(70) + MP3 + ID3V1, MP3),
}


@pytest.mark.parametrize("name", AS_PEOPLE_SAVE_THEM)
def test_tags_and_unfinished_headers_are_no_damage(name):
    data, plain = AS_PEOPLE_SAVE_THEM[name]
    assert_same(decoded(data), by_soundfile(plain))
    assert_same(decoded(data, "seconds=0.5, start=center"), by_soundfile(plain)[:, 4000:12000])


@pytest.mark.parametrize("loud_first", [True, False])
def test_an_mp3_that_does_not_state_its_length_is_read_to_its_end(loud_first):
    """libsndfile guesses the length from the first packet's size."""
    parts = [sound(16000), np.zeros((48000, 1))]
    data = encoded(np.concatenate(parts if loud_first else parts[::-1]), format="MP3")
    (count,) = struct.unpack_from(">I", data, data.index(b"Xing") + 8)
    found, delay = decoded(mp3_from_a_pipe(data)), 1105
    assert found.shape == (1, count * 576)
    assert_same(found[:, delay : delay + 64000], by_soundfile(data))
    assert_same(decoded(mp3_from_a_pipe(data), "start=3"), found[:, 48000:])


@pytest.mark.parametrize("kind", FORMATS)
def test_a_cut_is_an_error_wherever_it_and_the_stretch_fall(kind):
    data = recording(kind, 80000)
    sizes = [*range(0, 200, 7), *range(201, len(data), len(data) // 9), len(data) - 1]
    for arguments in "", "seconds=0.01":
        skipping = loader([*(data[:size] for size in sizes), data], arguments, on_error="skip")
        assert [sample["__key__"] for sample in skipping] == [str(len(sizes))]
        assert skipping.counters["skipped_samples"] == len(sizes)
    with pytest.raises(shardfeed.Error, match="a.tar.*'snd'.*cut short.*`audio-damaged=keep`"):
        decoded(data[:-100])


@pytest.mark.parametrize("kind", FORMATS)
def test_keep_gives_the_sound_before_a_cut(kind):
    data = recording(kind, 80000)
    keeping = loader([data[: len(data) * 3 // 4], data], "channels=1", audio_damaged="keep")
    cut, whole = (sample["snd"] for sample in keeping)
    assert np.array_equal(cut[:32000], whole[:32000]) and not cut[64000:].any()
    assert keeping.counters["damaged_audio"] == 1


def with_a_hole(data):
    middle = len(data) // 2
    return data[:middle] + bytes(900) + data[middle + 900 :]


@pytest.mark.parametrize("kind", ["flac", "ogg", "opus", "mp3"])
def test_a_hole_is_an_error(kind):
    with pytest.raises(shardfeed.Error, match="the audio is damaged"):
        decoded(with_a_hole(recording(kind, 80000)))


def test_check_finds_damage_outside_the_stretch():
    data = with_a_hole(recording("flac", 80000))
    assert decoded(data, "seconds=0.1").shape == (1, 1600)
    done = run("check", shard(data), "--transform", "snd | audio(seconds=0.1)", status=1)
    assert "the audio is damaged" in done.out + done.err


@pytest.mark.parametrize(
    "data, words",
    [
        (b"", "not a WAV, FLAC"),
        (b"<html>Not Found</html>", "not a WAV, FLAC"),
        (encoded(sound(9), format="AIFF"), "not a WAV, FLAC"),
        (WAV[:20] + b"\x77\x77" + WAV[22:], "WAV header is damaged"),
        (OGG + OGG, "several files joined together"),
        (MP3 + MP3, "longer than its header says"),
        (mp3_from_a_pipe(MP3)[:-9], "cut short"),
        (flac_from_a_pipe(FLAC)[:-900], "cut short"),
        (recording("wav", 9, 1, 7), "its rate is 7 Hz"),
    ],
)
def test_what_cannot_be_read_whole_is_an_error(data, words):
    with pytest.raises(shardfeed.Error, match=words):
        decoded(data, "rate=16000")


def test_a_field_that_is_no_file_is_an_error():
    with pytest.raises(shardfeed.Error, match="takes an audio file"):
        list(shardfeed.Loader(shard(b"words", field="txt"), transform="txt | audio"))


def test_max_decoded_size_bounds_what_is_decoded_and_the_result():
    assert decoded(FLAC, max_decoded_size=64000).shape == (1, 16000)
    assert decoded(FLAC, "seconds=0.1", max_decoded_size=6400).shape == (1, 1600)
    for data, arguments in [
        (recording("flac", 16001), ""),
        (recording("flac", 16001), "rate=8000"),
        (flac_from_a_pipe(recording("flac", 16001)), "seconds=0.1"),
        (FLAC[:21] + b"\xff" * 5 + FLAC[26:], ""),  # it claims 2**36 frames
        (FLAC, "rate=48000"),
        (FLAC, "channels=2"),
        (FLAC, "seconds=1e6, pad=true"),
    ]:
        with pytest.raises(shardfeed.Error, match="max-decoded-size"):
            decoded(data, arguments, max_decoded_size=64000)


def test_random_damage_never_crashes():
    rng, files = random.Random(0), []
    for kind in [*FORMATS] * 20:
        data = bytearray(recording(kind))
        for _ in range(3):
            data[rng.randrange(rng.choice([60, len(data)]))] = rng.randrange(256)
        files.append(bytes(data))
    options = {"on_error": "skip", "audio_damaged": "keep", "max_decoded_size": "1M"}
    keeping = loader(files, "rate=8000, channels=1, seconds=0.2, start=random", **options)
    assert 30 < len(list(keeping)) == 100 - keeping.counters["skipped_samples"] < 100


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("rate=16", "from 1000 to 768000"),
        ("channels=0", "from 1 to 1024"),
        ("seconds=-1", "`seconds` of `audio`"),
        ("start=random", "add `seconds`"),
        ("pad=true", "add `seconds`"),
        ("seconds=1, start=middle", "one of random"),
        ("quality=best", "one of quick"),
        ("p=0.5", "cannot be left to chance"),
    ],
)
def test_a_mistake_is_reported_when_the_loader_opens(arguments, words):
    with pytest.raises(shardfeed.Error, match=words):
        loader([WAV], arguments)


@pytest.mark.parametrize("source, ranks", [("a.tar", 1), ("m.json", 3)])
def test_a_restored_run_has_the_same_stretches_on_any_threads_and_ranks(source, ranks):
    index(shard(*[WAV, FLAC, OGG, OPUS] * 6))
    options = {
        "transform": "snd | audio(8000, 1, seconds=0.1, start=random)",
        "shuffle": "window",
    }

    def results(batches):
        return {
            key: row.tobytes()
            for batch in batches
            for key, row in zip(batch["__key__"], batch["snd"], strict=True)
        }

    unbroken = shardfeed.Loader(source, batch_size=6, threads=1, **options)
    whole = results(unbroken)
    found = results_across_a_restore(results, source, ranks, options)
    assert found == whole and len(set(whole.values())) == 24
    unbroken.set_epoch(1)
    assert not set(results(unbroken).values()) & set(whole.values())


def test_openmps_settings_do_not_tie_the_program_to_one_core():
    code = """
import os, shardfeed
(sample,) = shardfeed.Loader("a.tar", transform="snd | audio(8000, 1)", threads=1)
print(len(sample["snd"]), os.sched_getaffinity(0))
"""
    shard(WAV)
    python = os.environ.get("INTERPRETER", sys.executable)
    done = run("-c", code, program=python, env={"OMP_PROC_BIND": "true"})
    assert done.out == f"8000 {os.sched_getaffinity(0)}\n"


def test_the_speech_recipe_runs(monkeypatch, capsys):
    members = [("a.flac", recording("flac", 8000, 2, 8000)), ("a.txt", b"hello")]
    members += [("b.mp3", recording("mp3", 32000)), ("b.txt", b"hello")]
    monkeypatch.setattr(sys, "argv", ["speech", make_tar("a.tar", members)])
    recipe = runpy.run_path(ROOT / "examples/recipes/speech.py", run_name="__main__")
    assert capsys.readouterr().out == "(2, 32000) [16000, 32000] hello\n"
    (batch,) = recipe["make_loader"]("a.tar", recipe["STRETCHES"])
    assert batch["wave"].shape == (2, 48000)

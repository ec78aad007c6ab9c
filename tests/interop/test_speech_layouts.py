"""Shards that Lhotse wrote, the lengths of real recordings, and wids on a view."""

import json
from pathlib import Path

import lhotse
import numpy as np
import pytest
import soundfile
import wids
from kit import index, keys, make_shards, make_tar, run

import shardfeed


def noise(frames, channels=1):
    return np.random.default_rng(0).uniform(-0.3, 0.3, (frames, channels))


@pytest.mark.parametrize("options", [{"shuffle": "global"}, {"plan": "none", "shuffle": "window"}])
def test_lhotse_shar_loads_with_its_transcripts(options):
    cuts = []
    for i in range(11):
        soundfile.write(f"r{i}.wav", noise(1600 * (i + 1)), 16000)
        cut = lhotse.Recording.from_file(f"r{i}.wav").to_cut()
        cut.supervisions = [
            lhotse.SupervisionSegment(
                f"s{i}", cut.recording_id, 0, cut.duration, text=f"sagt {i} ü"
            )
        ]
        cuts.append(cut)
    Path("shar").mkdir()
    lhotse.CutSet.from_cuts(cuts).to_shar("shar", fields={"recording": "flac"}, shard_size=4)
    loader = shardfeed.Loader(
        index("shar/recording.*.tar"),
        join="cut=shar/cuts.*.jsonl.gz",
        where="seconds(flac) == cut.json.duration and cut.json.duration > 0.25",
        **options,
    )
    found = {
        s["__key__"]: json.loads(bytes(s["cut.json"]))["supervisions"][0]["text"] for s in loader
    }
    assert found == {cut.id: cut.supervisions[0].text for cut in cuts[2:]}


@pytest.mark.parametrize(
    "format, subtype",
    [
        ("WAV", "PCM_16"),
        ("WAV", "FLOAT"),
        ("WAVEX", "PCM_24"),
        ("RF64", "PCM_16"),
        ("FLAC", "PCM_16"),
        ("OGG", "VORBIS"),
        ("OGG", "OPUS"),
        ("MP3", "MPEG_LAYER_III"),
    ],
)
def test_seconds_agrees_with_soundfile(format, subtype):
    members = []
    for rate, channels in (16000, 1), (48000, 2):
        soundfile.write("a", noise(31234, channels), rate, subtype, format=format)
        members += [
            (f"{rate}.audio", Path("a").read_bytes()),
            (f"{rate}.json", repr(soundfile.info("a").duration).encode()),
        ]
    where = "-1e-4 < seconds(audio) - json < 1e-4"
    assert keys(make_tar("a.tar", members), "--where", where) == ["16000", "48000"]


def test_wids_refuses_a_view():
    make_shards("a", [9])
    run("select", "a-0.tar", "--fraction", "0,0.5", "-o", "v.json")
    with pytest.raises((AssertionError, KeyError, ValueError)):
        wids.ShardListDataset(str(Path("v.json").resolve()), cache_dir="cache")

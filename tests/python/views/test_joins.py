"""Side-cars, on both paths."""

import gzip
import json
import random

import pytest
from kit import keys, run, write
from view_kit import content, global_batches, keys_read, make_dataset, read, write_samples

import shardfeed

WAYS = [
    {},
    {"shuffle": "global"},
    {"shuffle": "window", "lanes": 4},
    {"plan": "none"},
    {"plan": "none", "shuffle": "window", "shuffle_buffer": "8K"},
    {"plan": "none", "epoch_size": 200, "rank": 2, "world_size": 5},
]
SUFFIXES = [".tar", ".tar.gz", ".jsonl", ".jsonl.gz", ".json"]


def caption_of(key):
    return json.dumps({"id": key, "text": f"about {key}", "odd": int(key[-1]) % 2}).encode()


def write_sidecars(shards, suffix, arrange=list):
    for number, shard in enumerate(shards):
        names, path = arrange([each["__key__"] for each in shard]), f"s-{number}{suffix}"
        lines = b"".join(caption_of(key) + b"\r\n" for key in names)
        if ".tar" in suffix:
            write_samples(path, [{"__key__": key, "json": caption_of(key)} for key in names])
        else:
            write(path, gzip.compress(lines) if suffix.endswith("gz") else lines)
    return f"s-{{0..{len(shards) - 1}}}{suffix}"


def with_captions(samples, name="new.json"):
    return [each | {name: caption_of(each["__key__"])} for each in samples]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("is_in_order", [True, False])
def test_each_sample_gets_its_own_fields_under_any_shuffle(suffix, is_in_order):
    shards = make_dataset("a", [25, 1, 30])
    arrange = list if is_in_order else lambda names: random.Random(0).sample(names, len(names))
    pattern = write_sidecars(shards, suffix, arrange)
    by_key = {each["__key__"]: each for each in with_captions(sum(shards, []))}
    for options in WAYS:
        found = read("a.json", join={"new": pattern}, **options)
        assert found == [by_key[each["__key__"]] for each in found], options
        assert sorted(map(str, found)) == sorted(map(str, by_key.values())) or "rank" in options
    dataset = shardfeed.Dataset("a.json", join=pattern)
    assert content(dataset[-1]) == with_captions(shards[-1], "json")[-1]


@pytest.mark.parametrize("suffix", [".tar", ".jsonl.gz"])
@pytest.mark.parametrize("plan", ["auto", "none"])
def test_a_missing_key_names_both_files_or_leaves_the_field_absent(suffix, plan):
    shards = make_dataset("a", [6, 6])
    pattern = write_sidecars(shards, suffix, lambda names: [k for k in names if k != "a1-2"])
    options = {"join": f"new={pattern}", "plan": plan}
    with pytest.raises(shardfeed.FieldError, match=f"a-1.tar.*a1-2.*s-1{suffix}"):
        read("a.json", **options)
    wanted = with_captions(sum(shards, []))
    del wanted[8]["new.json"]
    assert read("a.json", join_missing="absent", **options) == wanted
    with pytest.warns(shardfeed.DataWarning):
        assert read("a.json", on_error="skip", **options) == wanted[:8] + wanted[9:]
    with pytest.raises(shardfeed.FieldError, match="a-0.tar.*s-1"):
        read("a.json", join=f"s-1{suffix}::s-0{suffix}", plan=plan)
    with pytest.raises(shardfeed.NotFoundError, match="x-0.*side-car of .*a-0.tar"):
        read("a.json", join=f"x-{{0,1}}{suffix}", join_missing="absent", plan=plan)
    with pytest.raises(shardfeed.UsageError, match="1 side-cars for 2 shards"):
        read("a.json", join=f"s-0{suffix}", plan=plan)


@pytest.mark.parametrize("plan", ["auto", "none"])
def test_fields_where_and_transforms_see_the_joined_sample(plan):
    shards = make_dataset("a", [6, 6])
    shardfeed.index(write_sidecars(shards, ".tar"), "s.json", offsets_dir="elsewhere")
    options = {"join": "new=s.json", "plan": plan}
    assert list(read("a.json", fields="new.json,bin", **options)[0]) == [
        "__key__",
        "new.json",
        "bin",
    ]
    loader = shardfeed.Loader(
        "a.json",
        where="new.json.odd == 1 and json.n > 3",
        fields="new.json",
        transform="text = new.json | get(text)",
        **options,
    )
    assert [sample["text"] for sample in loader] == ["about a0-5", "about a1-5"]
    with pytest.raises(shardfeed.FieldError, match="no field 'npy'"):
        read("a.json", fields="bin,npy", **options)


def test_a_view_keeps_its_joins_and_resumes_with_them():
    shards = make_dataset("a", [40, 40])
    pattern = write_sidecars(shards, ".jsonl", lambda names: names[1:])
    join = ["--join", f"new={pattern}", "--join-missing", "absent"]
    run("select", "a.json", *join, "--where", "new.json.odd == 1", "-o", "v.json")
    wanted = with_captions(sum(shards, []))[1::2]
    assert read("v.json") == read("v.json", plan="none") == wanted
    assert "new.json" in run("check", "v.json").out
    # Side-cars that were written from the view have only its samples.
    picked = write_sidecars([shard[1::2] for shard in shards], ".tar")
    assert read("v.json", join=picked) == with_captions(wanted, "json")
    first, state = global_batches("v.json", 4, 12, steps=1, shuffle="window")
    rest, _ = global_batches("v.json", 3, 12, state, shuffle="window")
    assert first + rest == global_batches("v.json", 1, 12, shuffle="window")[0]
    options = ["a-?.tar", *join, "--shuffle", "window", "--shuffle-buffer", "8K"]
    first = keys(*options, "--limit", 33, "--save-state", "s")
    assert first + keys(*options, "--load-state", "s") == keys(*options)


@pytest.mark.filterwarnings("ignore:some shards have no offsets")
@pytest.mark.parametrize("suffix", [".tar", ".jsonl.gz"])
@pytest.mark.parametrize("plan", ["auto", "none"])
def test_a_spec_joins_remote_side_cars_through_the_cache(server, suffix, plan):
    shards, others = make_dataset("a", [5, 5]), make_dataset("b", [3])
    datasets = [{"shards": "a.json", "join": f"new={write_sidecars(shards, suffix)}"}]
    spec = {"buckets": server.url, "datasets": [*datasets, {"shards": "b.json"}]}
    write("spec.json", json.dumps(spec))
    options = ["spec.json", "--cache-dir", "cache", "--plan", plan, "--retries", 0]
    wanted = sorted(with_captions(sum(shards, [])) + others[0], key=str)
    assert sorted(read(spec, plan=plan), key=str) == wanted
    listing = run("ls", *options).out
    server.stop()
    assert run("ls", *options).out == listing


def test_a_line_is_joined_by_a_file_name_or_a_member_of_choice():
    write_samples("a.tar", [{"__key__": "x_1", "wav": b""}, {"__key__": "7", "wav": b""}])
    lines = [
        {"id": 1, "audio_filepath": "x_1.wav", "n": "x_1"},
        {"audio_filepath": "7.wav", "n": 7},
    ]
    write("m.json", "\n\n".join(map(json.dumps, lines)).encode("utf-16"))
    for member in "auto", "n":
        assert [
            json.loads(s["json"]) for s in read("a.tar", join="m.json", join_key=member)
        ] == lines
    for text, message in ('{"n": 1}', "join-key"), ('\r\n{"id": "x_1",', "m.json.*2"):
        write("m.json", text)
        with pytest.raises(shardfeed.FormatError, match=message):
            keys_read("a.tar", join="m.json")


@pytest.mark.parametrize("plan", ["auto", "none"])
def test_a_number_matches_a_key_with_zeros_before_it_but_text_does_not(plan):
    write_samples("a.tar", [{"__key__": key, "cls": b"1"} for key in ("000", "007", "008")])
    write("a.jsonl", '{"key": 7}\n{"key": "8"}\n{"key": 0}\n')
    shardfeed.index("a.tar", "a.json")
    loader = shardfeed.Loader("a.json", join="a.jsonl", join_missing="absent", plan=plan)
    assert [sample.get("json") for sample in loader] == [b'{"key": 0}', b'{"key": 7}', None]


@pytest.mark.parametrize("plan", ["auto", "none"])
def test_a_join_that_matches_nothing_warns(plan):
    write_sidecars(make_dataset("d", [3, 4]), ".jsonl")
    joins = {"right": ["s-0.jsonl", "s-1.jsonl"], "swapped": ["s-1.jsonl", "s-0.jsonl"]}
    with pytest.warns(shardfeed.DataWarning, match="matched none"):
        samples = list(shardfeed.Loader("d.json", join=joins, join_missing="absent", plan=plan))
    assert [("right.json" in each, "swapped.json" in each) for each in samples] == [
        (True, False)
    ] * 7


@pytest.mark.parametrize("plan", ["auto", "none"])
def test_a_datasets_own_rules_apply_to_its_side_cars(plan):
    shards = make_dataset("a", [4])
    dataset = {"shards": "a.json", "join": f"new={write_sidecars(shards, '.tar')}"}
    renamed = read({"datasets": [dataset | {"rename": [r"json$=txt"]}]}, plan=plan)
    assert [set(each) for each in renamed] == [{"__key__", "bin", "txt", "new.txt"}] * 4
    odd = read({"datasets": [dataset | {"where": "new.json.odd == 1"}]}, plan=plan, fields="bin")
    assert [each["__key__"] for each in odd] == ["a0-1", "a0-3"]

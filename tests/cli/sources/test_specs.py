"""Spec files, and mixing by weight."""

import collections
import json
import os
import shutil

import jsonschema
import pytest
import yaml
from kit import ROOT, counters, keys, make_shards, make_tar, rows, run, shards, write

SPEC = """\
prefix: s3://               # put before every URL
buckets: shared-bucket/
datasets:
  - name: web
    buckets: [corpus/web]
    shards: ["a-{000..099}.tar", "b-{00..09}.tar"]
    choose: 20
  - name: books
    shards: books-{0..9}.tar
    resample: 30
"""
SCHEMA = json.loads((ROOT / "specs/spec.schema.json").read_text())


def test_an_epoch_is_the_picks_shuffled_together():
    got = shards(write("a.yaml", SPEC))
    web = [url for url in got if url.startswith("s3://corpus/web/")]
    books = [url for url in got if url.startswith("s3://shared-bucket/books-")]
    assert (len(web), len(set(web)), len(books), len(got)) == (20, 20, 30, 50)
    assert got not in (web + books, books + web)
    assert set(got) != set(shards("a.yaml", "--epoch", 1))
    assert set(got) != set(shards("a.yaml", "--seed", 1))
    assert shards("a.yaml", "--rank", 2, "--world-size", 3) == got[2::3]


ANCHORED = """\
%YAML 1.1
---
x-common: &common {buckets: corpus/web/, choose: 3, name: web}
prefix: "s3://"
buckets: [shared-bucket]
datasets:
- <<: [*common]
  choose: "20"
  resample: -1
  shards:
  - a-{000..099}.tar
  - >
    b-{00..09}.tar
- {name: books, shards: 'books-{0..9}.tar', resample: 3e1, choose: null}
...
"""


@pytest.mark.parametrize(
    "data",
    [
        SPEC.replace("\n", "\r\n").encode(),
        SPEC.encode("utf-8-sig"),
        SPEC.encode("utf-16"),
        SPEC.encode("utf-16-be"),
        SPEC.rstrip().encode(),
        (SPEC + "---\n").encode(),
        ANCHORED.encode(),
        json.dumps(yaml.safe_load(SPEC), indent="\t").encode(),
        json.dumps(yaml.safe_load(SPEC), separators=(",", ":")).encode("utf-8-sig"),
    ],
    ids="crlf bom utf16 utf16-no-bom no-newline empty-document anchors json-tabs json".split(),
)
def test_any_ordinary_way_of_saving_a_spec_works(data):
    assert shards(write("b.YML", data)) == shards(write("a.yaml", SPEC))


def test_a_spec_can_come_from_a_url():
    expected = shards(write("a b.yaml", SPEC))
    assert shards("file:a%20b.yaml") == shards("pipe:cat a*.yaml") == expected


@pytest.mark.parametrize(
    "dataset, place, words",
    [
        ("shards: a\n  chose: 1", "3:3", "did you mean `choose`"),
        ("shards: a\n  colour: 1", "3:3", "the keys are: shards, name"),
        ("shards: a\n  shards: b", "3:3", "duplicate key `shards`"),
        ("shards: a\n  choose: 1\n  resample: 1", "4:13", "both"),
        ("shards: a{1,2}\n  choose: 3", "3:11", "only 2 shards"),
        ("shards: a\n  choose: 0", "3:11", "at least 1"),
        ("shards: a\n  choose: many", "3:11", "whole number"),
        ("shards: a\n  choose:", "3:10", "an empty one"),
        ("shards: |\n    a\n    b", "2:11", "use a list"),
        ("shards: a\n  choose: [1]", "3:11", "not a list"),
        ("shards: {a,b}", "2:11", "in quotes"),
        ("shards: {0..9}.tar", "2:17", "in quotes"),
        ("shards: [a-{0..9}.tar]", "2:14", "in quotes"),
        ("shards: *.tar", "2:12", "in quotes"),
        ("shards: a\n\tname: b", "3:1", "tabs"),
        ("shards: 'a{1,2'", "2:11", "unbalanced"),
        ("shards: $UNSET/a", "2:11", "neither UNSET nor WDS_UNSET"),
        ("shards: []", "2:11", "no shard"),
        ("shards: a\n  buckets: 'b{1,2}'", "3:12", "move the braces"),
        ("name: a", "2:3", "no `shards`"),
        ("a.tar", "2:3", "must be a mapping"),
        ("shards: a\n  weight: -1", "3:11", "`weight` cannot"),
        ("shards: a\n  weight: 0,5", "3:11", "`weight` cannot"),
        ("shards: a\n  weight: 0", "2:1", "every `weight` is 0"),
        ("shards: a\n  weight: 1\n- shards: b", "4:3", "only some"),
        ("shards: a\nexhausted: stop", "3:12", "add weights"),
        ("shards: a\n---\ndatasets: []", "4:1", "second document"),
    ],
)
def test_a_mistake_is_reported_with_its_line_and_column(dataset, place, words):
    message = run("shards", write("a.yaml", f"datasets:\n- {dataset}\n"), status=1).err
    assert f"a.yaml:{place}: " in message and words in message


def bomb(use):
    levels = [f"x-{i}: &a{i} {use(f'*a{i - 1}')}\n" for i in range(1, 30)]
    return "x-0: &a0 {shards: a}\n" + "".join(levels) + "datasets: [*a29]"


@pytest.mark.parametrize(
    "text, words",
    [
        (bomb(lambda alias: f"[{', '.join([alias] * 9)}]"), "aliases expand"),
        (bomb(lambda alias: f"{{<<: [{', '.join([alias] * 9)}]}}"), "aliases expand"),
        ("datasets: [&a {<<: *a}]", "themselves"),
        ("datasets: " + "[" * 200_000, "too deeply"),
        ("x-a: [" + "".join(f"&a{i} 1," for i in range(50_000)) + "]", "too many"),
        ("", "needs `datasets`"),
        (b"datasets: # caf\xe9\n", "UTF-8"),
    ],
    ids="lists merges cycle deep anchors empty latin1".split(),
)
def test_a_hostile_or_empty_file_is_a_quick_error(text, words):
    assert words in run("shards", write("a.yaml", text), status=1).err


def test_variables_home_and_the_specs_folder(tmp_path):
    text = (
        "datasets:\n- shards: ['$A/1', '${B}/2', '~/3', '$SPEC_DIR/4', 'rel/$$5']\n  buckets: b\n"
    )
    write("d{1,2}/a.yaml", text)
    env = {"A": "plain", "WDS_A": "wrong", "WDS_B": "/prefixed", "HOME": "/home"}
    expected = {"b/plain/1", "/prefixed/2", "/home/3", f"{tmp_path}/d{{1,2}}/4", "b/rel/$5"}
    assert set(shards(r"d\{1,2\}/a.yaml", env=env)) == expected


def test_a_spec_stands_alone():
    assert "only source" in run("shards", write("a.yaml", SPEC), "b.tar", status=2).err


@pytest.mark.parametrize("pattern", ["{a,b}.tar", "*.tar"])
def test_mirrors_are_tried_in_order(pattern):
    write("a.yaml", f"buckets: [gone, one, two]\ndatasets: [{{name: n, shards: '{pattern}'}}]")
    make_tar("one/a.tar", ["a.x"])
    write("one/b.tar", "<html>")
    make_tar("two/a.tar", ["wrong.x"])
    make_tar("two/b.tar", ["b.x"])
    got = sorted((row["key"], row["url"], row["dataset"]) for row in rows("a.yaml"))
    assert got == [("a", "one/a.tar", "n"), ("b", "two/b.tar", "n")]
    os.remove("two/b.tar")
    message = run("ls", "a.yaml", status=1).err
    assert all(f"{mirror}/b.tar" in message for mirror in ["gone", "one", "two"])


def test_wildcards_match_what_any_mirror_has():
    write("a.yaml", "buckets: [partial, full]\ndatasets: [{shards: 's-*.tar'}]")
    make_shards("partial/s", [1])
    assert sorted(keys("a.yaml")) != make_shards("full/s", [1, 1, 1]) == sorted(keys("a.yaml"))


def weighted(rule="null", weights=(0.6, 0.39, 0.01), sizes=([100] * 3, [65], [7, 0])):
    lines = [f"exhausted: {rule}", "datasets:"]
    for name, weight, counts in zip("abc", weights, sizes, strict=False):
        make_shards(name, counts)
        lines.append(f"- {{name: {name}, shards: '{name}-*.tar', weight: {weight}}}")
    return write("mix.yaml", "\n".join(lines))


def tally(got):
    return collections.Counter(key[0] for key in got)


@pytest.mark.parametrize(
    "options", ["--repeat", "--repeat --shuffle window --rank 4 --world-size 5"]
)
def test_weights_hold_within_a_percent_of_each_share(options):
    got = keys(weighted(), "--limit", 100_000, *options.split())
    assert tally(got) == pytest.approx({"a": 60_000, "b": 39_000, "c": 1000}, rel=0.01)
    assert got[:5000] == keys("mix.yaml", "--limit", 5000, "--threads", 1, *options.split())
    other = keys("mix.yaml", "--limit", 5000, "--seed", 1, *options.split())
    assert [key[0] for key in other] != [key[0] for key in got[:5000]]


def test_by_default_small_datasets_repeat_until_all_have_been_read():
    done = run("ls", weighted())
    got = keys("mix.yaml")
    assert len(set(got)) == 372 and 600 < len(got) <= 800
    assert "'b' has run out" in done.err
    assert counters("mix.yaml")["repeated"] == len(got) - 372
    assert all(row["dataset"] == row["key"][0] for row in rows("mix.yaml"))


def test_a_mix_can_stop_or_go_on_with_the_rest():
    assert tally(keys(weighted("stop"))) == pytest.approx({"a": 100, "b": 65, "c": 2}, abs=2)
    everything = keys(weighted("continue"))
    assert len(everything) == len(set(everything)) == 372
    split = [keys("mix.yaml", "--rank", rank, "--world-size", 4) for rank in range(4)]
    assert sorted(sum(split, [])) == sorted(everything)


def test_a_weight_of_zero_leaves_a_dataset_out():
    assert set(tally(keys(weighted(weights=(1, 0, 1))))) == {"a", "c"}
    assert not [url for url in shards("mix.yaml") if url.startswith("b")]


@pytest.mark.parametrize("path", sorted((ROOT / "specs").glob("*.yaml")), ids=lambda p: p.name)
def test_each_shipped_spec_runs_and_fits_the_schema(path):
    jsonschema.validate(yaml.safe_load(path.read_text()), SCHEMA)
    spec = f"{shutil.copytree(path.parent, 'specs')}/{path.name}"
    for name, count in [("train", 20), ("test", 2)]:
        for i in range(count):
            make_tar(f"build/demo/{name}-{i:02d}.tar", [f"{name}{i}.cls"])
    got = rows(spec, env={"DATA": "build/demo"})
    assert len(got) >= 10 and all(row["dataset"] for row in got)


def test_the_schema_accepts_and_refuses_what_the_parser_does():
    jsonschema.validate(yaml.safe_load(SPEC), SCHEMA)
    for dataset in ["{shards: a, chose: 1}", "{shards: a, choose: 1, resample: 1}", "{name: a}"]:
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load(f"datasets: [{dataset}]"), SCHEMA)

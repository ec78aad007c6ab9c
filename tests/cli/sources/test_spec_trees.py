"""Specs within specs, splits, options, and each dataset's own rules."""

import collections
import json
import os

import pytest
from kit import index, keys, make_shards, make_tar, rows, run, write

PATHS = [[], ["--plan", "none"]]


def spec(name, **content):
    return write(name, json.dumps(content))


def indexed(name, size):
    make_shards(name, [size])
    return index(f"{name}-0.tar", f"{name}.json")


def counts(*args):
    return collections.Counter(key[0] for key in keys(*args))


def tree(*args):
    lines = run("plan", "--datasets", "--json", *args).out.splitlines()
    return {row["dataset"]: (row["share"], row["passes"]) for row in map(json.loads, lines)}


def test_weights_multiply_through_and_plan_shows_the_tree():
    a, b, c = indexed("a", 10), indexed("b", 30), indexed("c", 20)
    inner = [{"name": "a", "shards": a, "weight": 3}, {"name": "b", "shards": b, "weight": 1}]
    spec("in/web.yaml", datasets=inner)
    web = {"name": "web", "shards": "$SPEC_DIR/in/web.yaml", "weight": 4}
    spec("all.yaml", datasets=[web, {"name": "c", "shards": c, "weight": 1}])
    assert tree("all.yaml") == {"web/a": (0.6, 9), "web/b": (0.2, 1), "c": (0.2, 1.5)}
    assert [line.split() for line in run("plan", "all.yaml").out.splitlines()[4:6]] == [
        ["80%", "web"],
        ["60%", "9", "1", "10", "a"],
    ]
    assert counts("all.yaml") == {"a": 90, "b": 30, "c": 30}
    assert abs(counts("all.yaml", "--plan", "none")["a"] - 90) <= 4
    spec("by-size.json", datasets=[{"shards": a}, {"shards": b}])
    spec("all.yaml", datasets=[{"spec": "by-size.json", "weight": 4}, {"shards": c, "weight": 1}])
    assert [share for share, _ in tree("all.yaml").values()] == [0.2, 0.6, 0.2]


def test_a_cycle_is_an_error_that_names_the_files():
    spec("a.yaml", datasets=[{"shards": "b.yaml"}])
    spec("b.yaml", datasets=[{"shards": "./a.yaml"}])
    assert "a dataset of itself, through b.yaml" in run("ls", "a.yaml", status=1).err


@pytest.mark.parametrize("path", PATHS)
def test_each_dataset_has_its_own_member_rules(path):
    make_tar("a.tar", ["a1.txt", "a1.cls", "a1.junk", "a2.txt", "a2.cls"])
    make_tar(
        "b.tar", ["b1.label", "b1.caption", "b2.label", "b2.caption", "b3.label", "b3.caption"]
    )
    renames = [r"\.label$=.cls", r"^(.*)\.caption$=$1.txt"]
    a = {"shards": index("a.tar", "a.json"), "fields": ["txt", "cls"]}
    b = {"shards": index("b.tar", "b.json"), "rename": renames, "exclude": "^b2", "include": "^b"}
    spec("b.yaml", datasets=[b])
    spec("s.yaml", datasets=[a, {"shards": "b.yaml", "fields": "txt,cls"}])
    got = {row["key"]: list(row["fields"]) for row in rows("s.yaml", *path)}
    assert got == dict.fromkeys(["a1", "a2", "b1", "b3"], ["txt", "cls"])
    narrowed = rows("s.yaml", *path, "--include", "1", "--fields", "cls")
    assert {row["key"]: list(row["fields"]) for row in narrowed} == {"a1": ["cls"], "b1": ["cls"]}
    assert list(json.loads(run("check", "s.yaml", "--json").out)["fields"]) == ["txt", "cls"]


@pytest.mark.parametrize("path", PATHS)
def test_each_dataset_has_its_own_rule_for_running_out(path):
    sizes = {"continue": ("a", 5), "repeat": ("b", 4), "stop": ("c", 20)}
    datasets = [{"shards": indexed(*sizes[rule]), "exhausted": rule, "weight": 1} for rule in sizes]
    spec("s.yaml", datasets=[*datasets, {"shards": indexed("d", 50), "weight": 1}])
    got = counts("s.yaml", *path)
    assert (got["a"], got["c"]) == (5, 20) and {got["b"], got["d"]} <= {20, 21}
    first = keys("s.yaml", *path, "--limit", 30, "--save-state", "state")
    assert first + keys("s.yaml", *path, "--load-state", "state") == keys("s.yaml", *path)


def test_splits_and_options_describe_a_pipeline_and_the_caller_wins():
    everything = make_shards("t", [9])
    make_shards("v", [3])
    write(
        "s.yaml",
        "options: {batch_size: 4, threads: 1}\nsplits:\n"
        "  train:\n    datasets: [{shards: t-0.tar}]\n"
        "    options: {shuffle: true, seed: 5, batch-size: 2}\n"
        "  val: [{shards: v-0.tar}]\n",
    )
    assert [row["batch"] for row in rows("s.yaml", "--split", "val")] == [0, 0, 0]
    train = rows("s.yaml", "--split", "train")
    assert train[-1]["batch"] == 4
    shuffled = keys("s.yaml", "--split", "train", "--shuffle", "window", "--seed", 5)
    assert [row["key"] for row in train] == shuffled != everything
    assert keys("s.yaml", "--split", "train", "--shuffle", "none") == everything
    assert "one of: train, val" in run("ls", "s.yaml", status=2).err
    assert "no split 'test'" in run("ls", "s.yaml", "--split", "test", status=2).err
    assert "no spec" in run("ls", "t-0.tar", "--split", "val", status=2).err
    spec("outer.yaml", datasets=[{"shards": "s.yaml", "split": "val"}])
    assert "`options` do nothing" in run("ls", "outer.yaml").err
    assert counts("outer.yaml") == {"v": 3}
    assert "no `splits`" in run("ls", "outer.yaml", "--split", "val", status=2).err


@pytest.mark.parametrize(
    "content, message",
    [
        ({"options": {"batchsize": 1}}, "did you mean `batch-size`"),
        ({"options": {"batch-size": "many"}}, "cannot be 'many'"),
        ({"options": {"rank": 1}}, "a spec cannot set `rank`"),
        ({"options": {"mode": "keep"}}, "goes with the dataset"),
        ({"datasets": [{"shards": "a.tar", "include": "("}]}, "`include` '('"),
        ({"datasets": [{"shards": "a.tar", "dry": "skip"}]}, "is for a watched directory"),
        ({"datasets": [{"shards": "none", "mode": "keep"}]}, "'none' is none"),
        ({"datasets": [{"shards": ".", "mode": "keep", "dry": "skip"}]}, "without `dry: skip`"),
        ({"datasets": [{"shards": ".", "mode": "keep"}, {"shards": "a.tar"}]}, "mixed by weight"),
        ({"datasets": [{"shards": ["a.tar", "b.yaml"]}]}, "the only item"),
        ({"datasets": [{"shards": "b.yaml", "choose": 1}]}, "another spec"),
    ],
)
def test_a_mistake_is_located(content, message):
    error = run("ls", spec("s.yaml", **{"datasets": [{"shards": "a.tar"}]} | content), status=1).err
    assert message in error and "s.yaml:1:" in error


def test_a_spec_from_a_network_sets_only_harmless_options(server):
    make_shards("q/s", [3])
    datasets = [{"shards": os.path.abspath("q/s-0.tar")}]
    url = f"{server.url}/s.yaml"
    spec("s.yaml", datasets=datasets, options={"limit": 2, "fields": "cls"})
    assert len(keys(url)) == 2
    risky = {"gcs-token-command": "true", "cache-dir": "c", "header": "A: b", "proxy": server.url}
    for name, value in (risky | {"instance-role": False, "max-pixels": 1}).items():
        spec("s.yaml", datasets=datasets, options={name: value})
        assert f"may not set `{name}`" in run("ls", url, status=1).err
    assert len(keys(url, "--trust-remote-specs")) == 3
    local = spec("local.yaml", datasets=[{"shards": "q", "mode": "unlink"}])
    spec("s.yaml", datasets=[{"shards": os.path.abspath(local)}])
    assert "may not set `mode`" in run("ls", url, status=1).err
    spec("s.yaml", datasets=[{"spec": "pipe:touch ran"}])
    assert "pipe: command" in run("ls", url, status=1).err
    assert os.listdir("q") == ["s-0.tar"] and not os.path.exists("ran")


def test_commands_that_only_look_leave_a_watched_dataset_alone():
    make_shards("q/s", [3])
    watched = {"name": "q", "shards": "q", "mode": "unlink", "weight": 1}
    spec("s.yaml", datasets=[watched, {"name": "a", "shards": indexed("a", 2), "weight": 1}])
    for command in (["inspect"], ["check"], ["cat", "-o", "copy.tar"]):
        assert "leaving out the dataset 'q'" in run(*command, "s.yaml").err
    assert tree("s.yaml") == {"q": (0.5, None), "a": (0.5, None)}
    assert os.listdir("q") == ["s-0.tar"]
    assert counts("s.yaml", "--poll", "none")["s"] == 3 and os.listdir("q") == []


def test_warnings_name_a_repeated_name_and_a_missing_index():
    make_shards("b", [1])
    spec("s.yaml", datasets=[{"name": "x", "shards": indexed("a", 1)}, {"shards": "b-0.tar"}])
    assert "'dataset-2' has no index" in run("ls", "s.yaml").err
    assert run("ls", "s.yaml", "--plan", "none").err == ""
    spec("s.yaml", datasets=[{"name": "x", "shards": "b-0.tar"}] * 2)
    assert "two datasets have the name 'x'" in run("ls", "s.yaml").err


@pytest.mark.parametrize(
    "text, message",
    [
        (" \n", "is empty"),
        ('["a.tar"]', "JSON array"),
        ('// mine\n{"shardlist": []}', "no comments"),
        ('{"wids_version": 1, # mine\n"shardlist": []}', "no comments"),
        ('{"name": "a" /* mine */, "shardlist": []}', "no comments"),
        ('{"wids_version": 1, "shardlist": []}', "lists no shard"),
    ],
)
def test_a_file_that_is_no_manifest_gets_its_cause_named(text, message):
    write("m.json", text)
    assert message in run("ls", "m.json", status=1).err
    assert message in run("ls", spec("s.yaml", datasets=[{"shards": "m.json"}]), status=1).err

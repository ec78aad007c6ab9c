"""A dataset's own rules in a spec, together with `where`, joins, views and changed weights."""

import itertools
import json

import pytest
from kit import index, make_tar, run, write

import shardfeed

PATHS = pytest.mark.parametrize("plan", ["auto", "none"])


def make_dataset(name, count=12):
    fields = [(f"{name}{i}.{each}", b"%d" % i) for i in range(count) for each in ("cls", "txt")]
    return index(make_tar(f"{name}.tar", fields), f"{name}.json")


def spec_of(*datasets, name="spec.yaml"):
    write(name, json.dumps({"datasets": datasets}))
    return name


def fields_of(loader):
    return {x["__key__"]: sorted(name for name in x if name[0] != "_") for x in loader}


@PATHS
def test_where_reads_a_field_that_the_datasets_own_fields_leave_out(plan):
    spec = spec_of({"shards": make_dataset("a"), "fields": "cls"}, {"shards": make_dataset("b")})
    loader = shardfeed.Loader(spec, where="size(txt) > 1", plan=plan)
    expected = {"a10": ["cls"], "a11": ["cls"], "b10": ["cls", "txt"], "b11": ["cls", "txt"]}
    assert fields_of(loader) == expected


@PATHS
def test_a_nested_dataset_has_a_join_and_its_own_fields(plan):
    make_tar("more.tar", [(f"a{i}.npy", b"x") for i in range(12)])
    inner = {"shards": make_dataset("a"), "join": "more.tar", "fields": "npy,cls"}
    others = [{"shards": make_dataset("b", 1), "name": f"b{i}"} for i in range(20)]
    spec = spec_of({"spec": spec_of(inner, name="inner.yaml")}, *others)
    expected = {f"a{i}": ["cls", "npy"] for i in range(12)} | {"b0": ["cls", "txt"]}
    assert fields_of(shardfeed.Loader(spec, plan=plan)) == expected


def test_select_refuses_a_dataset_with_rules_of_its_own():
    spec = spec_of({"shards": make_dataset("a"), "rename": "txt=text"})
    assert (
        "as they are stored" in run("select", spec, "--fraction=0,1", "-o", "v.json", status=2).err
    )


@pytest.mark.filterwarnings("ignore::shardfeed.DataWarning")
def test_each_dataset_keeps_its_own_rule_when_weights_change():
    once = {"shards": make_dataset("a", 6), "name": "a", "exhausted": "continue"}
    again = {"shards": make_dataset("b", 4), "name": "b", "exhausted": "repeat", "weight": 1}
    long = {"shards": make_dataset("c", 30), "name": "c", "exhausted": "continue", "weight": 1}
    first = shardfeed.Loader(spec_of(once | {"weight": 1}, again, long))
    keys = [sample["__key__"] for sample in itertools.islice(first, 7)]
    second = shardfeed.Loader(spec_of(once | {"weight": 3}, again, long), weights_changed=True)
    second.load_state_dict(first.state_dict())
    keys += [sample["__key__"] for sample in second]
    assert len([key for key in keys if key[0] == "b"]) > 4
    expected = [f"a{i}" for i in range(6)] + [f"c{i}" for i in range(30)]
    assert sorted(key for key in keys if key[0] != "b") == sorted(expected)


def test_the_join_option_is_refused_beside_a_watched_directory():
    write("queue/.keep", "")
    watched = {"shards": "queue", "mode": "resample", "weight": 1}
    spec = spec_of({"shards": make_dataset("a"), "weight": 1}, watched)
    with pytest.raises(shardfeed.UsageError, match="cannot serve a watched directory"):
        shardfeed.Loader(spec, join="a.tar")


@PATHS
def test_each_dataset_has_its_own_where_beside_the_outer_ones(plan):
    a = {"shards": make_dataset("a"), "where": "size(txt) == 1", "weight": 1}
    b = {"shards": make_dataset("b"), "where": "key in ['b3', 'b10']", "weight": 1}
    inner = {"spec": spec_of(a, b, name="inner.yaml"), "where": "key != 'a5'", "weight": 2}
    c = {"shards": make_dataset("c", 3), "weight": 1}
    spec = spec_of(*(each | {"exhausted": "continue"} for each in (inner, c)))
    options = {"fields": "cls", "plan": plan, "shuffle": "window", "where": "key != 'c0'"}
    found = fields_of(shardfeed.Loader(spec, **options))
    expected = [f"a{i}" for i in range(10) if i != 5] + ["b3", "b10", "c1", "c2"]
    assert found == dict.fromkeys(expected, ["cls"])

    first, second = (shardfeed.Loader(spec, **options) for _ in range(2))
    keys = [sample["__key__"] for sample in itertools.islice(first, 4)]
    second.load_state_dict(first.state_dict())
    assert keys + list(fields_of(second)) == list(found)

    without = options | {"where": None}
    assert sorted(fields_of(shardfeed.Loader(spec, **without))) == sorted([*expected, "c0"])


def test_a_mistake_in_a_datasets_where_is_reported_when_the_loader_opens():
    spec = spec_of({"shards": make_dataset("a"), "where": "size(txt) >"})
    with pytest.raises(shardfeed.UsageError, match="column"):
        shardfeed.Loader(spec)

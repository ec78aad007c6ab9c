"""What a loader has ready when a training step ends."""

import pytest
from kit import index, make_shards, make_tar, until

import shardfeed


@pytest.mark.parametrize("planned", [False, True])
@pytest.mark.parametrize("names_epoch", [False, True])
def test_two_batches_are_ready_after_every_step_and_nothing_is_decoded_twice(planned, names_epoch):
    make_shards("s", [8, 8, 8])
    source = index("s-{0..2}.tar") if planned else "s-{0..2}.tar"
    options = {"batch_size": 4, "decode": True, "shuffle": "window", "filter": lambda _: True}
    loader = shardfeed.Loader(source, threads=2, prefetch=100, **options)
    plain = shardfeed.Loader(source, threads=1, **options)

    def ready():
        counters = loader.counters
        return counters["decoded"] - counters["samples"]

    for epoch in range(3):
        if names_epoch:
            loader.set_epoch(epoch)
        seen = []
        for batch in loader:
            seen.append(batch["__key__"])
            until(lambda: ready() >= 8)
            assert ready() == 8
        assert seen == [batch["__key__"] for batch in plain]


def test_a_command_that_a_thread_starts_sees_a_variable_that_was_set_since(monkeypatch):
    for name in "ab":
        make_tar(f"{name}.tar", [f"{name}.txt"])
    monkeypatch.setenv("SHARD", "a.tar")
    with shardfeed.Loader("pipe:cat `printenv SHARD`", threads=2) as loader:
        assert [sample["__key__"] for sample in loader] == ["a"]
        monkeypatch.setenv("SHARD", "b.tar")
        assert [sample["__key__"] for sample in loader] == ["b"]

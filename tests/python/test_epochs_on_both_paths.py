"""What changes between epochs is seen in the next, whether a loader streams or reads by plan."""

import os
import tarfile
import warnings

import pytest
from kit import entry, index, make_shards, make_tar

import shardfeed

pytestmark = [
    pytest.mark.parametrize("plan", ["none", "auto"]),
    pytest.mark.parametrize("remote", [False, True]),
]


def epoch(loader):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return list(loader), [str(each.message) for each in caught]


def open_loader(server, remote, **options):
    return shardfeed.Loader(f"{server.url}/m.json" if remote else "m.json", **options)


def test_a_missing_shard_is_reported_in_each_epoch_and_read_once_it_returns(plan, remote, server):
    make_shards("s", [5, 5])
    index("s-*.tar")
    loader = open_loader(server, remote, plan=plan, on_error="warn", max_errors=2)
    os.rename("s-1.tar", "away")
    for _ in range(2):
        samples, (warning,) = epoch(loader)
        assert len(samples) == 5 and "s-1.tar" in warning
    os.rename("away", "s-1.tar")
    samples, said = epoch(loader)
    assert len(samples) == 10 and not said


def test_a_missing_shard_trips_max_errors_in_time(plan, remote, server):
    make_shards("s", [5, 5])
    index("s-*.tar")
    os.remove("s-1.tar")
    loader = open_loader(server, remote, plan=plan, on_error="skip", max_errors=2)
    epoch(loader), epoch(loader)
    with pytest.raises(shardfeed.Error, match="this is error 3"):
        epoch(loader)


def test_a_shard_that_is_replaced_between_epochs_is_read_anew(plan, remote, server):
    links = [entry(f"{i}.bin", tarfile.LNKTYPE, "0.bin") for i in range(1, 5)]

    def write_version(byte):
        os.replace(make_tar("new", [("0.bin", byte), *links]), "a.tar")

    write_version(b"a")
    index("a.tar")
    loader = open_loader(server, remote, plan=plan)
    assert [sample["bin"] for sample in loader] == [b"a"] * 5
    write_version(b"b")
    assert [sample["bin"] for sample in loader] == [b"b"] * 5

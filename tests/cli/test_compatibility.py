"""What each release offered and stored still works. compat/record.py records a release."""

import json

import pytest
from compat.record import HERE, command_names, digest
from kit import BUILD, compile_c, rows, run

pytestmark = pytest.mark.parametrize("release", sorted(HERE.glob("[0-9]*")), ids=lambda p: p.name)


def test_its_symbols_are_exported(release):
    library = next(BUILD.glob(".libs/libshardfeed.so"), BUILD / ".libs/libshardfeed.a")
    exported = run("-g", "--defined-only", library, program="nm").out.split()
    assert set((release / "symbols.txt").read_text().split()) <= set(exported)


def test_its_declarations_constants_and_layouts_hold(release):
    run(program=compile_c((release / "interface.c.txt").read_text()))


def test_its_commands_flags_and_choices_remain(release):
    assert set((release / "command.txt").read_text().splitlines()) <= set(command_names())


def test_its_shards_indexes_states_and_cache_entries_give_the_same_samples(release):
    run("-xzf", release / "stored.tgz", "--no-same-owner", program="tar")
    for options, expected in json.loads((release / "expected.json").read_text()).items():
        assert digest(rows(*options.split(), "--retries", 0)) == expected, options

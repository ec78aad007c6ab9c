"""A program that was written for any release finds its names and parameters."""

import pytest
from compat.record import HERE, python_names


@pytest.mark.parametrize("release", sorted(HERE.glob("[0-9]*")), ids=lambda path: path.name)
def test_its_names_remain(release):
    assert set((release / "python.txt").read_text().splitlines()) <= set(python_names())

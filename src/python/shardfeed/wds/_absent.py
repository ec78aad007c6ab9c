"""Makes the names of webdataset that are left out fail with a pointer to the migration page."""

from collections.abc import Callable
from typing import Any

from shardfeed.errors import UnsupportedError

PAGE = "docs/migration.md"

NAMES = {
    "": "LMDBCached cbors_to_samples cbors2_to_samples",
    "extradatasets": "repeatedly",
    "filters": "LMDBCached",
    "multi": "MultiLoader",
    "shardlists": "default_rng",
    "tariterators": "meta_prefix meta_suffix trace",
}


def left_out(what: str) -> UnsupportedError:
    return UnsupportedError(f"shardfeed.wds leaves out {what}; {PAGE} says what to use instead")


def module_getattr(module: str) -> Callable[[str], Any]:
    """A module's __getattr__. `from ... import` would drop the message of an AttributeError."""
    names = NAMES[module.removeprefix("shardfeed.wds").lstrip(".")].split()

    def missing(name: str) -> Any:
        if name in names:
            raise left_out(f"`{name}`")
        raise AttributeError(f"module {module!r} has no attribute {name!r}; see {PAGE}")

    return missing

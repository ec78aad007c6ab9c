"""Makes `import webdataset` give this package, in this process and in those that it starts."""

import importlib
import importlib.machinery
import os
import sys
from types import ModuleType
from typing import Any

from shardfeed.errors import UsageError
from shardfeed.wds import _version

_ALIAS, _PACKAGE = "webdataset", "shardfeed.wds"
_SUBMODULES = """autodecode cache compat extradatasets filters gopen handlers mix multi pipeline
    pytorch shardlists tariterators tenbin utils writer""".split()

# Holds a webdataset.py that calls install().
_STAND_IN = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_path")


def _alias_modules() -> None:
    sys.modules[_ALIAS] = sys.modules[_PACKAGE]
    for name in _SUBMODULES:
        sys.modules[f"{_ALIAS}.{name}"] = importlib.import_module(f"{_PACKAGE}.{name}")


def install(version: str | None = None, native: bool = False) -> None:
    """Makes `import webdataset` and its submodules ours. Call it before anything imports those.

    `version` is the release to follow, "0.2.86" or "1.0.2". With `native`, the library decodes and
    transforms images where it can. Child processes inherit all three through the environment.
    """
    present = sys.modules.get(_ALIAS)
    is_stand_in = os.path.dirname(getattr(present, "__file__", None) or "") == _STAND_IN
    if present not in (None, sys.modules[_PACKAGE]) and not is_stand_in:
        raise UsageError(
            "webdataset has been imported already; call install() first, "
            "or start the program with `python -m shardfeed.wds`"
        )
    if version is not None:
        os.environ["WDS_VERSION"] = _version.nearest(version)
    if native:
        os.environ["WDS_NATIVE"] = "1"
    _alias_modules()
    # multiprocessing hands sys.path to its workers. Other children read the variable.
    if _STAND_IN not in sys.path:
        sys.path.insert(0, _STAND_IN)
    folders = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    if _STAND_IN not in folders:
        os.environ["PYTHONPATH"] = os.pathsep.join([_STAND_IN, *folders])


class AliasFinder:
    """After `sys.modules["webdataset"] = shardfeed.wds`, Python would run each submodule again
    under its other name, with switches and classes of its own. This gives it the first copy."""

    def find_spec(self, name: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
        package, _dot, submodule = name.partition(".")
        if package != _ALIAS or submodule not in _SUBMODULES:
            return None
        if sys.modules.get(_ALIAS) is not sys.modules.get(_PACKAGE):
            return None
        return importlib.machinery.ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        _alias_modules()


class Package(ModuleType):
    """`gopen` is a function and a submodule. Importing the second must not hide the first."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "gopen" or not isinstance(value, ModuleType):
            super().__setattr__(name, value)

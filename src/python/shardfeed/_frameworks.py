"""Hands tensors to NumPy and PyTorch, and asks PyTorch and JAX for this process's rank and worker.

None of them is imported until it is needed.
"""

import importlib
import sys
from collections.abc import Callable
from typing import Any

from shardfeed import _core
from shardfeed.errors import UnsupportedError, UsageError

Convert = Callable[[_core.Tensor], Any]

# The buffer protocol has no letter for these, so they come as unsigned numbers.
_AS_UNSIGNED = frozenset({"bfloat16", "float8_e4m3fn", "float8_e5m2"})

# The usual names of a DeviceMesh's dimensions.
_DATA_DIMENSIONS = frozenset(
    "dp ddp fsdp dp_replicate dp_shard replicate shard data data_parallel batch".split()
)
_MODEL_DIMENSIONS = frozenset(
    "tp pp cp sp mp model tensor_parallel pipeline_parallel context_parallel".split()
)


def _numpy_dtype(name: str) -> Any:
    try:
        return getattr(importlib.import_module("ml_dtypes"), name)
    except ImportError:
        remedy = 'install ml_dtypes, or use framework="torch"'
        raise UnsupportedError(f"NumPy has no {name}; {remedy}") from None


def converter(framework: str) -> Convert:
    """A function that wraps a tensor's memory, without a copy."""
    import numpy

    def to_numpy(tensor: _core.Tensor) -> Any:
        array = numpy.asarray(tensor)
        return array.view(_numpy_dtype(tensor.dtype)) if tensor.dtype in _AS_UNSIGNED else array

    if framework == "numpy":
        return to_numpy
    if framework != "torch":
        raise UsageError(
            f'`framework` cannot be {framework!r}: it takes "numpy" (for JAX too) or "torch"'
        )
    torch = importlib.import_module("torch")

    def to_torch(tensor: _core.Tensor) -> Any:
        if tensor.dtype in _AS_UNSIGNED:
            return torch.from_numpy(numpy.asarray(tensor)).view(getattr(torch, tensor.dtype))
        return torch.from_dlpack(tensor.__dlpack__())

    return to_torch


def _splits_data(name: str | None, is_only_dimension: bool) -> bool:
    if name in _MODEL_DIMENSIONS:
        return False
    if name in _DATA_DIMENSIONS or is_only_dimension:
        return True
    raise UsageError(
        f"it is unknown whether the mesh's dimension {name!r} splits the data; give `group` only "
        'the one that does, as in `mesh["dp"]`, or name the dimensions dp, tp, pp and cp'
    )


def _mesh_topology(mesh: Any) -> dict[str, int]:
    """Ranks that differ only in a dimension that splits the model read the same data."""
    coordinates = mesh.get_coordinate()
    if coordinates is None:
        raise UsageError("this process is not in `group`; open the loader only on its members")
    rank, size = 0, 1
    for at, name in enumerate(mesh.mesh_dim_names or [None] * mesh.ndim):
        if mesh.size(at) > 1 and _splits_data(name, mesh.ndim == 1):
            rank, size = rank * mesh.size(at) + coordinates[at], size * mesh.size(at)
    return {"rank": rank, "world_size": size}


def jax_topology() -> dict[str, int]:
    """This process's place, if JAX runs on several. It must not start JAX, which would make a later
    jax.distributed.initialize() fail."""
    jax: Any = sys.modules.get("jax")
    client = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    backends = sys.modules.get("jax._src.xla_bridge")
    # On a TPU pod, the hosts find each other without jax.distributed.
    is_started = getattr(backends, "backends_are_initialized", bool)
    if getattr(client, "client", None) is None and not is_started():
        return {}
    count = jax.process_count()
    return {"rank": jax.process_index(), "world_size": count} if count > 1 else {}


def group_topology(group: Any) -> dict[str, int]:
    """The rank and size in a process group or a DeviceMesh, or in the default group if any."""
    if hasattr(group, "mesh_dim_names"):
        return _mesh_topology(group)
    dist = sys.modules.get("torch.distributed")
    if dist is None or not dist.is_available() or not dist.is_initialized():
        return {}
    rank = dist.get_rank(group)
    if rank < 0:
        raise UsageError("this process is not in `group`; open the loader only on its members")
    return {"rank": rank, "world_size": dist.get_world_size(group)}


def worker_topology() -> dict[str, int]:
    data = sys.modules.get("torch.utils.data")
    info = data.get_worker_info() if data else None
    return {"worker": info.id, "workers": info.num_workers} if info else {}


class Iterable:
    """Counts as torch's IterableDataset, whether torch was imported before this or after."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # isinstance() looks here before it asks the abstract class.
        data = sys.modules.get("torch.utils.data")
        if data is not None and hasattr(data, "IterableDataset"):
            data.IterableDataset.register(Iterable)
            self._meet_frameworks()
        return type(self)

    def _meet_frameworks(self) -> None:
        """Called whenever this may be on its way into a DataLoader."""

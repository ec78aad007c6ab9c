"""Asks PyTorch and JAX for this process's rank and worker, if the program has imported them."""

import sys
from typing import Any

from shardfeed.errors import UsageError

# The usual names of a DeviceMesh's dimensions.
_DATA_DIMENSIONS = frozenset(
    "dp ddp fsdp dp_replicate dp_shard replicate shard data data_parallel batch".split()
)
_MODEL_DIMENSIONS = frozenset(
    "tp pp cp sp mp model tensor_parallel pipeline_parallel context_parallel".split()
)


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

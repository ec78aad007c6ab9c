"""Trains a linear classifier with JAX on any number of hosts, and resumes from its checkpoint.

Each process reads its own share of a batch, and the shares form one global array. On a TPU pod or
under Slurm, give --distributed. Elsewhere, start each process as in:

    python train_jax.py train.json --coordinator HOST:1234 --processes 2 --process 0
"""

import argparse
import io
import json
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import shardfeed

SIZE, CLASSES = 16, 1000


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest")
    parser.add_argument("--global-batch", type=int, default=256)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--checkpoint", help="a path or URL that all hosts can read")
    parser.add_argument("--save-every", type=int, default=100)
    parser.add_argument("--distributed", action="store_true")
    parser.add_argument("--coordinator")
    parser.add_argument("--processes", type=int)
    parser.add_argument("--process", type=int)
    return parser.parse_args()


def loss_of(weights: Any, images: Any, labels: Any, is_real: Any) -> Any:
    scores = jax.nn.log_softmax(images.reshape(len(images), -1) / 255 @ weights)
    losses = -jnp.take_along_axis(scores, labels[:, None], axis=1)[:, 0]
    return (losses * is_real).sum() / is_real.sum()


def train_step(weights: Any, images: Any, labels: Any, is_real: Any) -> tuple[Any, Any, Any]:
    loss, gradient = jax.value_and_grad(loss_of)(weights, images, labels, is_real)
    return weights - 0.01 * gradient, loss, is_real.sum()


def global_array(local: Any, rows: int, sharding: Any) -> Any:
    """An epoch's last batch is short. Zeros fill it, so that every step has one shape."""
    filled = np.pad(local, [(0, rows - len(local))] + [(0, 0)] * (local.ndim - 1))
    return jax.make_array_from_process_local_data(sharding, filled)


def restore(url: str, loader: shardfeed.Loader) -> tuple[Any, int]:
    with shardfeed.open(url) as file:
        saved = np.load(io.BytesIO(file.read()))
    loader.load_state_dict(json.loads(str(saved["loader"])))
    return saved["weights"], int(saved["step"])


def save(url: str, loader: shardfeed.Loader, weights: Any, step: int) -> None:
    """With a manifest, one process's state serves all, on any number of hosts."""
    whole = io.BytesIO()
    np.savez(whole, weights=weights, step=step, loader=json.dumps(loader.state_dict()))
    with shardfeed.open(url, "wb") as file:
        file.write(whole.getvalue())


def main() -> None:
    args = parse_arguments()
    if args.distributed or args.coordinator:
        jax.distributed.initialize(args.coordinator, args.processes, args.process)
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ["data"])
    by_rows = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("data"))
    rows = args.global_batch // jax.process_count()
    loader = shardfeed.Loader(
        args.manifest, batch_size=rows, shuffle="window", fields="jpg,cls", image=f"train:{SIZE}"
    )
    weights, step = np.zeros((SIZE * SIZE * 3, CLASSES), "float32"), 0
    if args.checkpoint:
        try:
            weights, step = restore(args.checkpoint, loader)
        except FileNotFoundError:
            pass  # this is the first run
    compiled_step, is_first_process = jax.jit(train_step), jax.process_index() == 0
    for epoch in range(loader.epoch, args.epochs):
        samples, loss = 0, float("nan")
        for batch in loader:
            columns = batch["jpg"], batch["cls"], ~batch["__padding__"]
            arrays = [global_array(column, rows, by_rows) for column in columns]
            weights, loss, count = compiled_step(weights, *arrays)
            samples, step = samples + count, step + 1
            if args.checkpoint and step % args.save_every == 0 and is_first_process:
                save(args.checkpoint, loader, weights, step)
        if is_first_process and samples:  # a checkpoint may be from the end of this epoch
            print(f"epoch {epoch}: {samples} samples, loss {loss:.4f}")


if __name__ == "__main__":
    main()

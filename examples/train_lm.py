"""Trains a tiny language model on packed rows. Stop it at any time, and start it again on any
number of ranks: it goes on from its checkpoint, with the same global batches.

Usage: torchrun --nproc-per-node 2 train_lm.py mix.yaml

The source is a manifest from `shardfeed index --length 'len(npy)'`, or a spec of several, whose
weights are then shares of tokens.
"""

import argparse
import contextlib
import os

import torch
import torch.distributed as dist
from torch import nn

import shardfeed

WIDTH, HEADS = 64, 4


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a manifest with lengths, or a spec")
    parser.add_argument("--checkpoint", default="checkpoint.pt", help="a path or any URL")
    parser.add_argument("--context", type=int, default=256, help="tokens")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--global-batch", type=int, default=24, help="rows")
    parser.add_argument("--save-every", type=int, default=100, help="batches")
    parser.add_argument("--separator", type=int, default=0, help="the token that ends a document")
    parser.add_argument("--vocabulary", type=int, default=50304)
    return parser.parse_args()


class Network(nn.Module):  # type: ignore[misc]
    def __init__(self, vocabulary: int, context: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, WIDTH), nn.Embedding(context, WIDTH)
        self.layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, 0.0, batch_first=True)
        self.head = nn.Linear(WIDTH, vocabulary)

    def forward(
        self, tokens: torch.Tensor, segments: torch.Tensor, positions: torch.Tensor
    ) -> torch.Tensor:
        """A token attends to those before it in its own document."""
        allowed = (segments[:, :, None] == segments[:, None, :]).tril()
        hidden = self.tokens(tokens) + self.positions(positions)
        return self.head(self.layer(hidden, ~allowed.repeat_interleave(HEADS, 0)))


def loss_of(model: nn.Module, batch: shardfeed.Batch) -> torch.Tensor:
    """The mean over the global batch's tokens, so it does not depend on the number of ranks."""
    tokens, segments = batch["npy"], batch["__segments__"]
    logits = model(tokens[:, :-1], segments[:, :-1], batch["__positions__"][:, :-1])
    counts = (segments[:, 1:] == segments[:, :-1]) & (segments[:, 1:] > 0)
    each = nn.functional.cross_entropy(logits.transpose(1, 2), tokens[:, 1:], reduction="none")
    total = counts.sum()
    dist.all_reduce(total)
    return (each * counts).sum() * dist.get_world_size() / total.clamp(min=1)


def main() -> None:
    args, has_gpu = parse_arguments(), torch.cuda.is_available()
    device = f"cuda:{os.environ['LOCAL_RANK']}" if has_gpu else "cpu"
    dist.init_process_group("nccl" if has_gpu else "gloo")
    loader = shardfeed.Loader(
        args.source,
        sequence_length=args.context + 1,
        overlap=True,
        separator=args.separator,
        batch_size=args.global_batch // dist.get_world_size(),
        shuffle="window",
        fields="npy",
        device=device,
    )
    network = Network(args.vocabulary, args.context).to(device)
    optimizer = torch.optim.Adam(network.parameters(), 0.003)
    parts = {"network": network, "optimizer": optimizer, "loader": loader}
    with contextlib.suppress(FileNotFoundError):
        for name, state in shardfeed.torch.load(args.checkpoint, map_location=device).items():
            parts[name].load_state_dict(state)
    model = nn.parallel.DistributedDataParallel(network)

    def save() -> None:
        if loader.rank == 0:
            states = {name: part.state_dict() for name, part in parts.items()}
            shardfeed.torch.save(states, args.checkpoint)

    for epoch in range(loader.epoch, args.epochs):
        losses = []
        for batch in loader:
            loss = loss_of(model, batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
            if len(losses) % args.save_every == 0:
                save()
        save()
        if loader.rank == 0 and losses:
            print(f"epoch {epoch}: loss {torch.stack(losses).mean():.3f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

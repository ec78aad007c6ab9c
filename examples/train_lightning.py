"""Trains a small network with Lightning. Started again, it goes on from its last checkpoint.

Usage: train_lightning.py train.json val.json
"""

import argparse

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn

import shardfeed


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="a manifest of images and cls")
    parser.add_argument("validation", help="another such manifest")
    parser.add_argument("--batch-size", type=int, default=32, help="on each device")
    parser.add_argument("--checkpoints", default="checkpoints", help="a folder")
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=5)
    return parser.parse_args()


class Classifier(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__()
        self.args = args
        self.network = nn.Sequential(
            *(nn.Conv2d(3, 16, 3, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU()),
            *(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(128, args.classes)),
        )

    def open_loader(self, manifest: str, is_training: bool) -> shardfeed.Loader:
        return shardfeed.Loader(
            manifest,
            batch_size=self.args.batch_size,
            shuffle="window" if is_training else "none",
            fields="jpg;jpeg;png;webp,cls",
            image="train:64" if is_training else "eval:64",
            image_dtype="float32",
            image_layout="chw",
            framework="torch",
        )

    # Lightning calls these two once it has started its processes, so each loader finds its rank.
    def train_dataloader(self) -> shardfeed.Loader:
        return self.open_loader(self.args.train, is_training=True)

    def val_dataloader(self) -> shardfeed.Loader:
        return self.open_loader(self.args.validation, is_training=False)

    def training_step(self, batch: shardfeed.Batch) -> torch.Tensor:
        scores = self.network(batch["jpg"])
        each = nn.functional.cross_entropy(scores, batch["cls"], reduction="none")
        return (each * ~batch["__padding__"]).mean()

    def on_validation_epoch_start(self) -> None:
        self.counts = torch.zeros(2, dtype=torch.int64, device=self.device)

    def validation_step(self, batch: shardfeed.Batch) -> None:
        is_real = ~batch["__padding__"]
        is_correct = self.network(batch["jpg"]).argmax(1) == batch["cls"]
        self.counts += torch.stack([(is_correct & is_real).sum(), is_real.sum()])

    def on_validation_epoch_end(self) -> None:
        correct, scored = self.all_gather(self.counts).reshape(-1, 2).sum(0).tolist()
        self.print(f"epoch {self.current_epoch}: {correct} of {scored} correct")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 0.003)


def main() -> None:
    args = parse_arguments()
    lightning.seed_everything(0)
    trainer = lightning.Trainer(
        devices=args.devices,
        max_epochs=args.epochs,
        callbacks=[ModelCheckpoint(args.checkpoints, save_last=True)],
        num_sanity_val_steps=0,
        logger=False,
        enable_progress_bar=False,
    )
    trainer.fit(Classifier(args), ckpt_path="last")


if __name__ == "__main__":
    main()

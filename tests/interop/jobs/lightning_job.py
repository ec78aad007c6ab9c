"""Lightning's Trainer and Fabric, unbroken and resumed from checkpoints of every kind."""

import multiprocessing

import lightning
import torch
from common import case, loader, save
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader


class Model(lightning.LightningModule):
    def __init__(self, steps, announce_to):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.steps, self.announce_to = steps, announce_to

    def on_train_epoch_start(self):
        if self.announce_to:
            self.announce_to.set_epoch(self.current_epoch)

    def training_step(self, batch, _):
        self.steps.append([self.current_epoch, batch["cls"].tolist()])
        return self.weight.sum()

    def validation_step(self, batch, _):
        assert len(batch["cls"]) == 4

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def fit(name, data, saving=None, resume=None, announces=False, validates=False, **settings):
    saver = ModelCheckpoint(name, "{step}", save_top_k=-1, **saving or {})
    with case(name) as steps:
        trainer = lightning.Trainer(
            accelerator="cpu",
            devices=2,
            strategy="ddp",
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            enable_checkpointing=resume is None,
            callbacks=[] if resume else [saver],
            **{"max_epochs": 3} | settings,
        )
        train = data()
        validation = loader(batch_size=4, shuffle="none") if validates else None
        trainer.fit(Model(steps, announces and train), train, validation, ckpt_path=resume)


def fit_and_resume(name, data, resume_at, **settings):
    fit(name, data, **settings)
    for step in resume_at:
        fit(f"{name}@{step}", data, resume=f"{name}/step={step}.ckpt", **settings)


def batches(source="planned", **options):
    return lambda: loader(source, batch_size=4, **options)


def in_workers(kind=DataLoader, **how):
    return lambda: kind(loader(batch_size=4), batch_size=None, num_workers=2, **how)


if __name__ == "__main__":
    multiprocessing.set_forkserver_preload(["torch", "lightning", "torchdata.stateful_dataloader"])
    steps = {"every_n_train_steps": 2}
    for source in "planned", "streamed", "sized":
        fit_and_resume(f"{source}-epochs", batches(source), [6], announces=True)
        fit_and_resume(f"{source}-steps", batches(source), [2, 6, 8], saving=steps)
    fit_and_resume("limited", batches(), [2], limit_train_batches=2)
    fit_and_resume("validated", batches(), [3, 6], validates=True, val_check_interval=3)
    fit_and_resume("by-steps", batches(), [6, 8], saving=steps, max_epochs=-1, max_steps=18)
    endless = batches("streamed", repeat=True)
    fit_and_resume("endless", endless, [4], saving=steps, max_epochs=-1, max_steps=8)
    fit("unshuffled", batches("sized", shuffle="none", epoch_size=16))
    fit_and_resume("dataloader", lambda: DataLoader(loader(), batch_size=4), [6])
    fit_and_resume("workers", in_workers(), [6])
    fit_and_resume("persistent", in_workers(persistent_workers=True), [6])
    fit_and_resume("stateful", in_workers(StatefulDataLoader), [8], saving=steps)

    fit("spawned", in_workers(multiprocessing_context="forkserver"))

    fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    with case("fabric") as steps:
        data = fabric.setup_dataloaders(in_workers()())
        steps += [[epoch, batch["cls"].tolist()] for epoch in range(3) for batch in data]
    save()

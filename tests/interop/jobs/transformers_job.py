"""transformers' Trainer and Accelerate, unbroken and resumed; and meshes of two processes."""

import torch
import transformers
from accelerate import Accelerator, DataLoaderConfiguration, skip_first_batches
from common import case, loader, save
from torch.distributed.device_mesh import init_device_mesh
from torch.utils.data import ChainDataset, DataLoader


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def forward(self, cls):
        self.note(cls.tolist())
        return {"loss": self.weight.sum()}


class OwnLoader(transformers.Trainer):
    def get_train_dataloader(self):
        return self.train_dataset


def train(name, data, kind=transformers.Trainer, resume=None, **settings):
    arguments = transformers.TrainingArguments(
        name,
        use_cpu=True,
        ddp_backend="gloo",
        per_device_train_batch_size=4,
        num_train_epochs=3,
        save_strategy="no" if resume else "steps",
        save_steps=2,
        report_to=[],
        disable_tqdm=True,
        **settings,
    )
    with case(name) as steps:
        model = Model()
        trainer = kind(model, arguments, train_dataset=data())
        model.note = lambda numbers: steps.append([trainer.state.global_step // 6, numbers])
        trainer.train(resume)
    torch.distributed.barrier()


def train_and_resume(name, data, resume_at, **settings):
    train(name, data, **settings)
    for step in resume_at:
        train(f"{name}@{step}", data, resume=f"{name}/checkpoint-{step}", **settings)


def only_labels(batch):
    return {"cls": batch["cls"]}


def read(steps, data, epochs, before_step=lambda: None):
    for epoch in epochs:
        for batch in data:
            steps.append([epoch, batch["cls"].tolist()])
            before_step()


def accelerator(**settings):
    return Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(**settings))


def try_accelerate():
    for source in "planned", "streamed":
        with case(f"prepared-{source}") as steps:
            read(steps, accelerator().prepare(DataLoader(loader(source), batch_size=4)), range(3))
    with case("prepared-batches") as steps:
        data = DataLoader(loader(batch_size=4), batch_size=None, num_workers=2)
        read(steps, accelerator().prepare(data), range(3))
    with case("prepared-planned@8") as steps:
        data = accelerator().prepare(DataLoader(loader(epoch=1), batch_size=4))
        read(steps, skip_first_batches(data, 2), [1])
        data.set_epoch(2)
        read(steps, data, [2])

    for name, at in ("stateful", None), ("stateful@6", 6), ("stateful@8", 8):
        with case(name) as steps:
            own = accelerator(use_stateful_dataloader=True)
            data = own.prepare(DataLoader(loader(), batch_size=4))
            if at:
                own.load_state(f"state-{at}")
                read(steps, data, range(at // 6, 3))
            else:
                read(steps, data, range(3), lambda a=own, s=steps: a.save_state(f"state-{len(s)}"))
            own.wait_for_everyone()

    with case("gathered") as steps:
        own = accelerator()
        for batch in own.prepare(DataLoader(loader(), batch_size=5)):
            steps.append([0, own.gather_for_metrics(batch["cls"]).tolist()])
    with case("padded") as steps:
        read(steps, accelerator().prepare(DataLoader(loader(epoch_size=47), batch_size=4)), [0])
    with case("own-state"):
        data = loader()
        next(iter(accelerator().prepare(DataLoader(data, batch_size=4))))
        data.state_dict()
    for dispatches in True, False:
        with case(f"wrapped-{dispatches}") as steps:
            data = DataLoader(ChainDataset([loader()]), batch_size=4)
            if not dispatches or torch.distributed.get_rank() == 0:
                # Rank 0 fails before it sends anything, so the other would wait for it.
                read(steps, accelerator(dispatch_batches=dispatches).prepare(data), [0])


def try_meshes():
    for shape, names in ((2, 1), "dp tp"), ((1, 2), "dp tp"), ((2, 1), "pp dp"), ((1, 2), "a b"):
        with case(f"mesh {shape} {names}") as steps:
            mesh = init_device_mesh("cpu", shape, mesh_dim_names=tuple(names.split()))
            read(steps, loader(batch_size=4, group=mesh), [0])
    with case("submesh") as steps:
        read(steps, loader(batch_size=4, group=mesh["b"]), [0])


if __name__ == "__main__":
    train_and_resume("planned", loader, [6, 8])
    train_and_resume("sized", lambda: loader("sized"), [8])
    train("streamed", lambda: loader("streamed"), max_steps=18)
    train_and_resume("workers", loader, [8], dataloader_num_workers=2)
    own = {"batch_size": 4, "batch_map": only_labels}
    train_and_resume("own", lambda: loader(**own), [6, 8], kind=OwnLoader)
    try_accelerate()
    try_meshes()
    save()

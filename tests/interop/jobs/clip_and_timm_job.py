"""Trains with open_clip's own program and with timm's reader, on whatever `webdataset` is."""

import hashlib
import json
import sys
from pathlib import Path

import open_clip_train.main
import timm.data
import torch
import webdataset
from open_clip_train import data as clip_data

TOWER = {"layers": 1, "width": 64}
CONFIG = {
    "embed_dim": 8,
    "vision_cfg": TOWER | {"image_size": 32},
    "text_cfg": TOWER | {"heads": 1},
}
results = {"package": webdataset.__name__, "clip": [], "timm": []}


def digest(tensor):
    return hashlib.sha256(tensor.numpy().tobytes()).hexdigest()


def noting(plain):
    def iterate(self):
        for batch in plain(self):
            results["clip"].append([digest(batch["text"]), batch["image"].mean((1, 2, 3)).tolist()])
            yield batch

    return iterate


def train_clip(name):
    Path("tiny").mkdir(exist_ok=True)
    Path("tiny/open_clip_config.json").write_text(json.dumps({"model_cfg": CONFIG}))
    clip_data.wds.WebLoader.__iter__ = noting(clip_data.wds.WebLoader.__iter__)
    words = f"""--model local-dir:tiny --train-data d/s-{{0..3}}.tar --train-num-samples 24
        --dataset-type webdataset --batch-size 4 --workers 2 --epochs 2 --device cpu
        --precision fp32 --warmup 1 --logs none --name {name} --save-frequency 0"""
    open_clip_train.main.main(words.split())


def train_timm():
    torch.manual_seed(0)
    dataset = timm.data.create_dataset(
        "wds/", "d", split="s-{0..3}.tar|24", is_training=True, batch_size=4
    )
    loader = timm.data.create_loader(
        dataset, (3, 32, 32), 4, is_training=True, num_workers=2, use_prefetcher=False
    )
    model = timm.create_model("test_resnet", num_classes=24)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for epoch in range(2):
        dataset.set_epoch(epoch)
        for images, labels in loader:
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            results["timm"].append([labels.tolist(), digest(images)])


if __name__ == "__main__":
    train_clip(sys.argv[1])
    train_timm()
    Path(f"{sys.argv[1]}.json").write_text(json.dumps(results))

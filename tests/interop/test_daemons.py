"""Data daemons and specs beside torchrun, torchdata, pyarrow and a JSON Schema validator."""

import itertools
import json
import os
import sys

import jsonschema
import pytest
import torch
import yaml
from kit import ROOT, code_blocks, make_shards, run
from test_launchers import LOOPBACK_ONLY
from torchdata.stateful_dataloader import StatefulDataLoader

import shardfeed


def test_every_sample_is_trained_on_although_producers_and_ranks_are_killed():
    soak = [sys.executable, ROOT / "bench/daemon_soak.py", 4]
    assert "published and trained on" in run(*LOOPBACK_ONLY, *soak, program="unshare").out


def test_a_stateful_data_loader_saves_and_restores_a_watched_directory():
    everything = make_shards("q/s", [4] * 3)

    def open_loader():
        loader = shardfeed.Loader("q", mode="unlink", poll=None, batch_size=2)
        return loader, StatefulDataLoader(loader, batch_size=None)

    loader, stateful = open_loader()
    first = [key for batch in itertools.islice(stateful, 3) for key in batch["__key__"]]
    state = stateful.state_dict()
    loader.close()
    loader, stateful = open_loader()
    stateful.load_state_dict(state)
    rest = [key for batch in stateful for key in batch["__key__"]]
    assert sorted(set(first + rest)) == everything and len(rest) == 8
    assert os.listdir("q") == []


def test_the_writer_takes_torch_tensors():
    tensor = torch.arange(6.0, requires_grad=True).reshape(2, 3).T
    with shardfeed.Writer("a.tar") as writer:
        writer.write({"__key__": "k", "npy": tensor, "pt": {"t": tensor}, "cls": torch.tensor(3)})
    (sample,) = shardfeed.Loader("a.tar", decode=True)
    assert sample["npy"].tolist() == sample["pt"]["t"].tolist() == tensor.tolist()
    assert sample["cls"] == 3


WRITE_TABLES = """
import pyarrow.parquet
for part in range(2):
    table = {"text": [f"é {part} {row}" for row in range(3)], "score": [0.5, None, 2]}
    pyarrow.parquet.write_table(pyarrow.table(table), f"tables/{part}.parquet")
"""


def test_the_recipe_for_parquet_writes_every_row(monkeypatch):
    apart = [f"{sys.prefix}/pyarrow-apart", os.environ.get("PYTHONPATH", "")]  # see .ci/run
    monkeypatch.setenv("PYTHONPATH", ":".join(apart))
    os.mkdir("tables")
    run("-c", WRITE_TABLES, program=sys.executable)
    assert "Parquet" in run("pack", "tables", "-o", "a-%d.tar", status=1).err
    (recipe,) = [code for _, code in code_blocks("docs/datasets.md") if "import pyarrow" in code]
    assert len(recipe.strip().splitlines()) <= 10
    run("-Werror", "-c", recipe, program=sys.executable)
    samples = list(shardfeed.Loader("train.json"))
    assert [each["txt"].decode() for each in samples][2:4] == ["é 0 2", "é 1 0"]
    assert [json.loads(each["json"])["score"] for each in samples] == [0.5, None, 2] * 2


def test_the_schema_accepts_the_manuals_specs_and_refuses_mistakes():
    schema = json.loads((ROOT / "specs/spec.schema.json").read_text())
    texts = [code for language, code in code_blocks("docs/sources.md") if language == "yaml"]
    for text in texts:
        jsonschema.validate(yaml.safe_load(text), schema)
    for text in ["{}", "datasets: [{}]", "splits: {a: [{shards: a, dry: never}]}"]:
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load(text), schema)

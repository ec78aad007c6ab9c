"""Packing and buckets with PyTorch, and the examples for language models, tokenisers and video."""

import io
import json
import re
import runpy
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import tokenizers
import torch
from documents import global_batches, log_normal, npy, read_ranks, write_documents
from kit import ROOT, index, make_tar, run, write
from test_launchers import torchrun

import shardfeed

# Runs the example, notes the rows of each batch, and kills rank 1 at a given one.
WATCHED = """
import json, os, runpy, signal, sys, shardfeed
plain, fatal = shardfeed.Loader.__iter__, int(sys.argv.pop(1))
def noting(self):
    with open(f"log-{self.world_size}-{self.rank}", "a", buffering=1) as log:
        for count, batch in enumerate(plain(self)):
            if (self.rank, count) == (1, fatal):
                os.kill(os.getpid(), signal.SIGKILL)
            print(json.dumps(batch["npy"][~batch["__padding__"]].tolist()), file=log)
            yield batch
shardfeed.Loader.__iter__ = noting
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def logged(ranks, count=None):
    logs = [Path(f"log-{ranks}-{rank}").read_text().splitlines()[:count] for rank in range(ranks)]
    return global_batches([list(map(json.loads, log)) for log in logs])


def write_counting(name, step, documents):
    """Each document counts in steps, from a random start, which a tiny model can learn."""
    rng = np.random.default_rng(step)
    members = [
        (f"{n}.npy", npy(((rng.integers(60) + step * np.arange(size)) % 60 + 1).astype(np.uint16)))
        for n, size in enumerate(log_normal(step, documents, 25))
    ]
    return index(make_tar(f"{name}.tar", members), f"{name}.json", "--length", "len(npy)")


@pytest.mark.filterwarnings("ignore:the dataset .* has run out")
def test_a_language_model_killed_on_2_ranks_and_resumed_on_3_sees_an_unbroken_runs_batches():
    datasets = [
        {"shards": write_counting("ones", 1, 150), "weight": 3},
        {"shards": write_counting("sevens", 7, 60), "weight": 1},
    ]
    write("mix.yaml", json.dumps({"datasets": datasets}))
    job = [ROOT / "examples/train_lm.py", "mix.yaml", "--context", 32, "--vocabulary", 61]
    job += ["--global-batch", 12, "--epochs", 2, "--save-every", 4]
    write("watched.py", WATCHED)
    torchrun(2, "watched.py", 6, *job, status=1)
    losses = re.findall(r"loss ([\d.]+)", torchrun(3, "watched.py", -1, *job).out)
    assert float(losses[1]) < float(losses[0]) < np.log(61)

    def real_rows(batch):
        return batch["npy"][~batch["__padding__"]].tolist()

    options = {"sequence_length": 33, "overlap": True, "separator": 0, "shuffle": "window"}
    unbroken = []
    for epoch in range(2):
        batches, _ = read_ranks("mix.yaml", 1, real_rows, batch_size=12, epoch=epoch, **options)
        unbroken += global_batches(batches)
    assert logged(2, 4) + logged(3) == unbroken


def test_a_data_loaders_workers_give_the_same_rows_and_buckets():
    source = write_documents("d", log_normal(0, 100, 20), 2)
    for options in {"sequence_length": 64, "batch_size": 4}, {"buckets": 3, "batch_budget": 900}:
        loader = shardfeed.Loader(source, framework="torch", decode=True, **options)
        alone = [batch["npy"].tolist() for batch in loader]
        loader.set_epoch(0)
        workers = torch.utils.data.DataLoader(loader, batch_size=None, num_workers=2)
        assert [batch["npy"].tolist() for batch in workers] == alone


def test_cumulative_lengths_are_in_the_batchs_framework():
    source = write_documents("d", [3, 6, 1])
    (batch,) = shardfeed.Loader(source, sequence_length=4, batch_size=3, framework="torch")
    edges, longest = shardfeed.cumulative_lengths(batch)
    assert (edges.tolist(), edges.dtype, longest) == ([0, 3, 4, 8, 9, 10, 12], torch.int32, 4)


def test_the_examples_tokenise_into_shards_and_in_workers():
    words = ["?", "a", "b", "é"]
    model = tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "?")
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save("tokenizer.json")
    write("corpus.jsonl", '{"text": "a b é"}\n{"text": "b"}\n{"text": "é a z"}\n')
    run("pack", "corpus.jsonl", "-o", "text-%d.tar", "--length", "len(txt)")

    def example(name, *words):
        script = ROOT / "examples" / name
        return run(script, "text.json", "tokenizer.json", *words, program=sys.executable).out

    example("tokenize_into_shards.py", "out")
    rows = shardfeed.Loader("out/tokens.json", sequence_length=5, separator=9)
    assert [row["npy"].tolist() for row in rows] == [[1, 2, 3, 9, 2], [9, 3, 1, 0, 9]]
    assert sorted(example("tokenize_in_workers.py").splitlines()) == ["(1, 1) 1", "(2, 3) 6"]


def video(frames):
    """Frame n is grey, of the level 5 n."""
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("mpeg4", rate=10, width=32, height=32)
        stream.options = {"qmin": "1", "qmax": "1"}
        for n in range(frames):
            frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), 5 * n, np.uint8), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


def test_the_video_example_takes_the_same_random_clips_in_every_run():
    make_tar("a.tar", [(f"{n}.mp4", video(frames)) for n, frames in enumerate([40, 40, 40, 3])])
    make_loader = runpy.run_path(ROOT / "examples/video_clips.py")["make_loader"]
    (batch,), (again,) = make_loader("a.tar"), make_loader("a.tar")
    assert batch["clip"].shape == (4, 8, 112, 112, 3)
    assert np.array_equal(batch["clip"], again["clip"])
    numbers = np.rint(batch["clip"].mean((2, 3, 4)) / 5)
    assert (np.diff(numbers[:3]) == 1).all() and len(set(numbers[:3, 0])) > 1
    assert numbers[3].tolist() == [0, 1, 2, 2, 2, 2, 2, 2]

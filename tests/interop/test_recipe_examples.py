"""The recipes that need PyTorch, Lightning, transformers or JAX, run as their pages say."""

import json
import re
import sys

import numpy as np
import tokenizers
from kit import ROOT, run, write
from recipe_pages import follow_recipe, write_class_folders
from test_launchers import LOOPBACK_ONLY

import shardfeed

ON_THE_CPU = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu", "GLOO_SOCKET_IFNAME": "lo"}


def follow_recipe_offline(name):
    return "\n".join(follow_recipe(name, ["unshare", *LOOPBACK_ONLY], ON_THE_CPU))


def run_python_offline(*words):
    return run(*LOOPBACK_ONLY, sys.executable, *words, program="unshare", env=ON_THE_CPU).out


def counting_documents():
    """Each counts up from a random start, which a tiny model can learn."""
    rng = np.random.default_rng(0)
    return [((rng.integers(20) + np.arange(size)) % 20 + 1).tolist() for size in range(10, 110)]


def test_the_imagenet_recipe_trains_on_files_named_as_imagenets_are():
    write_class_folders("train", 12, "JPEG")
    write_class_folders("val", 4, "JPEG")
    first, second = re.findall(r"loss ([\d.]+)", follow_recipe_offline("imagenet"))
    assert float(second) < float(first)


def test_the_language_model_recipe_goes_from_text_to_training():
    model = tokenizers.models.WordLevel({str(n): n for n in range(21)}, "0")
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save("tokenizer.json")
    texts = [" ".join(map(str, tokens)) for tokens in counting_documents()]
    write("corpus.jsonl", "".join(json.dumps({"text": text}) + "\n" for text in texts))
    assert re.fullmatch(r"epoch 0: loss [\d.]+", follow_recipe_offline("language-model"))


def test_the_lightning_recipe_validates_every_sample_and_resumes():
    write_class_folders("train", 40)
    write_class_folders("val", 35)
    results = re.findall(r"epoch (\d): \d+ of (\d+) correct", follow_recipe_offline("lightning"))
    assert results == [("0", "35"), ("1", "35"), ("2", "35")]


def test_the_trainer_recipe_learns_and_resumes():
    def losses(printed):
        return [float(loss) for loss in re.findall(r"'loss': '?([\d.]+)", printed)]

    lines = [json.dumps({"tokens": tokens}) + "\n" for tokens in counting_documents()]
    write("tokens.jsonl", "".join(lines))
    first, second = losses(follow_recipe_offline("trainer"))
    assert second < first < np.log(1000)

    options = "data/tokens.json --context 64 --vocabulary 1000 --epochs 3".split()
    (third,) = losses(run_python_offline("examples/train_transformers.py", *options))
    assert third < second


# The second document of a packed row must get the logits that it gets alone.
PACKED_AND_ALONE = """
import runpy, sys, shardfeed, torch
example = runpy.run_path(sys.argv[1])
(row,) = shardfeed.Loader(
    "a.tar", sequence_length=8, separator=9, framework="torch", map=example["model_inputs"]
)
model = example["make_model"](10)
packed = model(**{name: value[None] for name, value in row.items()}).logits
torch.testing.assert_close(packed[:, 4:7], model(torch.tensor([[4, 5, 9]])).logits)
print(row["labels"].tolist())
"""


def test_the_trainer_recipe_keeps_packed_documents_apart():
    with shardfeed.Writer("a.tar") as writer:
        for key, tokens in ("a", [1, 2, 3]), ("b", [4, 5]):
            writer.write({"__key__": key, "npy": np.array(tokens)})
    labels = run_python_offline("-c", PACKED_AND_ALONE, ROOT / "examples/train_transformers.py")
    assert json.loads(labels) == [-100, 2, 3, 9, -100, 5, 9, -100]


def test_the_jax_recipe_trains_on_every_sample():
    write_class_folders("photos", 21)
    assert re.findall(r"(\d+) samples", follow_recipe_offline("jax")) == ["21", "21"]

"""The examples, run as their comments say."""

import collections
import re

import pytest
from kit import BUILD, ROOT, make_tar, run
from pictures import png_of


def example(name, *args, **how):
    return run(*args, program=BUILD / "examples" / name, **how).out


@pytest.fixture
def dataset():
    example("make_dataset", "d/train-%02d.tar", 6000)
    return "d/train-{00..05}.tar"


def test_training_lowers_the_loss_and_generalises(dataset):
    example("make_dataset", "d/test-%02d.tar", 500, 6000)
    log = example("train", dataset, "d/test-00.tar")
    losses = [float(loss) for loss in re.findall(r"6000 samples, loss ([\d.]+)", log)]
    assert len(losses) == 5 and losses == sorted(losses, reverse=True)
    assert float(re.findall(r"accuracy ([\d.]+)", log)[-1]) > 60


def test_the_loop_takes_its_rank_from_the_launcher(dataset):
    assert len(example("loop", dataset).split()) == 6000
    assert len(example("loop", dataset, env={"RANK": "1", "WORLD_SIZE": "3"}).split()) == 2000


def test_the_stage_of_ones_own_balances_the_classes(dataset):
    counts = collections.Counter(example("own_stage", dataset).split())
    assert counts == {str(label): 20 for label in range(10)}


def test_the_scheme_of_ones_own_is_read_by_wildcard_and_by_plan(dataset):
    streamed = example("own_scheme", "d", "store://train-*.tar").split()
    assert len(set(streamed)) == len(streamed) == 6000
    run("index", dataset, "-o", "d/all.json")
    assert sorted(example("own_scheme", "d", "store://all.json").split()) == sorted(streamed)


def test_the_codec_of_ones_own_takes_its_parameter():
    make_tar("a.tar", [(f"{i}.levels", bytes([i]) * 1000) for i in range(8)])
    assert example("own_codec", "a.tar").split() == ["1.5", "5.5"]
    assert example("own_codec", "a.tar", "levels.gain=2").split() == ["3", "11"]
    refused = run("a.tar", "levels.gain=x", program=BUILD / "examples/own_codec", status=1)
    assert "`levels.gain` takes a number" in refused.err


def test_the_operation_of_ones_own_is_called_as_any_other():
    make_tar("a.tar", [(f"{i}.png", png_of([b"\1\2\3" * 4] * 4, 4, 8, 2)) for i in range(40)])
    chain = "png | random_crop(2) | random_apply([channels, channels((0, 0, 1))]) | invert"
    assert set(example("own_operation", "a.tar", chain).split()) == {"254,253,252", "252,252,253"}
    refused = run("a.tar", "png | channels(1)", program=BUILD / "examples/own_operation", status=1)
    assert "column 16: `order` of `channels`: it takes three" in refused.err


def test_the_daemons_run_together():
    log = run(ROOT / "examples/daemons.sh", BUILD, program="sh").out
    assert sum(map(int, re.findall(r"consumer: (\d+)", log))) == 20_000
    assert "left in the queue: 0" in log

"""The examples, run as their comments say."""

import collections
import re

import pytest
from kit import BUILD, ROOT, run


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


def test_the_daemons_run_together():
    log = run(ROOT / "examples/daemons.sh", BUILD, program="sh").out
    assert sum(map(int, re.findall(r"consumer: (\d+)", log))) == 20_000
    assert "left in the queue: 0" in log

"""Under PyTorch's workers too, a stopped and restored run yields what an unbroken one does."""

import itertools
import pickle
import random

import pytest
from kit import index, make_shards
from random_cases import EPOCHS, describe, make_case, seeds
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

from shardfeed import Loader

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::shardfeed.DataWarning")


def train(outer, first_epoch):
    """Yields (epoch, item). Workers that are not persistent must be told each epoch."""
    for epoch in range(first_epoch, EPOCHS):
        if not outer.persistent_workers:
            outer.dataset.set_epoch(epoch)
        for item in outer:
            yield epoch, describe(item)


@pytest.mark.parametrize("seed", seeds(8))
def test_a_broken_run_in_workers_equals_an_unbroken_one(seed):
    rng = random.Random(f"stops {seed}")
    workers, persistent = rng.randrange(1, 4), rng.random() < 0.5
    case = make_case(seed, workers)

    def wrap(kind, **options):
        how = {"num_workers": workers, "persistent_workers": persistent}
        return kind(case.open(**options), batch_size=None, multiprocessing_context="fork", **how)

    expected = list(train(wrap(DataLoader), 0))
    if case.options["world_size"] == 1:
        for epoch in range(EPOCHS):
            case.check_epoch([[item for at, item in expected if at == epoch]])
    if case.planned and case.options["uneven"] != "exact":
        alone = DataLoader(case.open(), batch_size=None)
        assert list(train(alone, 0)) == expected, case

    epoch_ends = [i for i in range(1, len(expected)) if expected[i - 1][0] != expected[i][0]]
    stops = {rng.randrange(1, len(expected)), rng.choice(epoch_ends)}
    received, outer, epoch = [], wrap(StatefulDataLoader), 0
    for stop in sorted(stops):
        received += itertools.islice(train(outer, epoch), stop - len(received))
        state, epoch = pickle.dumps(outer.state_dict()), received[-1][0]
        outer = wrap(StatefulDataLoader, threads=rng.randrange(1, 4), order_version="auto")
        outer.load_state_dict(pickle.loads(state))
    assert received + list(train(outer, epoch)) == expected, case


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_new_workers_keep_the_order_version_of_a_state_that_earlier_ones_loaded(method):
    """An epoch ends in the middle of a pass, so another order would lose and repeat samples."""
    datasets = []
    for name, sizes, weight in [("a", [20, 20], 4), ("b", [10], 1)]:
        make_shards(name, sizes)
        datasets.append({"shards": index(f"{name}-*.tar", f"{name}.json"), "weight": weight})
    options = {"batch_size": 5, "shuffle": "window", "lanes": 4, "epoch_size": 25}

    def keys_in(outer, epoch):
        outer.dataset.set_epoch(epoch)
        return [key for batch in outer for key in batch["__key__"]]

    def fresh(method, **more):
        loader = Loader({"datasets": datasets}, **options, **more)
        how = {"num_workers": 1, "multiprocessing_context": method}
        return StatefulDataLoader(loader, batch_size=None, **how)

    old = fresh("fork", order_version=1)
    first_keys = next(iter(old))["__key__"]
    state = old.state_dict()
    outer = fresh(method)
    outer.load_state_dict(state)
    rest = keys_in(outer, 0) + keys_in(outer, 1)
    assert first_keys + rest == keys_in(old, 0) + keys_in(old, 1)
    assert len(set(first_keys + rest)) == 50

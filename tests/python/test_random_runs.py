"""However a run is stopped, interrupted and restored, it yields what an unbroken run does."""

import collections
import itertools
import json
import random
import sys

import pytest
from random_cases import EPOCHS, describe, make_case, seeds

pytestmark = pytest.mark.filterwarnings("ignore::shardfeed.DataWarning")


def train(loader, received, sets_epochs, stop_at=None):
    """Returns whether it finished. There is no call between receiving an item and recording it,
    where an interrupt could land."""
    for epoch in range(loader.epoch, EPOCHS):
        if sets_epochs:
            loader.set_epoch(epoch)
        for item in loader:
            received += ((epoch, item),)
            if len(received) == stop_at:
                return False
    return True


def interrupt_at(point):
    """A profiler that raises KeyboardInterrupt at one of the points where a signal handler runs."""
    points = itertools.count()

    def profile(frame, event, _):
        module, name = frame.f_globals["__name__"], frame.f_code.co_name
        is_ours = module.startswith("shardfeed") or module == "random_cases"
        # Closing a generator is an event too, but runs no handler.
        if event in ("call", "c_return") and is_ours and name != "<genexpr>":
            if next(points) == point:
                raise KeyboardInterrupt

    return profile


def train_a_while(rng, loader, received, sets_epochs, total):
    """Ends by a `break` or by Ctrl-C. Returns whether the run finished first."""
    reach = rng.choice([3, total // 3 + 2])
    if rng.random() < 0.5:
        return train(loader, received, sets_epochs, len(received) + rng.randrange(1, reach))
    try:
        sys.setprofile(interrupt_at(rng.randrange(8 * reach)))
        return train(loader, received, sets_epochs)
    except KeyboardInterrupt:
        return False
    finally:
        sys.setprofile(None)


def described(received):
    return [(epoch, describe(item)) for epoch, item in received]


@pytest.mark.parametrize("seed", seeds(24))
def test_a_broken_run_equals_an_unbroken_one(seed):
    case, rng = make_case(seed), random.Random(f"stops {seed}")
    sets_epochs, unbroken = rng.random() < 0.5, []
    for rank in range(case.options["world_size"]):
        with case.open(rank=rank) as loader:
            received = []
            train(loader, received, sets_epochs)
            unbroken.append(described(received))
    for epoch in range(EPOCHS):
        case.check_epoch([[item for at, item in own if at == epoch] for own in unbroken])
    expected = unbroken[case.options["rank"]]

    received, loader = [], case.open()
    while not train_a_while(rng, loader, received, sets_epochs, len(expected)):
        assert len(received) <= len(expected)
        state = json.loads(json.dumps(loader.state_dict()))
        if rng.random() < 0.8:  # or else the state is loaded into the loader that saved it
            loader.close()
            loader = case.open(threads=rng.randrange(1, 4), order_version="auto")
        loader.load_state_dict(state)
    loader.close()
    assert described(received) == expected, case


@pytest.mark.parametrize("seed", seeds(12))
def test_a_plan_that_changes_its_topology_at_each_restore_yields_the_same_samples(seed):
    case, rng = make_case(2 * seed), random.Random(f"stops {seed}")
    assert case.planned

    def real_keys(items):
        return [key for item in items for key, padding in describe(item) if not padding]

    with case.open(rank=0, world_size=1, uneven="exact") as loader:
        state = loader.state_dict()
        expected = real_keys(loader)
    received = []
    for steps in [rng.randrange(1, 5), rng.randrange(1, 5), None]:
        ranks = rng.randrange(1, 5)
        topology = {"world_size": ranks, "batch_size": rng.randrange(1, 5), "uneven": "pad"}
        states = []
        for rank in range(ranks):
            with case.open(rank=rank, **topology) as loader:
                loader.load_state_dict(state | {"finished": False})
                received += real_keys(itertools.islice(loader, steps))
                states.append(loader.state_dict())
        state = states[0]
        assert all(other["place"] == state["place"] for other in states)
    assert collections.Counter(received) == collections.Counter(expected), case

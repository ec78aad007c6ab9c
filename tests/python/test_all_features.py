"""The promises compose. A run that is restored on other numbers of ranks must yield the global
batches of an unbroken run on one rank. A watched directory has no fixed order, so a run that has
one must instead lose no token. SHARDFEED_TEST_CASES sets how many cases each test has.
"""

import collections
import contextlib
import itertools
import json
import os
import random

import pytest
from feature_cases import make_case, make_watched_case, rows_of, tokens_of
from random_cases import seeds

pytestmark = pytest.mark.filterwarnings("ignore::shardfeed.DataWarning")

EPOCHS, RANK_COUNTS = 2, [1, 2, 3, 4, 6]


def run_a_while(case, ranks, threads, state=None, steps=None):
    """Returns the global batches, each with its epoch, and the state after them."""
    own_batches, states = [], []
    for rank in range(ranks):
        with case.open(rank, ranks, threads) as loader:
            if state:
                loader.load_state_dict(state)
            batches = (
                (epoch, rows_of(batch)) for epoch in range(loader.epoch, EPOCHS) for batch in loader
            )
            own_batches.append(list(itertools.islice(batches, steps)))
            states.append(json.loads(json.dumps(loader.state_dict())))
    assert all(each["place"] == states[0]["place"] for each in states)
    found = []
    for parts in zip(*own_batches, strict=True):  # no rank has a batch more than another
        (epoch,) = {epoch for epoch, _ in parts}
        found.append((epoch, sorted(row for _, rows in parts for row in rows)))
    return found, states[0]


def fixed_tokens(case):
    return collections.Counter(
        int(token) for number, length in case.lengths.items() for token in tokens_of(number, length)
    )


def check_epochs(case, batches):
    wanted = fixed_tokens(case)
    for epoch in range(EPOCHS):
        rows = [row for at, rows in batches if at == epoch for row in rows]
        found = collections.Counter(token for tokens, *_ in rows for token in tokens)
        assert found and set(found) <= set(wanted)
        assert found == wanted or not case.is_one_pass


@pytest.mark.parametrize("seed", seeds(24))
def test_a_run_that_changes_its_ranks_equals_an_unbroken_run_on_one(seed, server):
    case, rng = make_case(seed, server), random.Random(f"stops {seed}")
    unbroken, _ = run_a_while(case, ranks=1, threads=2)
    check_epochs(case, unbroken)

    received, state = [], None
    for steps in [rng.randrange(1, len(unbroken) // 2 + 2) for _ in range(3)] + [None]:
        ranks = rng.choice(RANK_COUNTS) if case.planned else 1  # a stream keeps its topology
        batches, state = run_a_while(case, ranks, rng.randrange(1, 4), state, steps)
        received += batches
    assert received == unbroken, case


def unfinished_shards():
    return {name.partition("._")[0] for name in os.listdir("queue") if "._done_" not in name}


def consume(case, found, states, threads, steps):
    """Runs the ranks in lockstep, counts their tokens in `found`, and returns their states."""
    with contextlib.ExitStack() as stack:
        ranks = len(states)
        loaders = [stack.enter_context(case.open(rank, ranks, threads)) for rank in range(ranks)]
        for loader, state in zip(loaders, states, strict=True):
            if state:
                loader.load_state_dict(state)
        # A rank that has finished the first epoch must not start the second.
        running = [loader for loader in loaders if loader.epoch == 0]
        for batches in itertools.islice(itertools.zip_longest(*running), steps):
            needed = {name for name, tokens in case.queued.items() if not tokens <= found.keys()}
            assert needed <= unfinished_shards(), case
            rows = [row for batch in batches if batch is not None for row in rows_of(batch)]
            found.update(token for tokens, *_ in rows for token in tokens)
        for loader in loaders:
            loader.mark_used()
        return [json.loads(json.dumps(loader.state_dict())) for loader in loaders]


@pytest.mark.parametrize("seed", seeds(18))
def test_a_run_with_a_watched_directory_loses_no_token_wherever_it_stops(seed, server):
    case, rng = make_watched_case(seed, server), random.Random(f"stops {seed}")
    found, states = collections.Counter(), [None] * rng.choice([1, 1, 2])
    stops = [rng.randrange(1, 5) for _ in range(rng.randrange(3))]
    for steps in [*stops, None]:
        states = consume(case, found, states, rng.randrange(1, 4), steps)

    fixed, queued = fixed_tokens(case), set().union(*case.queued.values())
    assert set(found) == set(fixed) | queued, case
    assert not unfinished_shards()
    if not stops:
        assert set(found.values()) == {1}, case
    elif "buckets" not in case.options:
        assert all(found[token] == 1 for token in fixed), case

"""A state saved after Ctrl-C is exact, wherever the signal lands."""

import itertools
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from kit import index, make_tar, run

from shardfeed import Loader

pytestmark = pytest.mark.filterwarnings("ignore::shardfeed.DataWarning")

STAGES = {
    "plain": {},
    "decoded": {"decode": True},
    "callbacks": {
        "decode": True,
        "filter": lambda sample: sample["cls"] % 7,
        "map": lambda sample: sample | {"row": np.arange(sample["cls"] % 3)},
    },
}
SOURCES = {
    "streamed": "s-*.tar",
    "planned": "m.json",
    "mixed": {"datasets": [{"shards": f"s-{n}.tar", "weight": n + 1} for n in range(3)]},
}
every_source = pytest.mark.parametrize("source", SOURCES)
every_form = pytest.mark.parametrize("batch_size", [0, 4])


# Another process sends the signal, since a thread would first have to wait for the GIL.
SENDER = """
import os, signal, sys, time
for line in sys.stdin:
    time.sleep(float(line))
    os.kill(int(sys.argv[1]), signal.SIGINT)
"""


@pytest.fixture
def interrupt_after(monkeypatch):
    """Python drops a Ctrl-C that lands in a finaliser. A user presses it again."""
    command = [sys.executable, "-c", SENDER, str(os.getpid())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as sender:
        send = lambda seconds: sender.stdin.write(b"%f\n" % seconds)  # noqa: E731
        with pytest.raises(KeyboardInterrupt):
            send(0)
            time.sleep(60)

        def press(seconds):
            """Sets the hook only now, since pytest sets its own for each phase of a test."""
            monkeypatch.setattr(sys, "unraisablehook", press_again)
            send(seconds)

        def press_again(dropped):
            if dropped.exc_type is KeyboardInterrupt:
                send(0.01)
            else:
                sys.__unraisablehook__(dropped)

        yield press
        sender.kill()


def make_dataset(samples_each):
    for shard in range(3):
        make_tar(f"s-{shard}.tar", [(f"{shard}-{i}.cls", b"%d" % i) for i in range(samples_each)])
    index("s-*.tar")


def train(loader, received, epochs=2):
    """Has no call between receiving an item and recording it, where a signal could land."""
    for epoch in range(loader.epoch, epochs):
        if epoch % 2:
            loader.set_epoch(epoch)
        for item in loader:
            received += (item["__key__"],)


def resumed(open_loader, state, epochs):
    rest = []
    with open_loader() as loader:
        loader.load_state_dict(state)
        train(loader, rest, epochs)
    return rest


@every_source
@every_form
@pytest.mark.parametrize("stages", STAGES)
def test_real_signals_at_random_moments(interrupt_after, source, batch_size, stages):
    make_dataset(100)
    options = {"shuffle": "window", "shuffle_buffer": "32K", "batch_size": batch_size}

    def open_loader():
        return Loader(SOURCES[source], threads=2, **options, **STAGES[stages])

    rng = random.Random(0)
    for _ in range(25):
        received, expected, loader = [], [], open_loader()
        try:
            interrupt_after(rng.uniform(0, 0.004))
            train(loader, received, epochs=sys.maxsize)
        except KeyboardInterrupt:
            state = loader.state_dict()
        epochs = loader.epoch + 1
        train(open_loader(), expected, epochs)
        assert received + resumed(open_loader, state, epochs) == expected


@every_source
@every_form
def test_every_point_at_which_python_runs_signal_handlers(source, batch_size):
    """Those are the starts and resumptions of functions, and the returns from C functions."""
    make_dataset(2)

    def open_loader():
        options = {"shuffle": "window", "batch_size": batch_size, "threads": 1}
        return Loader(SOURCES[source], **options, **STAGES["callbacks"])

    def interrupt_at(point):
        points = itertools.count()

        def profile(frame, event, _):
            module, name = frame.f_globals["__name__"], frame.f_code.co_name
            # all() drops the collator's generators. Closing one is an event, but runs no handler.
            if (module, name) == ("shardfeed._callbacks.collate", "<genexpr>"):
                return
            is_ours = module.startswith("shardfeed") or name == "<lambda>"
            if event in ("call", "c_return") and is_ours and next(points) == point:
                raise KeyboardInterrupt

        return profile

    whole = []
    train(open_loader(), whole, epochs=3)
    for point in itertools.count():
        received, loader = [], open_loader()
        try:
            sys.setprofile(interrupt_at(point))
            train(loader, received, epochs=3)
            break
        except KeyboardInterrupt:
            state = loader.state_dict()
        finally:
            sys.setprofile(None)
        assert received + resumed(open_loader, state, epochs=3) == whole, point
    assert point > 100


def test_an_endless_stream_loses_nothing_to_an_interrupt_in_a_callback():
    make_dataset(5)
    expected = [sample["__key__"] for sample in Loader("s-*.tar")]
    for callback in ["map", "filter"]:
        calls = itertools.count()

        def interrupt_once(sample, calls=calls):
            if next(calls) == 6:
                signal.raise_signal(signal.SIGINT)
            return sample

        loader, received = Loader("s-*.tar", repeat=True, **{callback: interrupt_once}), []
        with pytest.raises(KeyboardInterrupt):
            train(loader, received)
        assert received + [each["__key__"] for each in itertools.islice(loader, 9)] == expected


@pytest.mark.parametrize("source", ["streamed", "planned"])
@pytest.mark.parametrize("mode", ["thread", "process"])
@pytest.mark.parametrize("step", ["map", "filter"])
def test_real_signals_while_workers_run_ahead(interrupt_after, source, mode, step):
    make_dataset(20)
    options = {"shuffle": "window", "batch_size": 4, "decode": True}
    options[step] = STAGES["callbacks"][step]

    def open_loader(**workers):
        return Loader(SOURCES[source], threads=2, **options, **workers)

    rng = random.Random(0)
    for _ in range(5):
        received, expected = [], []
        with open_loader(map_workers=2, map_mode=mode) as loader:
            try:
                interrupt_after(rng.uniform(0, 0.03))
                train(loader, received, epochs=sys.maxsize)
            except KeyboardInterrupt:
                state, epochs = loader.state_dict(), loader.epoch + 1
        train(open_loader(), expected, epochs)
        assert received + resumed(open_loader, state, epochs) == expected


def test_a_ctrl_c_that_lands_in_a_fork_hook_is_not_lost():
    """Python would drop the exception there. `logging`, for one, has such hooks."""
    make_dataset(2)
    code = """if True:
        import _thread, os, shardfeed
        os.register_at_fork(before=lambda: [_thread.interrupt_main(), len(str(0))])
        try:
            list(shardfeed.Loader("s-0.tar", map=dict, map_workers=1, map_mode="process"))
        except KeyboardInterrupt:
            print("interrupted")
    """
    done = run("-c", code, program=os.environ.get("INTERPRETER", sys.executable))
    assert (done.out, done.err) == ("interrupted\n", "")

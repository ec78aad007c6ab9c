"""What the framework jobs share. Each runs many cases in one launch, since imports are slow."""

import contextlib
import json
import os
import warnings
from pathlib import Path

import shardfeed

SOURCES = {
    "planned": ("m.json", {}),
    "streamed": ("d-{0..3}.tar", {"uneven": "exact"}),
    "sized": ("d-{0..3}.tar", {"epoch_size": 48}),
}
results = {}


def loader(source="planned", **options):
    """Its samples have their numbers as `cls`."""
    url, own = SOURCES[source]
    usual = {"shuffle": "window", "decode": True, "framework": "torch", "threads": 2}
    return shardfeed.Loader(url, **usual | own | options)


@contextlib.contextmanager
def case(name):
    """Gives a list for each step's [epoch, numbers]. Records it, with warnings and errors."""
    steps, error = [], None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            yield steps
        except shardfeed.UsageError as refusal:
            error = str(refusal)
    ours = [str(each.message) for each in caught if each.category is shardfeed.DataWarning]
    results[name] = {"steps": steps, "warnings": ours, "error": error}


def save(rank=None):
    rank = os.environ["RANK"] if rank is None else rank
    Path(f"results-{rank}.json").write_text(json.dumps(results))

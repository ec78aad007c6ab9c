"""A plain Loader under the real frameworks, on 2 CPU processes. The programs are in jobs/."""

import json
import os
import sys
from pathlib import Path

import pytest
from kit import ROOT, index, make_tar, run
from test_launchers import LOOPBACK_ONLY, torchrun

import shardfeed

JOBS = Path(__file__).parent / "jobs"
ALL = list(range(48))


def make_data():
    for shard in range(4):
        numbers = ALL[shard * 12 : shard * 12 + 12]
        make_tar(f"d-{shard}.tar", [(f"{n}.cls", b"%d" % n) for n in numbers])
    index("d-{0..3}.tar")


@pytest.fixture
def results(request, cache={}):  # noqa: B006 (each job runs once)
    """For the job that the test's class names: for each case, what each rank recorded."""
    job = request.cls.job
    if job not in cache:
        cache[job] = None
        make_data()
        torchrun(2, JOBS / job)
        ranks = [json.loads(Path(f"results-{rank}.json").read_text()) for rank in (0, 1)]
        cache[job] = {name: [rank[name] for rank in ranks] for name in ranks[0]}
    assert cache[job], "the job failed in an earlier test"
    return cache[job]


def epochs_of(ranks):
    """Each epoch's numbers, over both ranks."""
    assert not any(rank["error"] or rank["warnings"] for rank in ranks), ranks
    assert len(ranks[0]["steps"]) == len(ranks[1]["steps"])
    epochs = {}
    for rank in ranks:
        for epoch, numbers in rank["steps"]:
            epochs.setdefault(epoch, []).extend(numbers)
    return list(epochs.values())


def check_three_whole_epochs(ranks):
    epochs = epochs_of(ranks)
    assert [sorted(epoch) for epoch in epochs] == [ALL] * 3
    assert len(set(map(tuple, epochs))) == 3


def check_resumed_exactly(results, name):
    unbroken, _, step = name.partition("@")
    for whole, resumed in zip(results[unbroken], results[name], strict=True):
        assert resumed["steps"] == whole["steps"][int(step) :] != []
        assert not resumed["warnings"]


class TestLightning:
    job = "lightning_job.py"
    PLAIN = [f"{s}-{k}" for s in ("planned", "streamed", "sized") for k in ("epochs", "steps")]
    OTHER = "validated by-steps dataloader workers persistent stateful spawned fabric".split()

    @pytest.mark.parametrize("name", PLAIN + OTHER)
    def test_each_epoch_has_each_sample_once_in_a_new_order(self, results, name):
        check_three_whole_epochs(results[name])

    @pytest.mark.parametrize(
        "name",
        [f"{name}@6" for name in PLAIN]
        + [f"{name}@{step}" for name in PLAIN[1::2] for step in (2, 8)]
        + """limited@2 validated@3 validated@6 by-steps@6 by-steps@8 endless@4 dataloader@6
        workers@6 persistent@6 stateful@8""".split(),
    )
    def test_a_resumed_run_has_the_steps_of_an_unbroken_one(self, results, name):
        check_resumed_exactly(results, name)

    def test_limited_epochs_have_different_samples(self, results):
        assert len({frozenset(epoch) for epoch in epochs_of(results["limited"])}) == 3

    def test_an_unshuffled_stream_carries_on_from_epoch_to_epoch(self, results):
        assert sorted(sum(epochs_of(results["unshuffled"]), [])) == ALL


class TestTransformersAndAccelerate:
    job = "transformers_job.py"

    @pytest.mark.parametrize(
        "name",
        """planned sized streamed workers own prepared-planned prepared-streamed prepared-batches
        stateful""".split(),
    )
    def test_each_epoch_has_each_sample_once_in_a_new_order(self, results, name):
        check_three_whole_epochs(results[name])

    @pytest.mark.parametrize(
        "name",
        """planned@6 planned@8 sized@8 workers@8 own@6 own@8 prepared-planned@8 stateful@6
        stateful@8""".split(),
    )
    def test_a_resumed_run_has_the_steps_of_an_unbroken_one(self, results, name):
        check_resumed_exactly(results, name)

    def test_gathering_for_metrics_cuts_no_sample_off(self, results):
        assert sorted(epochs_of(results["gathered"])[0]) == sorted(ALL * 2)

    def test_what_accelerate_would_get_wrong_is_reported(self, results):
        assert ["count it twice" in str(r["warnings"]) for r in results["padded"]].count(True) == 1
        assert "a batch ahead" in results["own-state"][0]["warnings"][0]
        for name in "wrapped-True", "wrapped-False":
            assert "split this rank's share again" in results[name][0]["error"]

    def test_only_a_meshs_data_dimensions_split_the_data(self, results):
        for name in "mesh (2, 1) dp tp", "submesh":
            assert sorted(epochs_of(results[name])[0]) == ALL
        for name in "mesh (1, 2) dp tp", "mesh (2, 1) pp dp":
            first, second = results[name]
            assert first == second and sorted(epochs_of([first, second])[0]) == sorted(ALL * 2)
        assert "dimension 'b'" in results["mesh (1, 2) a b"][0]["error"]


# Runs the example, and notes the keys of each batch that its loader gives.
NOTING = """
import json, runpy, sys, shardfeed
plain = shardfeed.Loader.__iter__
def noting(self):
    with open(f"log-{self.rank}", "a") as log:
        for batch in plain(self):
            print(json.dumps([self.epoch, batch["cls"].tolist()]), file=log)
            yield batch
shardfeed.Loader.__iter__ = noting
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def run_jax_example(*arguments):
    """Gives what each process read. As on Kubernetes, no variable names the rank."""
    words = [sys.executable, "noting.py", ROOT / "examples/train_jax.py", "m.json", *arguments]
    words += ["--global-batch", 8, "--coordinator", "127.0.0.1:29500", "--processes", 2]
    both = '"$@" --process 1 & other=$!; "$@" --process 0 && wait $other'
    env = {"JAX_PLATFORMS": "cpu"}
    done = run(*LOOPBACK_ONLY, "sh", "-c", both, "-", *words, program="unshare", env=env)
    ranks = []
    for log in Path("log-0"), Path("log-1"):
        steps = list(map(json.loads, log.read_text().splitlines()))
        ranks.append({"steps": steps, "error": None, "warnings": []})
        os.remove(log)
    return ranks, done.out


def test_jax_processes_split_the_data_and_resume_from_a_checkpoint():
    from pictures import photograph, saved

    image = saved(photograph(0, 40, 30), "JPEG")
    for shard in range(4):
        fields = ({"cls": b"%d" % n, "jpg": image} for n in ALL[shard * 12 : shard * 12 + 12])
        members = [(f"{int(s['cls'])}.{name}", data) for s in fields for name, data in s.items()]
        make_tar(f"d-{shard}.tar", members)
    index("d-{0..3}.tar")
    Path("noting.py").write_text(NOTING)
    options = ["--epochs", 3, "--checkpoint", "run.npz", "--save-every", 10]
    unbroken, printed = run_jax_example(*options)
    check_three_whole_epochs(unbroken)
    assert "epoch 2: 48 samples" in printed
    resumed, printed_again = run_jax_example(*options)
    check_resumed_exactly({"a": unbroken, "a@10": resumed}, "a@10")
    assert printed.split()[-1] == printed_again.split()[-1]  # the last loss


def test_a_loader_does_not_start_jax():
    make_data()
    code = "import jax, shardfeed; assert len(list(shardfeed.Loader('m.json'))) == 48\n"
    run("-c", code + "assert not jax._src.xla_bridge._backends", program=sys.executable)


def test_mypy_knows_the_options():
    lines = [
        "import shardfeed",
        'shardfeed.Loader("a", batch_size=3, shuffle="window", epoch_size=1e6, fields=["a"])',
        'shardfeed.Loader("a", shuffle=True, prefetch="1G", pad_value={"a": 1}, limit=None)',
        'shardfeed.Loader("a", batchsize=3)',
        'shardfeed.Loader("a", shuffle="windoww")',
        'shardfeed.Dataset("a", decode="yes")',
        'reveal_type(shardfeed.Dataset("a")[1:][0])',
    ]
    Path("user.py").write_text("\n".join(lines))
    env = {"MYPYPATH": str(ROOT / "src/python"), "PYTHONPATH": ""}
    flags = ["--follow-imports=silent", "--no-site-packages", "--ignore-missing-imports"]
    printed = run("-m", "mypy", *flags, "user.py", program=sys.executable, env=env, status=1).out
    assert [line.split(":")[1] for line in printed.splitlines() if ": error" in line] == list("456")
    assert 'did you mean "batch_size"' in printed and 'Revealed type is "dict[' in printed


def test_accelerate_does_not_split_what_a_specs_watched_dataset_has_claimed(monkeypatch):
    import accelerate
    from torch.utils.data import DataLoader

    make_tar("queue/a.tar", [(f"{n}.cls", b"%d" % n) for n in range(8)])
    spec = {"datasets": [{"shards": "queue", "mode": "unlink"}]}
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    loader = shardfeed.Loader(spec, poll=None, decode=True)
    batches = DataLoader(loader, batch_size=2)
    prepared = accelerate.accelerator.prepare_data_loader(batches, num_processes=2, process_index=0)
    assert [label for batch in prepared for label in batch["cls"].tolist()] == list(range(8))

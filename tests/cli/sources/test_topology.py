"""Ranks, workers and launchers."""

import pytest
from kit import keys, make_shards, rows, run, shards

LAUNCHERS = [
    ("RANK", "WORLD_SIZE"),
    ("HOROVOD_RANK", "HOROVOD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
]
TEN = [str(i) for i in range(10)]


def test_ranks_stride_and_workers_stride_over_their_rank():
    split = ["--rank", 1, "--world-size", 2, "--worker", 1, "--workers", 3]
    assert shards("{0..19}", *split) == [str(i) for i in range(20)][1::2][1::3]


@pytest.mark.parametrize("first", range(len(LAUNCHERS)))
def test_the_first_launcher_with_both_variables_wins(first):
    env = {rank: "0" for rank, _ in LAUNCHERS[:first]}
    for rank, size in LAUNCHERS[first + 1 :]:
        env.update({rank: "0", size: "2"})
    env.update(zip(LAUNCHERS[first], "13", strict=False))
    assert shards("{0..9}", "--rank", "auto", env=env) == TEN[1::3]


def test_a_slurm_batch_script_reads_everything():
    env = {"SLURM_PROCID": "0", "SLURM_NTASKS": "4", "NUM_WORKERS": "8"}
    assert shards("{0..9}", "--rank", "auto", env=env) == TEN


def test_a_job_of_several_ranks_that_does_not_give_the_rank_is_warned_of():
    env = {"WORLD_SIZE": "2", "LOCAL_RANK": "1"}
    assert "RANK is not" in run("shards", "{0..9}", "--rank", "auto", env=env).err
    assert not run("shards", "{0..9}", "--rank", 1, "--world-size", 2, env=env).err


def test_the_command_reads_everything_unless_given_a_rank():
    env = {"RANK": "1", "WORLD_SIZE": "2", "WORKER": "1", "NUM_WORKERS": "2"}
    assert shards("{0..9}", env=env) == TEN
    assert shards("{0..9}", "--rank", "auto", env=env) == TEN[1::2][1::2]
    assert shards("{0..9}", "--rank", 2, "--world-size", 5, env=env) == TEN[2::5]
    assert "without --rank" in run("shards", "{0..9}", "--world-size", 4).err


@pytest.mark.parametrize(
    "options, env, words",
    [
        ("--rank 2 --world-size 2", {}, "must be below"),
        ("--rank auto", {"PMI_RANK": "4", "PMI_SIZE": "4"}, "`PMI_RANK` is 4"),
        ("--rank auto", {"RANK": "-1", "WORLD_SIZE": "4"}, "RANK is '-1'"),
        ("--rank 1", {}, "without `world-size`"),
        ("--workers 2", {}, "without `worker`"),
        ("--rank 0 --world-size 2 --single-node-only", {}, "single node"),
        ("--rank 0 --world-size 2 --seed random", {}, "would not agree"),
    ],
)
def test_a_topology_that_makes_no_sense_is_refused(options, env, words):
    assert words in run("shards", "{0..9}", *options.split(), env=env, status=2).err


def test_a_reader_with_no_shard_says_so_with_the_remedy():
    split = ["--rank", 2, "--world-size", 3]
    assert "`epoch-size`" in run("ls", "{0..1}", *split, status=1).err
    assert "rank 2, worker 0 has no shard" in run("ls", "{0..1}", *split, "--no-empty-check").err


def test_unequal_batches_are_warned_of_once():
    make_shards("s", [3, 9])
    options = ["ls", "s-*.tar", "--rank", 0, "--world-size", 2, "--batch-size", 2]
    assert run(*options).err.count("`epoch-size`") == 1
    assert not run(*options, "--epoch-size", 12).err


@pytest.mark.parametrize("count, ranks", [(2, 3), (2, 4), (3, 8), (20, 8), (7, 3)])
@pytest.mark.parametrize("shuffle", ["none", "window"])
def test_ranks_share_leftover_shards_so_an_epoch_of_equal_shards_is_exact(count, ranks, shuffle):
    everything = make_shards("s", [24] * count)
    options = ["--world-size", ranks, "--epoch-size", len(everything), "--shuffle", shuffle]
    got = [keys("s-*.tar", "--rank", rank, *options) for rank in range(ranks)]
    assert sorted(sum(got, [])) == sorted(everything)


def test_an_endless_streams_epochs_differ_even_without_shuffling():
    assert shards("{0..9}", "--epoch-size", 5) == shards("{0..9}", "--epoch", 1) == TEN
    later = shards("{0..9}", "--epoch-size", 5, "--epoch", 1)
    assert later != TEN and sorted(later) == TEN


def test_one_sample_can_feed_many_ranks():
    make_shards("s", [1])
    for rank in range(4):
        options = ["--rank", rank, "--world-size", 4, "--epoch-size", 10, "--batch-size", 2]
        got = rows("s-0.tar", *options)
        assert [row["batch"] for row in got] == [0, 0, 1]
        assert [row.get("padding", False) for row in got] == [False, False, rank >= 2]

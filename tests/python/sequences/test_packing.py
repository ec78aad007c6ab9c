"""Packing documents into rows: by plan and streamed, on any topology, and across restores."""

import collections
import io
import json
import os
import random
from pathlib import Path

import numpy as np
import pytest
from documents import (
    PER_DOCUMENT,
    global_batches,
    log_normal,
    npy,
    read_ranks,
    tokens_of,
    write_documents,
    write_lengths_only,
)
from fields import numpy_file
from kit import make_tar, rows, run, write

import shardfeed

CASES = int(os.environ.get("SHARDFEED_TEST_CASES", 6))
SEPARATOR = 7


def real_rows(batch):
    """Each row that is no padding, as a tuple of its segments' tokens. It checks the row's form."""
    found = []
    columns = [batch[name] for name in ("npy", "__segments__", "__positions__", "__padding__")]
    for tokens, segments, positions, is_padding in zip(*columns, strict=True):
        if is_padding:
            assert not segments.any()
            continue
        sizes = np.bincount(segments)[1:]
        used = sizes.sum()
        assert sizes.all() and not tokens[used:].any() and not positions[used:].any()
        assert np.array_equal(segments[:used], np.repeat(np.arange(len(sizes)) + 1, sizes))
        assert np.array_equal(positions[:used], np.concatenate([np.arange(n) for n in sizes]))
        parts = np.split(tokens[:used], sizes.cumsum()[:-1])
        found.append(tuple(tuple(part.tolist()) for part in parts))
    return found


def check_epoch(all_rows, lengths, options):
    """Each token comes once; with `overlap`, each pair of neighbours in a document does."""
    size, has_separator = options["sequence_length"], "separator" in options
    segments = [segment for row in all_rows for segment in row]
    documents = [tokens_of(n, length).tolist() for n, length in enumerate(lengths)]
    documents = [each + [SEPARATOR] * has_separator for each in documents]
    if options.get("overlap"):
        pairs = [pair for each in segments for pair in zip(each, each[1:], strict=False)]
        expected = [pair for each in documents for pair in zip(each, each[1:], strict=False)]
        assert sorted(pairs) == sorted(expected)
        assert {t for each in segments for t in each} == {t for each in documents for t in each}
    else:
        assert sorted(t for each in segments for t in each) == sorted(sum(documents, []))
    if options["packing"] == "best-fit":
        assert {tuple(each) for each in documents if 0 < len(each) <= size} <= set(segments)


def random_case(rng):
    size = rng.choice([2, 5, 16, 64])
    lengths = log_normal(rng.randrange(1000), rng.randrange(30, 120), size / rng.choice([1, 2, 5]))
    for special in 0, 1, size - 1, size, size + 1, 2 * size - 1, 2 * size:
        lengths.insert(rng.randrange(len(lengths) + 1), special)
    options = {
        "sequence_length": size,
        "packing": rng.choice(["concat", "best-fit"]),
        "decode": rng.random() < 0.5,
        "overlap": rng.random() < 0.3,
        "seed": rng.randrange(100),
        "threads": rng.choice([1, 2]),
    }
    return lengths, options | rng.choice([{}, {"separator": SEPARATOR}])


@pytest.mark.parametrize("seed", range(CASES))
def test_a_plan_gives_the_same_global_batches_on_any_ranks_from_any_stop(seed):
    rng = random.Random(seed)
    lengths, options = random_case(rng)
    source = write_documents("d", lengths, rng.randrange(1, 6))
    options["shuffle"] = rng.choice(["none", "window", "global"])
    if options["shuffle"] == "window":
        options |= {"lanes": rng.choice([1, 6]), "shuffle_buffer": rng.choice(["30K", "1M"])}

    def read(ranks, **how):
        return read_ranks(source, ranks, real_rows, batch_size=12 // ranks, **options, **how)

    expected = global_batches(read(1)[0])
    check_epoch(sum(expected, []), lengths, options)
    if options["packing"] == "concat":
        sizes = [sum(map(len, row)) for row in sum(expected, [])]
        assert sum(size < options["sequence_length"] for size in sizes) <= 1
    before, after = rng.sample([1, 2, 3, 4], 2)
    assert global_batches(read(after)[0]) == expected
    head, states = read(before, steps=rng.randrange(1, len(expected) + 1))
    assert len(json.dumps(states[-1])) < 1024
    assert global_batches(head) + global_batches(read(after, state=states[-1])[0]) == expected


@pytest.mark.parametrize("seed", range(CASES))
def test_a_stream_packs_each_token_once_and_resumes_exactly(seed):
    rng = random.Random(seed)
    lengths, options = random_case(rng)
    write_documents("d", lengths, 4)
    options |= {"batch_size": rng.randrange(1, 6), "batch_window": rng.choice(["3K", "1M"])}
    options |= rng.choice([{}, {"shuffle": "window", "shuffle_buffer": "20K"}])
    batches, _ = read_ranks("d-*.tar", 2, real_rows, uneven="exact", **options)
    check_epoch(sum(batches[0] + batches[1], []), lengths, options)

    options["epoch_size"] = rng.randrange(20, 200)
    mix = {"datasets": [{"shards": f"d-{n}.tar", "weight": n + 1} for n in range(2)]}
    source, ranks = rng.choice(["d-*.tar", mix]), rng.randrange(1, 4)
    whole, _ = read_ranks(source, ranks, real_rows, **options)
    assert len(set(map(len, whole))) == 1
    head, states = read_ranks(source, ranks, real_rows, steps=len(whole[0]) // 3, **options)
    middle, states = read_ranks(source, ranks, real_rows, states, len(whole[0]) // 3, **options)
    tail, _ = read_ranks(source, ranks, real_rows, states, **options)
    assert [a + b + c for a, b, c in zip(head, middle, tail, strict=True)] == whole
    assert len(json.dumps(states[0])) < 2048


@pytest.mark.parametrize(("packing", "most"), [("concat", 0.01), ("best-fit", 0.02)])
def test_log_normal_documents_leave_little_padding(packing, most):
    shards = [log_normal(n, size, 600) for n, size in enumerate([10_000, 50, 50, 3000, 5000])]
    source = write_lengths_only("d", shards)
    for size in 512, 2048, 8192:
        plan = run("plan", source, "--json", "--sequence-length", size, "--packing", packing)
        assert 0 <= 1 - sum(map(sum, shards)) / size / json.loads(plan.out)["samples"] < most


def test_a_large_dataset_is_concatenated_by_its_totals():
    """Too many lengths to keep, so only those of the shard that a row is in are read."""
    shards = [np.random.default_rng(n).integers(0, 900, 800_001) for n in range(4)]
    source = write_lengths_only("d", [*shards[:2], [5, 6], *shards[2:]])
    ends = np.concatenate([*shards[:2], [5, 6], *shards[2:]]).cumsum()
    os.remove("d-0.npy")
    for row in 500_000, ends[1_600_003] // 1000, ends[-1] // 1000 - 1:
        plan = run("plan", source, "--json", "--sequence-length", 1000, "--batch", row)
        assert json.loads(plan.out)["number"] == np.searchsorted(ends, row * 1000, "right")
    np.save("d-1.npy", (shards[1] + 1).astype("<u4"))
    stale = run("plan", source, "--sequence-length", 1000, "--batch", 500_000, status=1)
    assert "d-1.tar" in stale.err and "do not add up" in stale.err


@pytest.mark.parametrize("packing", ["concat", "best-fit"])
def test_rows_go_on_across_blocks_of_lengths(packing):
    lengths = log_normal(0, 4200, 3)
    options = {"sequence_length": 512, "packing": packing}
    source = write_documents("d", lengths)
    for plan in "auto", "none":
        (batches,), _ = read_ranks(source, 1, real_rows, batch_size=8, plan=plan, **options)
        check_epoch(sum(batches, []), lengths, options)


@pytest.mark.parametrize("plan", ["auto", "none"])
@pytest.mark.parametrize("packing", ["concat", "best-fit"])
def test_the_weights_of_a_mix_are_shares_of_tokens(plan, packing):
    short = write_documents("short", log_normal(0, 300, 8), 2)
    long = write_documents("long", log_normal(1, 20, 300), 2, first=1000)
    mix = {"datasets": [{"shards": short, "weight": 3}, {"shards": long, "weight": 1}]}
    options = {"sequence_length": 64, "packing": packing, "shuffle": "window", "plan": plan}
    batches, _ = read_ranks(mix, 2, real_rows, batch_size=4, epoch_size=400, **options)
    segments = [segment for row in sum(global_batches(batches), []) for segment in row]
    tokens = collections.Counter(t > 1000 * PER_DOCUMENT for each in segments for t in each)
    assert tokens[True] / tokens.total() == pytest.approx(0.25, abs=0.015)


@pytest.mark.parametrize("packing", ["concat", "best-fit"])
@pytest.mark.filterwarnings("ignore:compressed or piped")
def test_compressed_shards_are_packed_by_plan(packing):
    lengths, options = log_normal(0, 100, 20), {"sequence_length": 32, "packing": packing}
    run("cat", write_documents("d", lengths), "-o", "z-%d.tgz", "--max-count", 30)
    shardfeed.index("z-*.tgz", "z.json", length="len(npy)")
    options |= {"shuffle": "window", "shuffle_buffer": "50K"}
    batches, _ = read_ranks("z.json", 2, real_rows, batch_size=3, **options)
    check_epoch(sum(global_batches(batches), []), lengths, options)


@pytest.mark.parametrize("plan", ["auto", "none"])
@pytest.mark.parametrize("packing", ["concat", "best-fit"])
@pytest.mark.filterwarnings("ignore::shardfeed.DataWarning")
def test_a_packed_mix_goes_on_under_new_weights_and_repeats_no_token(plan, packing):
    sources = [
        write_documents(name, log_normal(0, 100, 20), 2, n) for name, n in [("a", 0), ("b", 1000)]
    ]
    options = {"sequence_length": 16, "packing": packing, "shuffle": "window", "plan": plan}
    options |= {"batch_size": 4, "weights_changed": True, "steps": 15}
    options["batch_window"] = "12K"

    def mix(*weights):
        datasets = [{"shards": s, "weight": w} for s, w in zip(sources, weights, strict=True)]
        return {"datasets": datasets, "exhausted": "continue"}

    (head,), (state,) = read_ranks(mix(3, 1), 1, real_rows, **options)
    (tail,), _ = read_ranks(mix(1, 3), 1, real_rows, state, **options)
    tokens = [t for row in sum(head + tail, []) for each in row for t in each]
    assert len(set(tokens)) == len(tokens)
    assert sum(row[0][0] > 1000 * PER_DOCUMENT for row in sum(tail, [])) == pytest.approx(45, abs=2)


def test_a_long_document_is_read_once_for_all_its_rows():
    source = write_documents("d", [90_000, 10, 50_000])
    for options in {}, {"shuffle": "window", "lanes": 1}:
        # More threads might start on the next epoch, and count its documents too.
        options |= {"sequence_length": 100, "batch_size": 100, "decode": True, "threads": 1}
        with shardfeed.Loader(source, **options) as loader:
            assert len(list(loader)) == 15
            assert 3 <= loader.counters["decoded"] <= 4


def write_parallel_arrays():
    members = []
    for number, length in enumerate([3, 2]):
        tokens = np.arange(length, dtype=np.uint16) + 10 * (number + 1)
        others = io.BytesIO()
        np.savez(others, mask=tokens % 2 == 0, weight=(tokens / 2).astype(">f4"))
        fields = {"labels.npy": npy(tokens + 1), "more.npz": others.getvalue(), "txt": b"words"}
        fields["tokens.npy"] = npy(tokens)
        members += [(f"{number}.{name}", data) for name, data in fields.items()]
    shardfeed.index(make_tar("a.tar", members), "a.json", length="len(tokens.npy)")


@pytest.mark.parametrize("plan", ["auto", "none"])
def test_parallel_arrays_are_packed_alike(plan):
    write_parallel_arrays()
    (row,) = shardfeed.Loader(
        "a.json",
        plan=plan,
        sequence_length=8,
        separator=[99, "more.npz.mask=1"],
        pad_value=[5, "labels.npy=-100", "more.npz.mask=0"],
    )
    assert {name: (str(a.dtype), a.tolist()) for name, a in row.items() if hasattr(a, "dtype")} == {
        "tokens.npy": ("int64", [10, 11, 12, 99, 20, 21, 99, 5]),
        "labels.npy": ("int64", [11, 12, 13, -100, 21, 22, -100, -100]),
        "more.npz.mask": ("bool", [True, False, True, True, True, False, True, False]),
        "more.npz.weight": ("float32", [5, 5.5, 6, 5, 10, 10.5, 5, 5]),
        "__segments__": ("int32", [1, 1, 1, 1, 2, 2, 2, 0]),
        "__positions__": ("int32", [0, 1, 2, 3, 0, 1, 2, 0]),
    }
    assert row["__key__"] == "0" and "txt" not in row


def test_the_type_of_tokens_is_a_choice_that_never_changes_a_number():
    write_parallel_arrays()
    for choice, dtype in ("int32", np.int32), ("stored", np.uint16):
        (row,) = shardfeed.Loader("a.json", sequence_length=8, token_dtype=choice)
        assert row["tokens.npy"].dtype == dtype
    with pytest.raises(shardfeed.UsageError, match="-100 does not fit 'labels.npy'"):
        list(shardfeed.Loader("a.json", sequence_length=8, token_dtype="stored", pad_value=-100))
    make_tar("b.tar", [("0.npy", npy(np.array([1, 2**31], np.uint32)))])
    with pytest.raises(shardfeed.FieldError, match="int32 cannot represent"):
        list(shardfeed.Loader("b.tar", sequence_length=8, token_dtype="int32"))


def test_json_lists_are_packed_after_a_transform():
    make_tar("a.tar", [(f"{n}.json", b'{"ids": [1, 2, %d], "n": 1}' % n) for n in (3, 4)])
    shardfeed.index("a.tar", "a.json", length="len(json.ids)")
    with pytest.raises(shardfeed.FieldError, match="add a `transform`"):
        list(shardfeed.Loader("a.json", sequence_length=3))
    chains = [f"{name} = json | get(ids) | array(int32)" for name in ("labels", "ids")]
    options = {"sequence_length": 4, "separator": 9, "fields": "json", "batch_size": 2}
    (batch,) = shardfeed.Loader("a.json", transform=chains, **options)
    assert batch["ids"].tolist() == [[1, 2, 3, 9], [1, 2, 4, 9]]
    assert batch["labels"].tolist() == [[1, 2, 3, 0], [1, 2, 4, 0]]


def test_cumulative_lengths_cover_the_flattened_batch():
    (batch,) = shardfeed.Loader(write_documents("d", [3, 6, 1]), sequence_length=4, batch_size=3)
    edges, longest = shardfeed.cumulative_lengths(batch)
    assert (edges.tolist(), edges.dtype, longest) == ([0, 3, 4, 8, 9, 10, 12], np.int32, 4)


@pytest.mark.parametrize("plan", ["auto", "none"])
@pytest.mark.parametrize("workers", [0, 2])
def test_the_raw_filter_sees_documents_and_later_callbacks_see_rows(plan, workers):
    loader = shardfeed.Loader(
        write_documents("d", [4, 4, 4, 4]),
        raw_filter=lambda document: document["__key__"] != "1",
        filter=lambda row: row["npy"][0] != tokens_of(2, 1)[0],
        map=lambda row: {"first": row["npy"][0] // PER_DOCUMENT - 1, "size": len(row["npy"])},
        **{"sequence_length": 4, "batch_size": 4, "plan": plan, "map_workers": workers},
    )
    (batch,) = loader
    assert (batch["first"].tolist(), batch["size"].tolist()) == ([0, 3], [4, 4])


def test_a_wrong_length_is_an_error_and_skipping_it_moves_no_other_row():
    source = write_documents("d", [5, 6, 7, 8, 9])
    options = {"sequence_length": 8, "batch_size": 1}
    (sound,), _ = read_ranks(source, 1, real_rows, **options)
    changed = [(f"{n}.npy", npy(tokens_of(n, size))) for n, size in enumerate([5, 6, 8, 8, 9])]
    make_tar("d-0.tar", changed, format=0)
    with pytest.raises(shardfeed.FormatError, match="d-0.tar.*8 tokens, but the manifest.* gave 7"):
        list(shardfeed.Loader(source, **options))
    with pytest.warns(shardfeed.DataWarning):
        (skipped,), _ = read_ranks(source, 1, real_rows, on_error="warn", **options)
    assert skipped == [
        [tuple(each for each in row if each[0] // PER_DOCUMENT != 3)] for (row,) in sound
    ]


def test_where_leaves_padding_by_plan_and_all_ranks_keep_in_step():
    source = write_documents("d", log_normal(0, 200, 20))
    options = {"sequence_length": 16, "batch_size": 2, "where": "len(npy) < 20"}
    with pytest.warns(shardfeed.DataWarning, match="shardfeed select"):
        batches, _ = read_ranks(source, 3, real_rows, **options)
    kept = [tokens_of(n, size) for n, size in enumerate(log_normal(0, 200, 20)) if size < 20]
    tokens = [t for row in sum(global_batches(batches), []) for each in row for t in each]
    assert sorted(tokens) == np.concatenate(kept).tolist()


def test_a_state_is_refused_where_the_rows_would_differ():
    source = write_documents("d", [5, 6, 7, 8, 9])
    _, (state,) = read_ranks(source, 1, real_rows, steps=1, sequence_length=8, batch_size=1)
    for change, words in [
        ({"sequence_length": 9}, "`sequence-length` 8"),
        ({"sequence_length": 0}, "with `sequence-length`"),
        ({"packing": "best-fit"}, "`packing` concat"),
        ({"separator": 1}, "`separator` unset"),
    ]:
        with pytest.raises(shardfeed.UsageError, match=words):
            shardfeed.Loader(source, **{"sequence_length": 8} | change).load_state_dict(state)


def test_the_command_packs_and_resumes_as_its_plan_says():
    options = [write_documents("d", log_normal(0, 40, 10), 2), "--sequence-length", 16]
    options += ["--batch-size", 4, "--shuffle", "global"]
    whole = rows(*options)
    head = rows(*options, "--limit", 8, "--save-state", "s.json")
    assert head + rows(*options, "--load-state", "s.json") == whole
    assert json.loads(run("plan", "--json", *options).out)["samples"] == len(whole)
    planned = run("plan", "--json", "--batch", 1, *options).out.splitlines()
    assert [str(json.loads(line)["number"]) for line in planned] == [r["key"] for r in whole[4:8]]


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("plain.json", {}, "no lengths for this shard"),
        ("a.json", {"length": "len(txt)"}, "lengths are `len.tokens.npy.`"),
        ("a.json", {"buckets": 3}, "need no `buckets`"),
        ("a.json", {"separator": "x"}, "`separator` cannot be"),
        ("a.json", {"separator": "labels.npy=1"}, "no value for the tokens"),
        ("a.json", {"sequence_length": 0, "overlap": True}, "need `sequence-length`"),
        ("a.json", {"sequence_length": 1, "overlap": True}, "at least 2"),
        ("a.tar", {}, "set `token-field` to one of 'labels.npy'"),
        ("odd.tar", {"token_field": "a.npy"}, "'b.npy' has 2 items and 'a.npy' has 3"),
        ("odd.tar", {"fields": "c.npy"}, "'c.npy' has 2 axes"),
        ("halves.json", {}, "sample 0 has the length 1.5"),
    ],
)
def test_mistakes_are_explained(source, options, words):
    write_parallel_arrays()
    shardfeed.index("a.tar", "plain.json")
    shardfeed.index("a.tar", "halves.json", length="len(tokens.npy) / 2")
    shapes = {"a": 3, "b": 2, "c": (1, 3)}
    make_tar("odd.tar", [(f"0.{name}.npy", npy(np.ones(n, int))) for name, n in shapes.items()])
    with pytest.raises(shardfeed.Error, match=words):
        list(shardfeed.Loader(source, **{"sequence_length": 8} | options))


def test_damaged_lengths_are_an_error_that_names_their_file():
    source = write_documents("d", [5, 6])
    (name,) = [shard["lengths"] for shard in json.loads(Path(source).read_text())["shardlist"]]
    data = Path(name).read_bytes()
    for damaged in data[:-1], data[:50], data.replace(b"(2,)", b"(3,)"):
        write(name, damaged)
        with pytest.raises(shardfeed.FormatError, match=f"{name}.*not the lengths of 2"):
            shardfeed.Loader(source, sequence_length=4)


def write_labelled_document():
    members = [("a.ids.npy", npy(np.array([5, 6]))), ("a.labels.npy", npy(np.array([7, 8])))]
    return make_tar("a.tar", members)


@pytest.mark.parametrize("name", ["labels", "labels.npy"])
def test_an_arrays_name_needs_no_extension(name):
    options = {"separator": [2, f"{name}=3"], "pad_value": {name: -100}, "token_field": "ids.npy"}
    (row,) = shardfeed.Loader(write_labelled_document(), sequence_length=4, **options)
    assert (row["ids.npy"].tolist(), row["labels.npy"].tolist()) == ([5, 6, 2, 0], [7, 8, 3, -100])


@pytest.mark.parametrize("option", ["pad_value", "separator"])
def test_a_name_that_matches_no_array_warns(option):
    options = {option: [2, "label=3"], "token_field": "ids.npy"}
    with pytest.warns(shardfeed.DataWarning, match="names 'label', but .* 'ids.npy;labels.npy'"):
        list(shardfeed.Loader(write_labelled_document(), sequence_length=4, **options))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("length", ["len(npz.ids)", "len(npz)"])
def test_tokens_in_an_npz_are_measured_and_packed_by_plan(save, length):
    arrays = [{"ids": np.arange(1, n), "mask": np.arange(1, n) > 1} for n in (3, 5)]
    make_tar("a.tar", [(f"{n}.npz", numpy_file(save, **each)) for n, each in enumerate(arrays)])
    shardfeed.index("a.tar", "a.json", length=length)
    loader = shardfeed.Loader("a.json", sequence_length=3, token_field="npz.ids")
    assert len(loader) == 2
    assert [row["npz.ids"].tolist() for row in loader] == [[1, 2, 1], [2, 3, 4]]
    with pytest.raises(shardfeed.FieldError, match="a member that this sample lacks"):
        shardfeed.index("a.tar", "b.json", length="len(npz.id)")


@pytest.mark.parametrize(
    "options, passes",
    [
        ("--sequence-length 4", [2, 1]),
        ("--sequence-length 32", [2, 1]),
        ("--sequence-length 16 --epoch-size 96", [4, 2]),
        ("--buckets 1 --batch-size 4 --epoch-size 24", [4, 2]),
    ],
)
def test_plan_counts_passes_whatever_an_epoch_is_counted_in(options, passes):
    sources = [write_documents("a", [16] * 12), write_documents("b", [16] * 24)]
    write("mix.yaml", json.dumps({"datasets": [{"shards": s, "weight": 1} for s in sources]}))
    lines = run("plan", "mix.yaml", "--datasets", "--json", *options.split()).out.splitlines()
    assert [(row["share"], row["passes"]) for row in map(json.loads, lines)] == [
        (0.5, count) for count in passes
    ]


@pytest.mark.parametrize("plan", ["auto", "none"])
@pytest.mark.parametrize("packing", ["concat", "best-fit"])
def test_each_row_of_a_long_document_has_a_seed_of_its_own(plan, packing):
    options = {"plan": plan, "packing": packing, "sequence_length": 8}
    source = write_documents("d", [80])
    loader = shardfeed.Loader(source, map=lambda _: {"seed": shardfeed.sample_seed()}, **options)
    assert len({row["seed"] for row in loader}) == 10


@pytest.mark.parametrize(
    "way", [{"sequence_length": 8}, {"buckets": "9,", "batch_size": 2, "batch_window": "8K"}]
)
@pytest.mark.parametrize("weights", [[None], [1, 3]])
@pytest.mark.parametrize("more", [{"repeat": True}, {"epoch_size": 50}])
def test_an_endless_stream_whose_filter_keeps_nothing_is_an_error(way, weights, more):
    datasets = [
        {"shards": write_documents(f"d{n}", [12] * 12, shards=1 + 5 * n)}
        | ({"weight": weight} if weight else {})
        for n, weight in enumerate(weights)
    ]
    with pytest.raises(shardfeed.EmptyError, match="for ever"):
        list(
            shardfeed.Loader(
                {"datasets": datasets}, plan="none", filter=lambda _: False, **way, **more
            )
        )


@pytest.mark.parametrize("way", ["sequence-length: 8", "buckets: 2, batch-budget: 64"])
def test_a_remote_spec_sets_sequence_options_and_reads_lengths_from_a_mirror(server, way):
    os.mkdir("second")
    os.chdir("second")
    write_documents("d", [12, 5, 30, 7], shards=2)
    os.chdir("..")
    buckets = [f"{server.url}/first", f"{server.url}/second"]
    text = f"options: {{{way}}}\nbuckets: BUCKETS\ndatasets: [{{shards: d.json}}]"
    write("mirrored.yaml", text.replace("BUCKETS", json.dumps(buckets)))
    wanted = run("ls", write("local.yaml", text.replace("BUCKETS", "second"))).out
    assert run("ls", f"{server.url}/mirrored.yaml").out == wanted != ""


def test_another_tools_total_length_is_ignored():
    shard = {"url": make_tar("a.tar", ["a.x"]), "nsamples": 1, "total_length": 12.5}
    assert len(rows(write("m.json", json.dumps({"wids_version": 1, "shardlist": [shard]})))) == 1

"""docs/order.md, written out plainly: it builds whole lists where the library computes."""

import collections
import itertools
import math
import typing

MASK = 2**64 - 1


def mix64(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def draw(key, *indexes):
    for index in indexes:
        key = mix64(key + mix64(index + 0x9E3779B97F4A7C15 & MASK) & MASK)
    return key


def permute(key, index, count):
    half = max(4, ((count - 1).bit_length() + 1) // 2)
    mask = 2**half - 1
    while count > 1:
        left, right = index >> half, index & mask
        for round in range(8):
            left, right = right, left ^ draw(key, right * 8 + round) & mask
        index = left << half | right
        if index < count:
            break
    return index


def interleave(lists, width):
    waiting, active = collections.deque(map(iter, lists)), collections.deque()
    while waiting or active:
        while waiting and len(active) < width:
            active.append(waiting.popleft())
        shard = active.popleft()
        item = next(shard, None)
        if item is not None:
            active.append(shard)
            yield item


def shuffle_items(items, key):
    for i in range(1, len(items)):
        j = draw(key, i) % (i + 1)
        items[i], items[j] = items[j], items[i]
    return items


def shuffle(items, key, size, taken):
    blocks, cost = [[]], 0
    for item in items:
        if cost >= size:
            blocks.append([])
            cost = 0
        blocks[-1].append(item)
        cost += 160 + len(item) + 48 + len("cls") + 1
    for number, block in enumerate(blocks):
        block.sort(key=lambda item: taken.index(item.split("-")[0]))
        yield from shuffle_items(block, draw(key, number))


def ceil(a, b):
    return -(-a // b)


def window_order(n, key, lanes, lane_bytes, lane_items, shards=None, shuffled=True):
    """The items 0 to n - 1 in window order. With `shards`, they can be read only in order."""
    lanes = min(lanes, n)
    runs_per_window, windows_per_run = min(max(lane_bytes // (5 * 2**19), 1), lane_items), 1
    runs_per_lane = ceil(n // lanes, lane_items // runs_per_window)
    if shards is not None:
        runs_per_window, runs_per_lane = 1, min(max(shards // lanes, 1), n // lanes)
        windows_per_run = ceil(n // lanes // runs_per_lane, lane_items)
    count, rotation = lanes * runs_per_lane, draw(key, 2) % n
    runs = [range(j * n // count, (j + 1) * n // count) for j in range(count)]
    dealt = []
    for kind, length in enumerate([n // count + 1, n // count]):
        alike = [run for run in runs if len(run) == length]
        dealt += [alike[permute(draw(key, kind), i, len(alike))] for i in range(len(alike))]
    columns = []
    for lane in range(lanes):
        own = dealt[lane::lanes]
        items = [(item + rotation) % n for run in own for item in run]
        edges = [sum(map(len, own[:r])) for r in range(0, runs_per_lane, runs_per_window)] + [
            len(items)
        ]
        windows = [
            (a + (b - a) * j // windows_per_run, a + (b - a) * (j + 1) // windows_per_run)
            for a, b in itertools.pairwise(edges)
            for j in range(windows_per_run)
        ]
        if shards is None and len(windows) >= 4:
            head = edges[1] * lane // lanes
            windows = [(0, head), *windows[1:], (head, edges[1])]
        windows = [
            shuffle_items(items[a:b], draw(key, 3, lane, a)) if shuffled else items[a:b]
            for a, b in windows
        ]
        columns.append(sum(windows, []))
    return [columns[i % lanes][i // lanes] for i in range(n)]


def merge(lists):
    if len(lists) == 1:
        return lists[0]
    left, right = merge(lists[: len(lists) // 2]), merge(lists[len(lists) // 2 :])
    a, n = len(left), len(left) + len(right)
    sides = [(((i + 1) * a + n // 2) // n > (i * a + n // 2) // n) for i in range(n)]
    left, right = iter(left), iter(right)
    return [next(left if side else right) for side in sides]


def unevenness(stride: int, n: int) -> int:
    total = 0 if stride else n
    while stride:
        total, n, stride = total + n // stride, stride, n % stride
    return total


class Dataset(typing.NamedTuple):
    samples: int
    shards: int
    real_bytes: int
    open_bytes: int = 0


def open_bytes(suffix: str, shard_bytes: int) -> int:
    history = {"tar.gz": 0, "tar.zst": 2816 * 2**10}.get(suffix, 2**23)
    return 0 if suffix == "tar" else 2**18 + min(history, shard_bytes)


def dataset_lanes(dataset: Dataset, count: int, n: int, lanes: int) -> int:
    """In a mix of n items with compressed shards, of which the dataset has `count`."""
    most = max(count * dataset.shards // dataset.samples, 1)
    divisors = [x for x in range(1, most + 1) if lanes % x == 0]
    return next((x for x in divisors if x * n >= lanes * count), divisors[-1])


def fit_real_sizes(
    datasets: list[Dataset], counts: list[int], lanes: int, option: int, buffer: int
) -> tuple[int, int]:
    """The lanes, at most `lanes`, and the buffer that their open shards leave."""

    def needed(lanes):
        if len(datasets) == 1:
            return lanes * datasets[0].open_bytes
        return sum(
            dataset.open_bytes * dataset_lanes(dataset, count, sum(counts), lanes)
            for dataset, count in zip(datasets, counts, strict=True)
            if count
        )

    allowed = max(buffer // 3 * 2, 2**26, needed(1) * 5 // 4)
    choices = [x for x in range(lanes, 0, -1) if x == lanes or option % x == 0]
    lanes = next(x for x in choices if needed(x) <= allowed)
    return lanes, buffer - min(needed(lanes), buffer // 3 * 2)


def window_layout(
    dataset: Dataset, estimated_mean: int, option: int, buffer: int, version: int
) -> tuple[int, int]:
    """The lanes, and a lane's budget in items, for compressed shards with real sizes."""
    lanes, mean = min(option, dataset.shards), dataset.real_bytes // dataset.samples
    items = max(buffer // lanes // estimated_mean, 1)
    window = min(items, ceil(dataset.samples, lanes))
    if version == 1 or lanes * (window * mean + dataset.open_bytes) <= buffer + 2**23:
        return lanes, items
    fewer_lanes, left = fit_real_sizes([dataset], [dataset.samples], lanes, option, buffer)
    real_items = max(left // fewer_lanes // mean, 1)
    if fewer_lanes < lanes or real_items < window:
        return fewer_lanes, real_items
    return lanes, items


def mix_order(
    key: int, items: list[range], datasets: list[Dataset], lanes: int, buffer: int, sequential: bool
) -> list[tuple[int, int, int]]:
    """A phase in which each dataset has these items, as (dataset, item, the dataset's run)."""
    n = sum(map(len, items))
    strides = [s for j in range(min(n, 1024)) if math.gcd(s := draw(0, j) % n, n) == 1]
    stride = min(strides, key=lambda s: unevenness(s, n) + unevenness(s * lanes % n, n), default=1)
    arcs = [d for d, own in enumerate(items) for _ in own]
    owners = [arcs[(draw(key, 0) + i * stride) % n] for i in range(n)]
    size = sum(d.real_bytes * len(own) // d.samples for d, own in zip(datasets, items, strict=True))
    all_items, order = min(buffer // max(size // n, 1), 2**24), {}
    for d, (samples, shards, real_bytes, _) in enumerate(datasets):
        count = len(items[d])
        own_lanes = dataset_lanes(datasets[d], count, n, lanes) if sequential else lanes
        window = max(all_items * count // n // own_lanes, 1)
        run = ceil(2 * (samples // shards + 1), window) * window
        if not sequential:
            runs = min(max(window * (real_bytes // samples) // (5 * 2**19), 1), window)
            run, window = window // runs, window // runs * runs
        remaining = iter(items[d])
        own_indexes = [i for i in range(n) if owners[i] == d]
        new = sum(k < samples for k in items[d])
        parts = own_indexes[:new], own_indexes[new:]
        for part, lane in itertools.product(parts, range(own_lanes)):
            indexes = [i for i in part if i % own_lanes == lane]
            windows = []
            for k in itertools.islice(remaining, len(indexes)):
                if not windows or k % samples % window == 0:
                    windows.append([])
                windows[-1].append(k)
            shuffled = [k for w in windows for k in shuffle_items(w, draw(key, 1, d, w[0]))]
            order |= {i: (d, k, run) for i, k in zip(indexes, shuffled, strict=True)}
    return [order[i] for i in range(n)]


def window_sample(pass_key: int, d: int, k: int, samples: int, block: int) -> int:
    """Which of its samples dataset d yields as item k, under `window`."""
    key, k = draw(pass_key, 1, d, k // samples), k % samples
    if k // block < samples // block:
        k = permute(draw(key, 0), k // block, samples // block) * block + k % block
    return (k + draw(key, 1)) % samples


def mix_pass(
    seed: int,
    number: int,
    datasets: list[Dataset],
    phases: list[list[int]],
    lanes: int,
    buffer: int,
    sequential: bool = False,
) -> list[int]:
    """As plan_pass(), for a weighted mix under `window` in version 2."""
    key, numbers = draw(0, seed, 6, number), []
    as_one_phase = mix_order(0, list(map(range, phases[-1])), datasets, lanes, buffer, sequential)
    blocks = {d: run for d, _, run in as_one_phase}
    for f, (before, after) in enumerate(itertools.pairwise([[0] * len(datasets), *phases])):
        items = list(map(range, before, after))
        for d, k, _ in mix_order(draw(key, 0, f), items, datasets, lanes, buffer, sequential):
            first = sum(each.samples for each in datasets[:d])
            numbers.append(first + window_sample(key, d, k, datasets[d].samples, blocks[d]))
    return numbers


def plan_pass(
    seed,
    number,
    shuffling,
    sizes,
    phases=None,
    lanes=1,
    lane_bytes=0,
    lane_items=1,
    shards=None,
    version=1,
):
    """The samples' numbers. `phases` has each dataset's count by the end of each phase."""
    key, order, before = draw(0, seed, 6, number), [], [0] * len(sizes)
    phases = phases or [sizes]
    for f, counts in enumerate(phases):
        own = draw(key, 0, f)
        lists = [[(d, k) for k in range(before[d], counts[d])] for d in range(len(sizes))]
        n, before = sum(map(len, lists)), counts
        if shuffling == "window":
            chain = sum(lists, [])
            order += [chain[i] for i in window_order(n, own, lanes, lane_bytes, lane_items, shards)]
        elif shuffling == "none" or (version == 2 and len(sizes) > 1):
            order += merge(lists)
        elif len(sizes) == 1:
            order += [(0, permute(own, i, n)) for i in range(n)]
        else:
            merged = merge(lists)
            for s in range(0, n, 256):
                size = min(256, n - s)
                order += [merged[s + permute(draw(own, s), i, size)] for i in range(size)]

    def choose(d, k):
        n = sizes[d]
        if shuffling == "none":
            return (number * phases[-1][d] + k) % n
        if shuffling == "global":
            return permute(draw(key, 1, d, k // n), k % n, n)
        return window_sample(key, d, k, n, 8 * lane_items)

    return [k if len(sizes) == 1 else sum(sizes[:d]) + choose(d, k) for d, k in order]


def rotated_rank(rank: int, ranks: int, batch: int) -> int:
    """Whose part of that global batch a rank takes, in a weighted mix without a window."""
    return (rank + (batch * 0x9E3779B97F4A7C15 & MASK) * ranks // 2**64) % ranks


def rank_batch(positions, rank, ranks, lanes):
    classes = math.gcd(ranks, lanes)
    peers, each = ranks // classes, lanes // classes
    own = [p for p in positions if p % classes == rank % classes]
    if peers == 1:
        return own
    stride = next(s for s in itertools.count(each * 618 // 1000) if math.gcd(s, each) == 1)
    visits = [i * stride % each for i in range(each)]
    own.sort(key=lambda p: visits.index(p // classes % each))
    ends = [i * (len(own) // peers) + min(i, len(own) % peers) for i in range(peers + 1)]
    return own[ends[rank // classes] : ends[rank // classes + 1]]

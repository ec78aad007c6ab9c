"""Record what a release promises, for test_compatibility.py: record.py VERSION

Run it once, at the release, with the package on PYTHONPATH. It writes VERSION/ beside itself.
"""

import importlib
import inspect
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

import servers  # noqa: E402
from kit import ROOT, compile_c, keys, rows, run, write  # noqa: E402

# A cache entry's name comes from its URL, so the URL has a fixed port, on which nothing listens.
GONE = "http://127.0.0.1:1"
SHUFFLE = "--shuffle window --shuffle-buffer 16K --seed 7 --batch-size 4"
PACKED = f"t.json --sequence-length 8 --separator 0 {SHUFFLE}"
BUCKETS = "t.json --buckets 3 --batch-budget 60 --shuffle window --seed 7"
MIXES = {
    "spec.yaml": {"d-{0..1}.tar": 2, "d-2.tar": 1},
    "reweighted.yaml": {"d-{0..1}.tar": 1, "d-2.tar": 3},
    "planned.yaml": {"d.json": 2, "half.json": 1},
    "changed.yaml": {"half.json": 3, "d.json": 1},
}
SPLITS = """options: {shuffle: window, seed: 3}
splits:
  train:
    datasets:
    - {shards: d.json, where: 'size(txt) > 8'}
  val:
    datasets:
    - {shards: half.json, join: 'scores-{0..2}.jsonl'}
"""
MANIFESTS = ["d.json", "z.json", "half.json", "joined.json", "t.json", "long.json"]
RESUMED = {
    "planned": f"d.json {SHUFFLE}",
    "global": "d.json --shuffle global --epoch 3 --batch-size 4 --rank 1 --world-size 2",
    "streamed": f"d-{{0..2}}.tar z.tar.zst {SHUFFLE}",
    "resampled": f"d-{{0..2}}.tar --resample 5 {SHUFFLE}",
    "mixed": f"spec.yaml {SHUFFLE}",
    "planned-mix": f"planned.yaml {SHUFFLE}",
    "train-split": "splits.yaml --split train",
    "val-split": "splits.yaml --split val",
    "view": f"half.json {SHUFFLE}",
    "joined-view": f"joined.json {SHUFFLE}",
    "streamed-join": f"d-{{0..2}}.tar --join scores-{{0..2}}.jsonl --where json.score>3 {SHUFFLE}",
    "concat": f"{PACKED} --overlap",
    "best-fit": f"{PACKED} --packing best-fit",
    "packed-view": f"long.json --sequence-length 8 {SHUFFLE}",
    "streamed-concat": f"{PACKED} --plan none",
    "streamed-best-fit": f"{PACKED} --plan none --packing best-fit",
    "buckets": BUCKETS,
    "streamed-buckets": f"{BUCKETS} --plan none",
}
# A state of RESUMED, and the spec that it goes on with.
CHANGED = {"planned-mix": "changed.yaml", "mixed": "reweighted.yaml"}
CACHED = [f"{GONE}/d-0.tar --cache-dir cache", f"{GONE}/d.json --cache-dir cache {SHUFFLE}"]


def headers():
    text = "".join(path.read_text() for path in sorted(ROOT.glob("include/shardfeed/*.h")))
    return re.sub(r"/\*.*?\*/", "", text, flags=re.S)


def fixed_numbers():
    """Expressions for each constant, each member's place, and each size that may not change."""
    text = headers()
    for body in re.findall(r"enum \w* ?\{(.*?)\}", text, re.S):
        yield from re.findall(r"SHF_\w+", body)
    for comment, name, body in re.findall(
        r"(Only the library makes[^/]*/\n)?typedef struct (\w+) \{(.*?)\n\}",
        "".join(path.read_text() for path in sorted(ROOT.glob("include/shardfeed/*.h"))),
        re.S,
    ):
        body = re.sub(r"/\*.*?\*/|(?<=\))\([^)]*\)", "", body, flags=re.S)
        members = re.findall(r"(\w+)\)?(?:\[\d+\])?[,;]", body)
        yield from (f"offsetof({name}, {member})" for member in members)
        if not comment and members[0] != "size":
            yield f"sizeof({name})"


def c_interface():
    """C that compiles only while every declaration and number is as it was."""
    start = "#include <shardfeed/shardfeed.h>\n"
    numbers = list(fixed_numbers())
    prints = "".join(f'printf("%ld\\n", (long){number});' for number in numbers)
    values = run(program=compile_c(f"{start}#include <stdio.h>\nint main(void) {{{prints}}}")).out
    declared = re.findall(r"^(?:SHF_API|typedef [^;{]*\(\*)[^;]*;", headers(), re.M)
    functions = re.findall(r"^SHF_API[^(;]*\b(shf_\w+)\(", headers(), re.M)
    lines = [
        f'_Static_assert({n} == {v}, "");' for n, v in zip(numbers, values.split(), strict=True)
    ]
    lines += [" ".join(each.split()) for each in declared]
    return start + "\n".join(lines) + "\nint main(void) {}\n", functions


def command_names():
    """Each command with each of its flags, and each flag with each of its choices."""
    script = run("help", "completion").out
    for owner, words in re.findall(r"^ +([\w-]+)\) words='(.*?)'", script, re.M):
        yield from (f"{owner} {word}" for word in words.split())


def python_names():
    """Each public name, and each parameter with its position."""
    for module in ("shardfeed", "shardfeed.wds"):
        loaded = importlib.import_module(module)
        for name in loaded.__all__:
            thing = getattr(loaded, name)
            found = {f"{module}.{name}": thing}
            if inspect.isclass(thing):
                ours = [each for each in thing.__mro__ if each.__module__.startswith("shardfeed")]
                public = {n for each in ours for n in vars(each) if n == "__init__" or n[0] != "_"}
                found |= {f"{module}.{name}.{each}": getattr(thing, each) for each in public}
            for path, each in found.items():
                yield path
                parameters = inspect.signature(each).parameters if inspect.isfunction(each) else {}
                for at, it in enumerate(parameters.values()):
                    if it.kind not in (it.VAR_KEYWORD, it.VAR_POSITIONAL):
                        yield f"{path}({it.name}{'' if it.kind == it.KEYWORD_ONLY else f' {at}'})"


def write_datasets():
    for number in range(36):
        write(f"in/{number:02}.txt", f"sample {number}")
    run("pack", "in", "-o", "d-%d.tar", "--max-count", 12)
    run("pack", "in", "-o", "z.tar.zst", "--limit", 5)
    shutil.rmtree("in")
    for shard in range(3):
        numbers = range(12 * shard, 12 * shard + 12)
        write_lines(f"scores-{shard}.jsonl", [{"key": f"{n:02}", "score": n % 9} for n in numbers])
    run("select", "d.json", "--fraction", "0,0.5", "-o", "half.json")
    scores = ["--join", "scores-{0..2}.jsonl", "--where", "json.score > 2"]
    run("select", "d.json", *scores, "-o", "joined.json")

    write_lines("in.jsonl", [{"tokens": list(range(n, n + 1 + n * 7 % 13))} for n in range(1, 49)])
    lengths = ["--array-field", "tokens:uint16", "--length", "len(npy)", "--text-field", ""]
    run("pack", "in.jsonl", *lengths, "-o", "t-%d.tar", "--max-count", 16)
    os.remove("in.jsonl")
    run("select", "t.json", "--where", "len(npy) > 4", "-o", "long.json")
    for name, weights in MIXES.items():
        lines = [f"- {{shards: '{each}', weight: {weights[each]}}}\n" for each in weights]
        write(name, "datasets:\n" + "".join(lines))
    write("splits.yaml", SPLITS)


def write_lines(path, objects):
    write(path, "".join(json.dumps(each) + "\n" for each in objects))


def stored_files():
    """Write datasets, specs, states and cache entries; return what each command gives on them."""
    write_datasets()
    expected = {manifest: rows(manifest) for manifest in MANIFESTS}
    for name, options in RESUMED.items():
        first = keys(*options.split(), "--limit", 8, "--save-state", f"{name}.state")
        rest = rows(*options.split())[len(first) :]
        assert rest, name
        # A manifest gives its shards' sizes, so it may move without that option.
        moved = "" if options.split()[0].endswith(".json") else " --dataset-moved"
        expected[f"{options} --load-state {name}.state{moved}"] = rest
    for name, spec in CHANGED.items():
        options = f"{spec} {SHUFFLE} --dataset-moved"
        change = f"{options} --load-state {name}.state --weights-changed"
        expected[change] = rows(*change.split())
        first = keys(*change.split(), "--limit", 16, "--save-state", f"changed-{name}.state")
        expected[f"{options} --load-state changed-{name}.state"] = expected[change][len(first) :]
    server = servers.Server()
    for options in CACHED:
        expected[options] = rows(*options.split(), "--proxy", server.url)
    server.stop()
    keys(*CACHED[0].split(), "--limit", 8, "--save-state", "remote.state")
    expected[f"{CACHED[0]} --load-state remote.state"] = expected[CACHED[0]][8:]
    return {options: digest(found) for options, found in expected.items()}


def checksums(row):
    """Those of each field's bytes, and of its arrays, since a packed row has no stored bytes."""
    for field in row["fields"].values():
        yield field["crc32"]
        yield from (array["crc32"] for array in field.get("decoded", ()))


def digest(found):
    return " ".join(":".join([row["key"], *map("{:x}".format, checksums(row))]) for row in found)


def main():
    folder = HERE / sys.argv[1]
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        code, functions = c_interface()
        write(folder / "interface.c.txt", code)
        write(folder / "symbols.txt", "\n".join(sorted(functions)) + "\n")
        write(folder / "command.txt", "\n".join(sorted(command_names())) + "\n")
        write(folder / "python.txt", "\n".join(sorted(python_names())) + "\n")
        os.mkdir("stored")
        os.chdir("stored")
        write(folder / "expected.json", json.dumps(stored_files(), indent=1) + "\n")
        run(
            "-czf",
            folder / "stored.tgz",
            "--sort=name",
            "--owner=0",
            "--group=0",
            ".",
            program="tar",
        )


if __name__ == "__main__":
    main()

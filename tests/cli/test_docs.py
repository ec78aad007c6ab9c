"""The code in the README and the docs, run as it is written, on files of the names that it uses."""

import gzip
import json
import os
import re
import shutil
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from fields import numpy_file
from kit import BUILD, ROOT, code_blocks, compile_c, index, keys, keys_of, make_tar, run, write
from pictures import photograph, saved
from sounds import recording

PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
RECIPES = sorted(page.stem for page in ROOT.glob("docs/recipes/*.md"))

# How a block that needs more than this suite has is known, and what runs it.
ELSEWHERE = {
    "./bootstrap": ".ci/run",
    "pip install": "install/test_install.py",
    "int main(int argc": "test_project.py",
    '{"place":': "test_the_worked_example_shows_a_real_state",
    "import pyarrow": "interop/test_daemons.py",
    "python -m shardfeed.wds": "interop/test_wds_programs.py",
    "torchrun": "interop/test_launchers.py",
    'framework="torch",\n': "interop/test_torch.py",
}
BLOCKS = {
    f"{page}-{number}": block
    for page in PAGES
    for number, block in enumerate(code_blocks(page))
    if block[0] != "text" and not any(sign in block[1] for sign in ELSEWHERE)
}
FRAGMENT = """
#include <shardfeed/shardfeed.h>
int main(void) {
    shf_options *options = NULL;
    shf_loader *loader;
    shf_writer *writer;
    shf_sample *sample;
    shf_error err = {0};
    if (shf_loader_open(&loader, "train.json", options, &err) ||
        shf_loader_next_sample(&sample, loader, &err))
        return 1;
    CODE
    shf_sample_free(sample);
    shf_loader_free(loader);
    return (int)err.status;
}
"""
JPEG = saved(photograph(0, 40, 30), "JPEG")


def make_what_is_named(code):
    shard = Path(make_tar("one.tar", [("a.jpg", JPEG), ("a.cls", b"1")])).read_bytes()
    if "train-{" in code:
        for number in range(1000):
            os.link("one.tar", f"train-{number:03}.tar")
    elif "train.json" in code or "shf_" in code:
        members = [(f"{number}.jpg", JPEG) for number in range(1100)]
        is_packed_earlier = "data/train.json" in code and "shardfeed pack" not in code
        index(
            make_tar("many.tar", members), "data/train.json" if is_packed_earlier else "train.json"
        )
    if "speech.tar" in code:
        make_tar("speech.tar", [("a.flac", recording("flac"))])
    if "tokens" in code:
        members = [(f"{n}.npy", numpy_file(np.save, arr=np.arange(100 * n))) for n in range(30)]
        index(make_tar("tokens-0.tar", members), "tokens.json", "--length", "len(npy)")
    if "build/" in code:
        os.mkdir("build")
        for name in ("shardfeed", "examples"):
            os.symlink(BUILD / name, f"build/{name}")
        for name in ("specs", "examples"):
            shutil.copytree(ROOT / name, name)
        for number in range(20):
            write(f"build/demo/train-{number:02}.tar", shard)
        index("build/demo", "build/demo/train.json")
    for folder in ("photos/cat", "photos/dog", "val/dog"):
        write(f"{folder}/a.jpg", JPEG)
    write("corpus.jsonl.gz", gzip.compress(b'{"text": "a"}\n'))
    write("old/a.tgz", gzip.compress(shard))
    write("queue/a.tar", shard)
    make_tar("unsorted.tar", ["a.jpeg", "b.jpeg", "a.cls", "b.cls"])


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_of_code_runs(name, server):
    language, code = BLOCKS[name]
    make_what_is_named(code)
    server.behave = lambda request: request.reply(200 if request.command == "PUT" else 404)
    if language == "sh":
        env = {"PATH": f"{BUILD}:{os.environ['PATH']}", "SHARDFEED_BUILD": str(BUILD)}
        env |= {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
        run("-ec", code.replace("--timeout 60", "--timeout 0.1"), program="sh", env=env)
    elif language == "python":
        last = "\nassert len(list(dataset if 'dataset' in dir() else loader))"
        if "shardfeed.Writer(" in code:
            last = "\nassert writer.sample_count"
        run("-Werror", "-c", code + last, program=os.environ.get("INTERPRETER", sys.executable))
    elif language == "c" and "int main(" in code:
        run(program=compile_c(code))
    elif language == "c":
        run(program=compile_c(FRAGMENT.replace("CODE", code)))
        assert os.path.exists("ckpt/loader.json") or keys("queue/north-000000.tar") == ["0"]
    else:
        command = {"yaml": "shards", "json": "plan"}[language]
        assert run(command, write(f"a.{language}", code)).out


def test_the_worked_example_shows_a_real_state():
    blocks = dict(code_blocks("docs/architecture.md"))
    printed = run("-ec", blocks["sh"], program="sh", env={"PATH": f"{BUILD}:{os.environ['PATH']}"})
    comments = re.findall(r"# ((?:[abc]\d ?)+)$", blocks["sh"], re.M)
    assert keys_of(printed.out) == " ".join(comments).split()
    shown, real = json.loads(blocks["json"]), json.loads(Path("state.json").read_text())
    for state in shown, real:
        del state["place"]["from"]["from"]["from"]["dataset"][2]  # a hash of the folder
    assert shown == {name: real[name] for name in shown}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipes_code_is_quoted_from_its_example(name):
    page = ROOT / f"docs/recipes/{name}.md"
    example = re.search(r"\]\((\.\./\.\./examples/\S+?)\)", page.read_text())[1]
    source = "\n" + (page.parent / example).read_text()
    quotes = [code for language, code in code_blocks(page) if language != "sh"]
    assert quotes
    for code in quotes:
        assert any("\n" + textwrap.indent(code, " " * n) in source for n in (0, 4, 8, 12)), code


def test_each_recipe_is_in_the_index_and_has_a_test_that_runs_its_commands():
    table = (ROOT / "docs/recipes.md").read_text()
    assert sorted(re.findall(r"^\| \[.+?\]\(recipes/(\S+)\.md\)", table, re.M)) == RECIPES
    tests = "python/test_recipes.py", "interop/test_recipe_examples.py"
    text = "".join((ROOT / "tests" / name).read_text() for name in tests)
    assert sorted(re.findall(r'follow_recipe\w*\(\s*"([\w-]+)"', text)) == RECIPES

"""The installed library, the layout of the source, and the docs' agreement with both."""

import itertools
import os
import re
import subprocess
import sys

from kit import BUILD, ROOT, code_blocks, run

LAYERS = "util core data io tar shards index plan codec transform write pipeline tools".split()
HEADERS = sorted((ROOT / "include/shardfeed").glob("*.h"))


def output(*command, **how):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **how).stdout


def symbols(*arguments):
    lines = output("nm", "--defined-only", *arguments).splitlines()
    return {line.split()[2] for line in lines if len(line.split()) == 3}


def test_the_libraries_export_only_our_prefix():
    static = symbols("-g", BUILD / ".libs/libshardfeed.a")
    assert static and not [name for name in static if "shf_" not in name.split(".")[-1][:4]]
    text = "".join(header.read_text() for header in HEADERS)
    declared = set(re.findall(r"^SHF_API[^(;]*\b(shf_\w+)\(", text, re.M))
    assert declared <= static
    for shared in BUILD.glob(".libs/libshardfeed.so"):
        assert symbols("-D", shared) == declared


def test_an_outside_program_builds_against_the_installed_library(tmp_path):
    """The program is the README's loop, as C and as C++, with the static and the shared library."""
    env = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}
    install = ["make", "-s", "-C", BUILD, "install", f"LDCONFIG=touch {tmp_path}/refreshed"]
    output(*install, f"DESTDIR={tmp_path}", env=env)
    assert not os.path.exists("refreshed")
    (pc_file,) = tmp_path.glob("**/shardfeed.pc")
    output(*install, f"prefix={pc_file.parents[2]}", env=env)
    assert os.path.exists("refreshed")
    env.update(PKG_CONFIG_PATH=str(pc_file.parent), LD_LIBRARY_PATH=str(pc_file.parent.parent))
    prefix = f"--define-variable=prefix={pc_file.parents[2]}"
    cflags = re.search(r"^CFLAGS = (.*)", (BUILD / "Makefile").read_text(), re.M)[1]
    (static,) = [code for _, code in code_blocks("docs/c-api.md") if "libshardfeed.a" in code]
    if "-lgif" not in pc_file.read_text():
        static = static.replace("-lgif", "")
    links = [static.removeprefix("cc loop.c")]
    if list(tmp_path.glob("**/libshardfeed.so")):
        links.append("$(pkg-config --cflags --libs shardfeed)")

    code = re.search(r"```c\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert code in (ROOT / "examples/loop.c").read_text()
    run("d-%d.tar", 30, program=BUILD / "examples/make_dataset")
    for compiler, link in itertools.product(["cc -std=c11 -xc", "c++ -xc++"], links):
        link = link.replace("--cflags", f"{prefix} --cflags")
        command = f"{compiler} -Wall -Wextra -Wpedantic -Werror {cflags} - {link}"
        output("sh", "-c", command, input=code, env=env)
        assert len(output("./a.out", "d-0.tar", env=env).split()) == 30


def test_the_headers_have_the_librarys_version():
    numbers = re.findall(
        r"SHF_VERSION_\w+ (\d+)", (ROOT / "include/shardfeed/common.h").read_text()
    )
    assert run("--version").out.split()[-1] == ".".join(numbers)


def test_a_folder_uses_only_those_before_it_and_the_command_only_the_public_api():
    for path in (ROOT / "src").rglob("*.[ch]"):
        own = path.relative_to(ROOT / "src").parts[0]
        allowed = LAYERS[: LAYERS.index(own) + 1] if own in LAYERS else [own]
        assert set(re.findall(r'#include "(\w+)/', path.read_text())) <= set(allowed), path


def test_the_library_reads_the_environment_only_in_the_way_that_is_safe_on_its_threads():
    sources = [path for layer in LAYERS for path in (ROOT / "src" / layer).rglob("*.[ch]")]
    readers = {
        path.stem for path in sources if re.search(r"\b(getenv|environ)\b", path.read_text())
    }
    assert readers == {"shared_environment"}


def test_the_list_of_sources_has_every_c_file():
    listed = re.findall(r"src/\S+\.c", (ROOT / "sources.am").read_text())
    found = [str(path.relative_to(ROOT)) for path in (ROOT / "src").rglob("*.c")]
    assert sorted(listed) == sorted(found)


def test_the_reference_of_options_is_current():
    page = output(BUILD / "docs/options_page")
    assert (ROOT / "docs/options.md").read_text() == page, "run: make options-page"


def test_the_chart_shows_the_current_figures():
    drawn = output(sys.executable, ROOT / "bench/chart.py")
    assert (ROOT / "docs/speed.svg").read_text() == drawn, "run: bench/chart.py > docs/speed.svg"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_docs_links_lead_somewhere():
    for page in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *(ROOT / "docs").rglob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or anchor in anchors_of(target), (page, path, anchor)


def test_troubleshooting_quotes_real_messages():
    sources = [path for path in (ROOT / "src").rglob("*") if path.suffix in (".c", ".h", ".py")]
    joined = re.sub(r'"\s+f?"', "", "".join(path.read_text() for path in sources))
    quoted = re.findall(r'^\| "(.+?)" \|', (ROOT / "docs/troubleshooting.md").read_text(), re.M)
    assert len(quoted) > 20 and [each for each in quoted if each not in joined] == []

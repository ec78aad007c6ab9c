"""pip installs the package into real conda and plain environments, where it must then work.

These tests need micromamba, git and ccache, and fetch packages from conda-forge and PyPI.
"""

import os
import re
import shutil
import subprocess
import wave
from pathlib import Path

import numpy as np
import pytest
from kit import ROOT, code_blocks, make_tar, run, write
from pictures import saved
from PIL import Image

# The installers need the settings that conftest.py hides from a test: HOME, proxies, certificates.
OUTSIDE = {
    name: value
    for name, value in os.environ.items()
    if not re.fullmatch(r"CONDA_(PREFIX|SHLVL).*|VIRTUAL_ENV|PYTHON|PYTHONPATH", name)
}
USE_PACKAGE = Path(__file__).with_name("use_package.py")


def call(*command, env=(), succeeds=True):
    """Run an installer, and return all of its output."""
    done = subprocess.run(
        list(map(str, command)),
        env={**OUTSIDE, **dict(env)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert (done.returncode == 0) == succeeds, done.stdout
    return done.stdout


class Environment:
    """A Python environment. `activate` is the prefix of a command that runs with it active."""

    def __init__(self, prefix, activate):
        self.prefix, self.activate = prefix, activate
        self.python = prefix / "bin/python"

    def call(self, *command, **how):
        return call(*self.activate, *command, **how)

    def install(self, source, **how):
        options = ["--verbose", "--force-reinstall", "--no-deps"]
        return self.call(self.python, "-m", "pip", "install", *options, source, **how)

    def use(self, url, *modules):
        """Decode the shard after importing the modules, and return the libraries loaded."""
        done = run("-I", USE_PACKAGE, url, *modules, program=self.python)
        assert not done.err
        return {Path(line) for line in done.out.splitlines()}

    def owns(self, libraries, *names):
        """Whether the process loaded each named library from this environment, and only so."""
        found = [[each for each in libraries if each.name.startswith(name)] for name in names]
        return all(len(paths) == 1 and paths[0].is_relative_to(self.prefix) for paths in found)


def conda(prefix, *packages):
    call("micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", *packages)
    return Environment(prefix, ["micromamba", "run", "-p", prefix])


def venv(prefix):
    call("/usr/bin/python3", "-m", "venv", prefix)
    return Environment(prefix, ["env", f"PATH={prefix}/bin:{OUTSIDE['PATH']}"])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A git repository with the working tree's files. All the builds share it."""
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns("build", ".*"), dirs_exist_ok=True)
    shutil.copy(ROOT / ".gitignore", folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    call(*git, "init")
    call(*git, "add", ".")
    call(*git, "commit", "--no-gpg-sign", "-m", "Test")
    return folder


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    """Variables that shorten a build. ccache compares flags and headers, so it hides no mix-up."""
    cache = {"CCACHE_DIR": tmp_path_factory.mktemp("ccache"), "CCACHE_SLOPPINESS": "locale"}
    return {"CC": "ccache gcc", "CFLAGS": "-O0", **cache}


@pytest.fixture(scope="module")
def with_torch(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("torch") / "env"
    return conda(prefix, "python=3.11", "pytorch-cpu", "webdataset", "pillow", "pip")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    environment = venv(tmp_path_factory.mktemp("plain"))
    environment.call("pip", "install", "--no-compile", "numpy")
    return environment


@pytest.fixture
def url(nginx):
    """A gzip shard, served over TLS, with one picture in each format, and a sound."""
    rows, columns = np.mgrid[:48, :64]
    pixels = np.dstack([rows * 5, columns * 4, rows + columns]).astype(np.uint8)
    np.save("pixels.npy", pixels)
    image = Image.fromarray(pixels)
    members = {
        "a.jpg": saved(image, "JPEG", quality=100, subsampling=0),
        "a.png": saved(image, "PNG"),
        "a.webp": saved(image, "WEBP", lossless=True),
    }
    with wave.open("a.wav", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(np.full(8000, 2**14, "<i2").tobytes())
    members["a.wav"] = Path("a.wav").read_bytes()
    write("a.jpg", members["a.jpg"])
    run(make_tar("a.tar", members.items()), program="gzip")
    return f"{nginx[1]}/a.tar.gz"


@pytest.fixture(params=["folder", "git"])
def source(request, project):
    return {"folder": project, "git": f"git+{project.as_uri()}"}[request.param]


def test_it_works_beside_condas_torch_in_either_order(with_torch, source, quick, url):
    assert "Built with the system's libraries" in with_torch.install(source, env=quick)
    last = with_torch.use(url, "torch", "PIL.Image", "webdataset", "shardfeed")
    first = with_torch.use(url, "shardfeed", "torch", "PIL.Image", "webdataset")
    assert first == last


def test_it_works_in_a_plain_environment(plain, source, quick, url):
    plain.install(source, env=quick)
    plain.use(url, "shardfeed")
    assert run("ls", "a.tar.gz", program=plain.prefix / "bin/shardfeed").out.startswith("a\t")


def test_condas_tools_and_a_part_of_its_libraries_stay_out_of_the_build(
    tmp_path, project, quick, url
):
    """gcc_linux-64 sets CC, CFLAGS and LDFLAGS. jpeg is not libjpeg-turbo."""
    packages = ["jpeg", "pkg-config", "gcc_linux-64", "libcurl", "libarchive"]
    environment = conda(tmp_path / "env", "python=3.12", "numpy", "pip", *packages)
    assert "Built with the system's libraries" in environment.install(project, env=quick)
    environment.use(url, "shardfeed")

    output = environment.install(project, env={"SHARDFEED_LIBRARIES": "conda"}, succeeds=False)
    assert re.search("conda environment's libraries: missing or too old: .*jansson", output)
    assert "conda install -c conda-forge c-compiler" in output


def test_the_docs_conda_packages_are_enough_to_build_with(tmp_path, project, plain, quick, url):
    (code,) = [code for _, code in code_blocks("docs/install.md") if "c-compiler" in code]
    packages = re.search("-c conda-forge (.*)", code.replace("\\\n", ""))[1].split()
    environment = conda(tmp_path / "env", "python=3.13", "numpy", "pillow", "pip", *packages)
    output = environment.call(project / "bootstrap", "pip", env={"CFLAGS": "-O0"})
    assert f"Installed into {environment.prefix}" in output
    for modules in (["shardfeed", "PIL.Image"], ["PIL.Image", "shardfeed"]):
        libraries = environment.use(url, *modules)
        assert environment.owns(libraries, "libarchive", "libcurl", "libjpeg", "libisal", "libssl")
        assert environment.owns(libraries, "libsndfile", "libsoxr")

    # This build must not follow the user into the next environment.
    plain.install(project, env=quick)
    assert not [each for each in plain.use(url, "shardfeed") if each.is_relative_to(tmp_path)]


def empty_library(soname):
    """Make a library that has none of the real one's functions."""
    os.mkdir("lib")
    path = os.path.abspath(f"lib/{soname}")
    run("-shared", f"-Wl,-soname,{soname}", "-xc", os.devnull, "-o", path, program="gcc")
    return Path(path)


def test_a_build_that_does_not_load_fails_with_a_remedy(plain, project, quick):
    # libyaml, because neither the compiler nor pip loads it.
    env = {**quick, "LD_LIBRARY_PATH": empty_library("libyaml-0.so.2").parent}
    output = plain.install(project, env=env, succeeds=False)
    assert re.search(r"was built, but does not load:\s+OSError.*undefined symbol: yaml_", output)
    assert "check LD_LIBRARY_PATH" in output


def test_a_build_that_does_not_load_after_torch_fails(plain, project, quick):
    (packages,) = plain.prefix.glob("lib/python*/site-packages")
    torch = packages / "torch.py"
    torch.write_text(f"import ctypes; ctypes.CDLL({str(empty_library('libyaml-0.so.2'))!r})")
    try:
        assert "does not load after torch" in plain.install(project, env=quick, succeeds=False)
        torch.write_text("raise ImportError('broken by itself')")
        plain.install(project, env=quick)
    finally:
        torch.unlink()


def test_missing_libraries_are_named(plain, project, tmp_path):
    output = plain.install(project, env={"PKG_CONFIG_LIBDIR": tmp_path}, succeeds=False)
    assert "missing or too old: libarchive-dev libpcre2-dev" in output
    assert "sudo apt-get install gcc" in output


def test_an_old_python_gets_a_remedy(tmp_path, project):
    old = conda(tmp_path / "env", "python=3.10")
    bootstrap = project / "bootstrap"
    for output in (
        old.call(bootstrap, "pip", succeeds=False),
        call(bootstrap, "pip", env={"PYTHON": old.python}, succeeds=False),
        call(bootstrap, "wheel", env={"PYTHON": old.python}, succeeds=False),
    ):
        assert f"needs Python 3.11 or later, and {old.python} is Python 3.10" in output
        assert "conda create" in output
        assert "PYTHON=python3.11 ./bootstrap" in output

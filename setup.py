"""Builds the library and the command into the extension, so that the package stands alone.

The headers and libraries all come from one toolchain: the conda environment's if that has every
library, and otherwise the system's. The compiler is run directly, because setuptools would add the
flags that Python was built with, and conda's flags put the environment's headers and libraries
before the system's.
"""

# Lets an older Python get as far as pip's message about the version.
from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

VERSION = re.findall(r"AC_INIT\(\[shardfeed\], \[(.*?)\]", Path("configure.ac").read_text())[0]
SOURCES = re.findall(r"src/\S+\.c", Path("sources.am").read_text())
PYTHON_HEADERS = Path(sysconfig.get_path("include"))

COMPILE_FLAGS = [
    "-std=c11",
    "-O2",
    "-fPIC",
    "-pthread",
    "-fvisibility=hidden",
    "-fno-semantic-interposition",
    "-fstack-protector-strong",
    "-Iinclude",
    "-Isrc",
    "-DNDEBUG",
    "-D_GNU_SOURCE",
    "-D_FILE_OFFSET_BITS=64",
    f'-DPACKAGE_VERSION="{VERSION}"',
    "-Dmain=shf_command_main",
]
LINK_FLAGS = ["-shared", "-pthread", "-Wl,-Bsymbolic"]

# The variables through which an active conda environment can reach a build.
FLAG_VARIABLES = ["CC", "CPPFLAGS", "CFLAGS", "LDFLAGS", "PKG_CONFIG"]
PATH_VARIABLES = [
    "PATH",
    "CPATH",
    "C_INCLUDE_PATH",
    "LIBRARY_PATH",
    "LD_LIBRARY_PATH",
    "LD_RUN_PATH",
    "PKG_CONFIG_PATH",
    "PKG_CONFIG_LIBDIR",
]

# Packages that load libraries with the same sonames as the extension's.
NEIGHBOURS = ["torch", "PIL.Image"]

# Loads each argument in turn: the extension by its path, and a module if that is installed. ctypes
# resolves every symbol at once, as an import does, but needs neither the package nor NumPy.
LOAD_SCRIPT = """
import ctypes, importlib.util, sys
for name in sys.argv[1:]:
    if name.endswith(".so"):
        ctypes.CDLL(name)
    elif importlib.util.find_spec(name.partition(".")[0]):
        importlib.import_module(name)
"""


class Dependency(NamedTuple):
    """A row of dependencies.txt."""

    need: str
    debian: str
    conda: str
    requirement: str  # for pkg-config; or the name of a header, and any flags for the linker

    @property
    def name(self) -> str:
        return self.requirement.split()[0]

    @property
    def is_header(self) -> bool:
        return self.name.endswith(".h")

    @property
    def macro(self) -> str:
        return "HAVE_" + re.sub(r"\W", "_", self.name.removeprefix("lib")).upper()


DEPENDENCIES = [
    Dependency(*line.split(maxsplit=3))
    for line in Path("dependencies.txt").read_text().splitlines()
    if line and not line.startswith("#")
]


class ToolchainError(Exception):
    """The reason why a toolchain gave no working extension."""


def run(command: list[str], env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ToolchainError(done.stderr.strip() or f"{command[0]} ended with {done.returncode}")
    return done.stdout


def succeeds(command: list[str], env: dict[str, str] | None = None) -> bool:
    return subprocess.run(command, env=env, capture_output=True).returncode == 0


def is_in_conda(path: str) -> bool:
    folders = [Path(path), *Path(path).parents]
    return os.path.isabs(path) and any(os.path.isdir(each / "conda-meta") for each in folders)


def without_conda(flags: str) -> str:
    """Removes the words that name one of conda's compilers, or a path in a conda environment."""
    words = shlex.split(re.sub(r"(?<!\S)(-isystem|-I|-L|-B)\s+", r"\1", flags))
    return shlex.join(
        word
        for word in words
        if "-conda-linux-" not in word and not any(map(is_in_conda, re.findall("/[^,:=]+", word)))
    )


class Toolchain:
    """A compiler, and one set of headers and libraries."""

    title: str
    remedy: str

    def __init__(self) -> None:
        self.env = dict(os.environ)
        self.compile_flags: list[str] = []
        self.link_flags: list[str] = []

    def words(self, variable: str) -> list[str]:
        return shlex.split(self.env.get(variable, ""))

    def program(self, variable: str, *defaults: str) -> list[str]:
        """Returns the command in the variable, or else the first default that is on the PATH."""
        commands = [self.words(variable)] if self.words(variable) else [[name] for name in defaults]
        for command in commands:
            if shutil.which(command[0], path=self.env.get("PATH")):
                return command
        raise ToolchainError(f"missing: {commands[0][0]}")

    def compiler(self) -> list[str]:
        return self.program("CC", "gcc", "cc", "clang")

    def pkg_config(self) -> list[str]:
        return self.program("PKG_CONFIG", "pkg-config", "pkgconf")

    def package(self, dependency: Dependency) -> str:
        return dependency.debian

    def has(self, dependency: Dependency) -> bool:
        if dependency.is_header:
            flags = [*self.compile_flags, *self.words("CPPFLAGS"), *self.words("CFLAGS")]
            probe = ["-E", "-include", dependency.name, "-xc", os.devnull]
            return succeeds([*self.compiler(), *flags, *probe], self.env)
        return succeeds([*self.pkg_config(), "--exists", dependency.requirement], self.env)

    def find_libraries(self) -> None:
        """Adds the libraries' flags to compile_flags and link_flags."""
        unwanted = os.environ.get("SHARDFEED_WITHOUT", "").split()
        found = [each for each in DEPENDENCIES if each.conda not in unwanted and self.has(each)]
        missing = [each for each in DEPENDENCIES if each.need == "required" and each not in found]
        if missing:
            raise ToolchainError("missing or too old: " + " ".join(map(self.package, missing)))
        query = [*self.pkg_config(), *(each.name for each in found if not each.is_header)]
        self.compile_flags += shlex.split(run([*query, "--cflags"], self.env))
        self.compile_flags += [f"-D{each.macro}" for each in found if each.need == "optional"]
        for each in found:
            if each.is_header:
                self.link_flags += each.requirement.split()[1:]
        self.link_flags += [*shlex.split(run([*query, "--libs"], self.env)), "-lm", "-ldl"]

    def build(self, output: str, scratch: str) -> None:
        self.find_libraries()
        compiler = self.compiler()
        flags = [
            *COMPILE_FLAGS,
            *self.compile_flags,
            *self.words("CPPFLAGS"),
            *self.words("CFLAGS"),
        ]

        def compile_source(source: str) -> str:
            result = os.path.join(scratch, source.replace("/", "-") + ".o")
            python = [f"-I{PYTHON_HEADERS}"] if source.startswith("src/python/") else []
            run([*compiler, *flags, *python, "-c", source, "-o", result], self.env)
            return result

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            objects = list(pool.map(compile_source, SOURCES))
        link = [*compiler, *LINK_FLAGS, *self.words("CFLAGS"), *self.words("LDFLAGS")]
        run([*link, *objects, *self.link_flags, "-o", output], self.env)


class SystemToolchain(Toolchain):
    """The system's compiler and libraries, with every conda environment hidden.

    The extension gets no run path, on purpose. A process loads one library for each soname, and
    the run path of conda's Python makes that the environment's, whichever package asks first. If
    the extension asked for the system's libstdc++, say, a later `import torch` would fail.
    """

    title = "the system's libraries"
    remedy = (
        "On Debian or Ubuntu, these come from:\n"
        "  sudo apt-get install gcc libc6-dev pkg-config "
        + " ".join(each.debian for each in DEPENDENCIES)
    )

    def __init__(self) -> None:
        super().__init__()
        for name in FLAG_VARIABLES:
            self.env[name] = without_conda(self.env.get(name, ""))
        for name in self.env.keys() & PATH_VARIABLES:
            folders = [each for each in self.env.pop(name).split(":") if not is_in_conda(each)]
            if any(folders):
                self.env[name] = ":".join(folders)


class CondaToolchain(Toolchain):
    """The libraries of the conda environment that Python belongs to, active or not."""

    title = "the conda environment's libraries"
    remedy = (
        "In a conda environment, with no need for root, these come from:\n"
        "  conda install -c conda-forge c-compiler pkg-config "
        + " ".join(each.conda for each in DEPENDENCIES)
    )

    def __init__(self) -> None:
        super().__init__()
        self.prefix = Path(sys.base_prefix)
        self.env["PATH"] = f"{self.prefix}/bin:{self.env.get('PATH', os.defpath)}"
        self.env["PKG_CONFIG_PATH"] = ""
        self.env["PKG_CONFIG_LIBDIR"] = f"{self.prefix}/lib/pkgconfig:{self.prefix}/share/pkgconfig"
        self.compile_flags += [f"-I{self.prefix}/include"]
        self.link_flags += [f"-L{self.prefix}/lib", f"-Wl,-rpath,{self.prefix}/lib"]
        # GNU libiconv's header hides the C library's, and renames its functions.
        if (self.prefix / "include/iconv.h").exists():
            self.link_flags += ["-liconv"]

    def package(self, dependency: Dependency) -> str:
        return dependency.conda

    def has(self, dependency: Dependency) -> bool:
        # The compiler and conda's pkg-config also search the system's folders.
        if dependency.is_header:
            return (self.prefix / "include" / dependency.name).exists()
        description = self.prefix / "lib/pkgconfig" / f"{dependency.name}.pc"
        return description.exists() and super().has(dependency)


def toolchains() -> list[Toolchain]:
    """Returns the toolchains to try, in order."""
    available: dict[str, Toolchain] = {}
    if is_in_conda(sys.base_prefix):
        available["conda"] = CondaToolchain()
    available["system"] = SystemToolchain()
    chosen = os.environ.get("SHARDFEED_LIBRARIES")
    if not chosen:
        return list(available.values())
    if chosen not in available:
        raise SystemExit(
            f"SHARDFEED_LIBRARIES is '{chosen}'. With this Python, unset it or set it to "
            + " or ".join(available)
        )
    return [available[chosen]]


def check_loading(extension: str) -> None:
    """Loads the extension in a new Python: alone, after its neighbours, and before them."""
    # -I undoes pip's build isolation, which hides the installed packages.
    load = [sys.executable, "-I", "-B", "-c", LOAD_SCRIPT]
    names = " and ".join(NEIGHBOURS)
    orders = {
        "does not load": [extension],
        f"does not load after {names}": [*NEIGHBOURS, extension],
        f"keeps {names} from loading": [extension, *NEIGHBOURS],
    }
    for symptom, order in orders.items():
        try:
            run([*load, *order])
        except ToolchainError as error:
            if len(order) > 1 and not succeeds([*load, *NEIGHBOURS]):
                return  # The neighbours are broken without the extension too.
            raise ToolchainError(
                f"the extension was built, but {symptom}:\n"
                f"  {str(error).splitlines()[-1]}\n"
                "Usually another copy of a library is loaded in place of the one that was linked.\n"
                "Update or remove that copy, and check LD_LIBRARY_PATH and LD_PRELOAD."
            ) from None


class Build(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        if not (PYTHON_HEADERS / "Python.h").exists():
            raise SystemExit(
                f"shardfeed needs {PYTHON_HEADERS}/Python.h. On Debian or Ubuntu:\n"
                f"  sudo apt-get install python{sysconfig.get_python_version()}-dev"
            )
        output = os.path.abspath(self.get_ext_fullpath(extension.name))
        os.makedirs(os.path.dirname(output), exist_ok=True)
        reasons = []
        for toolchain in toolchains():
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    toolchain.build(output, scratch)
                check_loading(output)
            except ToolchainError as error:
                reasons.append(f"With {toolchain.title}: {error}")
            else:
                print(*reasons, f"Built with {toolchain.title}", sep="\n")
                return
        remedies = [
            "The build needs a compiler, and all of its libraries from one place.",
            SystemToolchain.remedy,
            CondaToolchain.remedy,
        ]
        raise SystemExit("\n\n".join(["shardfeed was not built.", *reasons, "\n".join(remedies)]))


# Each build gets a new folder, so that nothing made for one environment reaches another.
with tempfile.TemporaryDirectory(prefix="shardfeed-build-") as build_folder:
    setup(
        version=VERSION,
        cmdclass={"build_ext": Build},
        options={"bdist_wheel": {"py_limited_api": "cp311"}, "build": {"build_base": build_folder}},
        ext_modules=[Extension("shardfeed._core", sources=SOURCES, py_limited_api=True)],
    )

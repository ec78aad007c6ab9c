"""Builds the library and the command into the extension, so that the package stands alone."""

import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

VERSION = re.findall(r"AC_INIT\(\[shardfeed\], \[(.*?)\]", Path("configure.ac").read_text())[0]
SOURCES = re.findall(r"src/\S+\.c", Path("sources.am").read_text())

# Rows of the need, the Debian package, and the words of the pkg-config requirement.
DEPENDENCIES = [
    line.split()
    for line in Path("dependencies.txt").read_text().splitlines()
    if line and not line.startswith("#")
]


def pkg_config(*words: str) -> list[str] | None:
    try:
        done = subprocess.run(["pkg-config", *words], stdout=subprocess.PIPE, text=True)
    except FileNotFoundError:
        return None
    return None if done.returncode else shlex.split(done.stdout)


class Build(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Any) -> None:
        needs = [" ".join(row[2:]) for row in DEPENDENCIES if row[0] == "required" and row[2:]]
        if pkg_config("--exists", "libisal") is not None:
            needs.append("libisal")
            extension.define_macros.append(("HAVE_ISAL", "1"))
        flags, libraries = pkg_config("--cflags", *needs), pkg_config("--libs", *needs)
        if flags is None or libraries is None:
            packages = " ".join(row[1] for row in DEPENDENCIES)
            raise SystemExit(
                "shardfeed needs a compiler and some libraries. On Debian or Ubuntu:\n"
                f"  sudo apt-get install gcc libc6-dev pkg-config python3-dev {packages}"
            )
        extension.extra_compile_args += flags
        extension.extra_link_args += [*libraries, "-lm", "-ldl"]
        compile_some = self.compiler.compile

        def compile_all(sources: list[str], **how: Any) -> list[str]:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return [each[0] for each in pool.map(lambda s: compile_some([s], **how), sources)]

        self.compiler.compile = compile_all
        super().build_extension(extension)


setup(
    version=VERSION,
    cmdclass={"build_ext": Build},
    options={"bdist_wheel": {"py_limited_api": "cp311"}, "build": {"build_base": "build/package"}},
    ext_modules=[
        Extension(
            "shardfeed._core",
            sources=SOURCES,
            depends=sorted(str(p) for top in ("src", "include") for p in Path(top).rglob("*.h")),
            include_dirs=["include", "src"],
            define_macros=[
                ("_GNU_SOURCE", "1"),
                ("_FILE_OFFSET_BITS", "64"),
                ("PACKAGE_VERSION", f'"{VERSION}"'),
                ("main", "shf_command_main"),
            ],
            extra_compile_args=[
                "-std=c11",
                "-O2",
                "-g0",
                "-pthread",
                "-fvisibility=hidden",
                "-fno-semantic-interposition",
            ],
            extra_link_args=["-pthread", "-Wl,-Bsymbolic"],
            py_limited_api=True,
        )
    ],
)

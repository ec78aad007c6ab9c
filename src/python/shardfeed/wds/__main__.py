"""Runs a script or a module with shardfeed.wds in the place of webdataset."""

import argparse
import os
import runpy
import sys

from shardfeed.wds import _version, install


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m shardfeed.wds",
        usage="%(prog)s [--native] [--version VERSION] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description=__doc__,
        allow_abbrev=False,
    )
    parser.add_argument(
        "--native", action="store_true", help="decode and transform images in the library"
    )
    parser.add_argument(
        "--version", choices=[_version.OLD, _version.NEW], help="the release to follow"
    )
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="and its arguments")
    arguments = parser.parse_args()
    if not arguments.program:
        parser.error("name a script, or a module after -m")
    target = arguments.program[0]
    if not arguments.is_module:
        if not os.path.exists(target):
            parser.error(f"there is no script {target}; for a module, use -m")
        if not sys.flags.safe_path:
            sys.path[0] = os.path.dirname(os.path.realpath(target))  # as `python SCRIPT` has it
    install(arguments.version, arguments.native)
    sys.argv = arguments.program
    if arguments.is_module:
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(target, run_name="__main__")


if __name__ == "__main__":
    main()

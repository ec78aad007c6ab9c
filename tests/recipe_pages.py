"""Runs the commands of a page in docs/recipes, as they are written."""

import os
import shlex
import sys

from kit import BUILD, ROOT, code_blocks, run, write
from pictures import photograph, saved

# Launchers listen on every interface, so they are told to meet on loopback.
TORCHRUN = "-m torch.distributed.run --master-addr 127.0.0.1 --master-port 29500"


def write_class_folders(folder, count, extension="jpg"):
    for number in range(count):
        image = saved(photograph(number % 2, 90 + number, 70), "JPEG")
        write(f"{folder}/{['hill', 'lake'][number % 2]}/{number}.{extension}", image)


def follow_recipe(name, wrapper=(), env=None):
    """Gives the lines that the page's last block of commands prints. `wrapper` starts the shell."""
    python = shlex.quote(os.environ.get("INTERPRETER", sys.executable))
    for program, command in {"python": python, "torchrun": f"{python} {TORCHRUN}"}.items():
        os.chmod(write(f"bin/{program}", f'#!/bin/sh\nexec {command} "$@"\n'), 0o755)
    os.symlink(ROOT / "examples", "examples")
    os.symlink(BUILD, "build")
    env = {"PATH": f"{os.getcwd()}/bin:{BUILD}:{os.environ['PATH']}", **(env or {})}
    program, *words = *wrapper, "sh", "-ec"
    blocks = [code for language, code in code_blocks(f"docs/recipes/{name}.md") if language == "sh"]
    printed = [run(*words, code, program=program, env=env).out for code in blocks]
    return printed[-1].splitlines()

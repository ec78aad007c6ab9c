"""Prints src/python/shardfeed/_keywords.py from the table of options.

`make options-page` runs it.
"""

import textwrap

from shardfeed import _core, _options

HEAD = '''"""The options as typed keywords. `make options-page` generates this file."""

# fmt: off
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

Number: TypeAlias = int | float | str  # such as 64, 1e6 or "512M"
Text: TypeAlias = str | os.PathLike[str] | re.Pattern[str]
Several: TypeAlias = Text | Number | Sequence[Any] | Mapping[Any, Any]


class Options(TypedDict, total=False):'''

NOT_FOR_READING = ("writing", "packing")
NUMBERS = ("N", "BYTES", "SECONDS", "CHANCE", "INTEGER")


def type_of(name: str, value: str | None) -> str:
    """`value` is the table's form, such as "N|auto"; None for a switch."""
    if value is None:
        return "bool"
    if name in _options.REPEATABLE:
        return "Several"
    forms = value.split("|")
    words = ", ".join(f'"{form}"' for form in forms if form.islower())
    kinds = [f"Literal[{words}]"] if words else []
    if any(form in NUMBERS for form in forms):
        kinds.append("Number")
    elif "LIST" in forms:
        kinds.append("str | Sequence[str]")
    elif "," in value:
        kinds.append("Number | Sequence[Number]")
    elif not all(form.islower() for form in forms):
        kinds.append("Text")
    return " | ".join([*kinds, "bool"] if name == "shuffle" else kinds)


def main() -> None:
    print(HEAD)
    for option, group, value, default, meaning in _core.option_table():
        if group not in NOT_FOR_READING:
            name = option.replace("-", "_")
            text = _options.in_python_spelling(meaning)
            text += f" The default is `{default}`." if default else ""
            print(f"    {name}: {type_of(name, value)} | None")
            docstring = '"""' + text.replace("\\", "\\\\") + '"""'
            print(textwrap.indent(textwrap.fill(docstring, 96), "    "))


if __name__ == "__main__":
    main()

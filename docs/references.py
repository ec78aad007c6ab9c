"""Writes the references for Python and for C, as Markdown, from the source."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

Definition = ast.ClassDef | ast.FunctionDef


def signature_of(node: Definition) -> str:
    if isinstance(node, ast.ClassDef):
        bases = ", ".join(map(ast.unparse, node.bases))
        return f"class {node.name}({bases})" if bases else f"class {node.name}"
    decorators = "".join(f"@{ast.unparse(each)}\n" for each in node.decorator_list)
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    arguments = ast.unparse(node.args)
    if len(arguments) > 70:
        arguments = "\n    " + re.sub(r", (?=\*|\w+:)", ",\n    ", arguments) + ",\n"
    return f"{decorators}def {node.name}({arguments}){returns}"


def is_public(node: Definition) -> bool:
    """Special methods are, if they are the constructor or have something to say."""
    is_special = node.name.endswith("__") and bool(
        node.name == "__init__" or ast.get_docstring(node)
    )
    return is_special or not node.name.startswith("_")


def definitions(scope: ast.Module | ast.ClassDef) -> list[Definition]:
    found = [node for node in scope.body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    return list(filter(is_public, found))


def describe(node: Definition, prefix: str, level: int) -> Iterator[str]:
    yield f"{'#' * level} `{prefix}.{node.name}`"
    yield f"```python\n{signature_of(node)}\n```"
    yield ast.get_docstring(node) or ""
    if isinstance(node, ast.ClassDef):
        for member in definitions(node):
            yield from describe(member, node.name, level + 1)


def python_reference(root: Path) -> str:
    """What the package exports, and its public modules that it does not import."""
    package = root / "src/python/shardfeed"
    modules = {path.stem: ast.parse(path.read_text()) for path in sorted(package.glob("*.py"))}
    imported = {
        node.module.removeprefix("shardfeed."): {alias.name for alias in node.names}
        for node in modules["__init__"].body
        if isinstance(node, ast.ImportFrom) and node.module
    }
    parts = ["# Python reference", "[Python](docs/python.md) is the guide to these."]
    for name in sorted(modules, key=lambda name: (name != "loader", name not in imported)):
        for node in definitions(modules[name]):
            if node.name in imported.get(name, ()):
                parts += describe(node, "shardfeed", 2)
            elif name not in imported and not name.startswith("_"):
                parts += describe(node, f"shardfeed.{name}", 2)
    return "\n\n".join(filter(None, parts)) + "\n"


def describe_paragraph(paragraph: str) -> Iterator[str]:
    """A header's paragraph is declarations, after a comment on them."""
    comment = re.match(r"/\*(.*?)\*/\n?", paragraph, re.S)
    code = paragraph[comment.end() :] if comment else paragraph
    code = re.sub(
        r"^#(include|ifndef SHARDFEED|define SHARDFEED|endif\Z).*\n?", "", code, flags=re.M
    )
    if code.strip():
        yield f"```c\n{code.strip()}\n```"
    if comment:
        yield re.sub(r"^ \* ?", "", comment[1], flags=re.M).strip()


def c_reference(root: Path) -> str:
    parts = ["# C reference", "[The C API](docs/c-api.md) is the guide to these."]
    for header in sorted(root.glob("include/shardfeed/*.h")):
        parts.append(f"## {header.name}")
        for paragraph in re.split(r"\n\n(?=\S)", header.read_text().strip()):
            parts += describe_paragraph(paragraph)
    return "\n\n".join(parts) + "\n"

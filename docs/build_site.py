"""Builds the manual into a searchable site, with MkDocs: build_site.py OUTPUT_FOLDER

The pages are those of docs/, the references that references.py writes, and a page for each source
file that they link to. The README's table of pages gives their order, and the table in
docs/recipes.md that of the recipes.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import references

ROOT = Path(__file__).resolve().parent.parent
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)(#[^)]*)?\)")
RECIPES = "docs/recipes.md"
LANGUAGES = {".c": "c", ".h": "c", ".py": "python", ".sh": "sh", ".yaml": "yaml", ".json": "json"}


def page_of(path: Path) -> Path:
    """Where a file of the project is in the site."""
    relative = path.relative_to(ROOT)
    if relative == Path("README.md"):
        return Path("index.md")
    return relative if path.suffix in (".md", ".svg") else Path(f"{relative}.md")


def text_of(path: Path) -> str:
    if path.suffix == ".md":
        return path.read_text()
    title = f"# {path.relative_to(ROOT)}\n\n"
    if path.is_dir():
        names = sorted(each.name for each in path.iterdir() if each.suffix in LANGUAGES)
        return title + "".join(f"- [{name}]({name})\n" for name in names)
    return f"{title}````{LANGUAGES.get(path.suffix, 'text')}\n{path.read_text()}````\n"


def add_page(folder: Path, path: Path) -> None:
    """Also adds the pages that it links to."""
    page = folder / page_of(path)
    if page.exists():
        return
    page.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".svg":
        shutil.copy(path, page)
        return
    page.touch()

    def follow(link: re.Match[str]) -> str:
        target = ((path if path.is_dir() else path.parent) / link[1]).resolve()
        add_page(folder, target)
        return f"]({os.path.relpath(folder / page_of(target), page.parent)}{link[2] or ''})"

    has_links = path.suffix == ".md" or path.is_dir()
    page.write_text(LINK.sub(follow, text_of(path)) if has_links else text_of(path))


def listed_pages(index: Path) -> list[tuple[str, str]]:
    """The title and the place in the site of each page that opens a row of a table in `index`."""
    rows = re.findall(r"^\| \[(.+?)\]\((\S+\.md)\) \|", index.read_text(), re.M)
    return [(title, str(page_of(index.parent / link))) for title, link in rows]


def navigation() -> list[dict[str, object]]:
    """The README lists the introductions, then the recipes, then the guides."""
    rows = [("Overview", "index.md"), *listed_pages(ROOT / "README.md")]
    recipes_at = [page for _, page in rows].index(RECIPES)
    sections = {
        "Start here": rows[:recipes_at],
        "Recipes": [("All recipes", RECIPES), *listed_pages(ROOT / RECIPES)],
        "Guides": rows[recipes_at + 1 :],
        "Reference": [("Python", "python-reference.md"), ("C", "c-reference.md")],
    }
    return [{name: [{title: page} for title, page in pages]} for name, pages in sections.items()]


def build(output: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        pages, settings = Path(name, "pages"), Path(name, "mkdocs.yml")
        for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
            add_page(pages, path)
        (pages / "python-reference.md").write_text(references.python_reference(ROOT))
        (pages / "c-reference.md").write_text(references.c_reference(ROOT))
        (pages / "site.css").write_text(".md-grid { max-width: 72rem }\n")
        options = {
            "site_name": "shardfeed",
            "docs_dir": "pages",
            "use_directory_urls": False,
            "theme": {"name": "material", "font": False, "features": ["navigation.sections"]},
            "extra_css": ["site.css"],
            "markdown_extensions": [
                {"codehilite": {"guess_lang": False, "css_class": "highlight"}}
            ],
            "nav": navigation(),
        }
        settings.write_text(json.dumps(options))
        command = ["mkdocs", "build", "--quiet", "--strict", "-f", settings, "-d", output.resolve()]
        subprocess.run(list(map(str, command)), check=True)


if __name__ == "__main__":
    build(Path(sys.argv[1]))

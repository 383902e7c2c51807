"""Writes the files of `gpugen init`."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from ..inventory import repository, schema
from ..inventory.repository import work_tree
from ..model.products import Products
from ..text.errors import GpugenError
from .templates import Templates

INVENTORY = "inventories/example.yaml"
ATTRIBUTES = ".gitattributes"
WORKFLOW = ".github/workflows/gpugen.yaml"

# Narrower than a URL may be. It has no braces, as GitHub would evaluate `${{ }}` even inside quotes.
_GIT_URL = re.compile(r"(git\+)?(https?|ssh)://(?P<user>[^/@]*@)?[\w.:-]+/[\w.~%+@/#=&-]+", re.ASCII)


def url_problem(url: str) -> str | None:
    """Return why the workflow could not, or should not, install from this URL. None if it can."""
    match = _GIT_URL.fullmatch(url)
    if match and match["user"] and not ("ssh://" in url[:10] and re.fullmatch(r"[\w.-]+@", match["user"])):
        return "the URL would be committed, so leave the credentials out of it."
    return None if match else "write it as https://HOST/PATH.git or ssh://git@HOST/PATH.git, with an optional @TAG."


def repository_of(folder: Path) -> Path:
    """Return the root of the git repository that holds the folder, or else the folder. GitHub reads workflows there."""
    root = work_tree(folder)
    return Path(os.path.relpath(root)) if root and root.resolve() != folder.resolve() else folder


def files(folder: Path, url: str | None, products: Products) -> dict[Path, str]:
    """Return the text of each file by path. The example inventory is left out if there are inventories already."""
    templates, root = Templates(), repository_of(folder)
    subfolder = "" if root == folder else Path(os.path.relpath(folder, root)).as_posix()
    if "${{" in subfolder:
        raise GpugenError(f"GitHub would take the name {subfolder} for an expression. Choose another folder.")
    context = {"url": url, "subfolder": subfolder}
    wanted = {
        folder / INVENTORY: templates.render("starter/inventory.yaml.j2", context),
        # On one line, as only editors read it.
        folder / repository.SCHEMA_FILE: json.dumps(schema.for_editors(products), separators=(",", ":")) + "\n",
        folder / ATTRIBUTES: templates.render("starter/gitattributes.j2", context),
        root / WORKFLOW: templates.render("starter/workflow.yaml.j2", context),
    }
    example = folder / INVENTORY
    if example.parent.is_dir() and repository.in_folder(example.parent) and not example.exists():
        del wanted[example]
    return wanted


def write(wanted: Mapping[Path, str]) -> list[Path]:
    """Write the files that are not there yet, and return their paths."""
    written = []
    for path, text in wanted.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("xb") as file:
                file.write(text.encode())
        except FileExistsError:
            continue
        written.append(path)
    return written


def missing_attributes(folder: Path, wanted: Mapping[Path, str]) -> list[str]:
    """Return the lines that the user's own `.gitattributes` lacks."""
    file = folder / ATTRIBUTES
    present = file.read_text("utf-8", "replace").splitlines() if file.is_file() else []
    return [line for line in wanted[file].splitlines() if not line.startswith("#") and line not in present]

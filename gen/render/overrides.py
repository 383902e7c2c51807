"""A user's own templates. A pull request can change them, so they run in a sandbox and read only its repository."""

import json
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

import jinja2
import jinja2.loaders
import jinja2.sandbox

from ..inventory.repository import Repository, work_tree
from ..model.part import Output
from ..text import yamlfile
from ..text.errors import GpugenError
from ..text.findings import Mistake
from ..text.source import File, Position
from ..text.wording import closest


class Sandbox(jinja2.sandbox.ImmutableSandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """Also forbid the attributes of the model's paths, whose methods could read and write any file."""
        return not isinstance(obj, PurePath) and super().is_safe_attribute(obj, attr, value)


class Overrides(jinja2.BaseLoader):
    def __init__(self, folder: Path, built_in: Sequence[str]) -> None:
        self._folder, self._built_in = folder, built_in
        self._repository = Repository(work_tree(folder) or folder)
        names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.j2"))
        if set(names).isdisjoint(built_in):
            example = closest(names[0], built_in, cutoff=0) if names else "nodes/pool.json.j2"
            raise GpugenError(
                f"{folder} replaces no template. Give a file the path of a built-in one, such as {example}."
            )

    def get_source(self, environment: jinja2.Environment, template: str) -> tuple[str, str, None]:
        path = self._folder.joinpath(*jinja2.loaders.split_template_path(template))
        if not path.exists():
            raise jinja2.TemplateNotFound(template)
        try:
            text = self._repository.read(path, Position(File(path))).content.decode("utf-8-sig")
        except Mistake as mistake:
            raise GpugenError(f"the template {mistake}. Commit the file itself, not a link to it.") from None
        except UnicodeError:
            raise GpugenError(f"the template {path} is not UTF-8. Save it as UTF-8.") from None
        # Drop the white space that editors leave at the ends of lines and of the file. A fragment of the user's own may
        # be included in the middle of a line, so it gets no final newline that it did not have.
        end = "\n" if template in self._built_in or text.rstrip(" \t").endswith("\n") else ""
        return "\n".join(line.rstrip(" \t\r") for line in text.rstrip().split("\n")) + end, str(path), None


def check_syntax(file: Output, text: str) -> None:
    """Raise GpugenError if a user's template gave invalid YAML or JSON, which would otherwise fail at the sync."""
    problem = yamlfile.syntax_problem(text) if file.path.endswith(".yaml") else None
    if file.path.endswith(".json"):
        try:
            json.loads(text)
        except json.JSONDecodeError as error:
            problem = f"line {error.lineno}: {error.msg}"
    if problem:
        cure = "Every {{ value }} comes out quoted; `| verbatim` turns that off."
        raise GpugenError(f"the template {file.template} makes {file.path} invalid, at {problem}. {cure}")

"""Jinja, set up so that text stays text: every `{{ value }}` comes out as JSON, which YAML reads the same way."""

import functools
import json
import re
from collections.abc import Mapping, Sequence
from json.encoder import encode_basestring
from pathlib import Path, PurePath
from typing import Any

import jinja2
import jinja2.filters
import jinja2.loaders
import jinja2.sandbox
from markupsafe import Markup

from ..inventory.repository import Repository, work_tree
from ..model.part import Output
from ..text import yamlfile
from ..text.errors import GpugenError
from ..text.findings import Mistake
from ..text.source import File, Position
from ..text.wording import closest

_ROOT = Path(__file__).parents[1]
_PACKAGE = Path(__file__).parents[1]
BUILT_IN = _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent / "templates"
"""Inside the package in a wheel, beside it in a checkout."""

# JSON may hold these as they are, but YAML or UTF-8 forbids them, or YAML takes them for line breaks.
_UNSAFE_IN_YAML = r"[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]"
_encode = json.JSONEncoder(ensure_ascii=False).encode


@functools.cache
def packages() -> dict[str, str]:
    """Return each package's folder under `gen`, by the name of its ConfigMap."""
    found = sorted(init.parent for top in ("agent", "core") for init in (_ROOT / top).rglob("__init__.py"))
    folders = [folder.relative_to(_ROOT).as_posix() for folder in found]
    return {f"gpugen-{folder.replace('/', '-')}": folder for folder in folders}


def sources() -> dict[str, dict[str, str]]:
    """Return the text of each package's modules, by the name of its ConfigMap."""
    return {
        name: {path.name: path.read_text("utf-8") for path in sorted((_ROOT / folder).glob("*.py"))}
        for name, folder in packages().items()
    }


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


def to_json(value: object) -> str:
    return _safe_in_yaml(_encode(value))


def _safe_in_yaml(text: str) -> str:
    if text.isascii() and "\x7f" not in text:
        return text
    return re.sub(_UNSAFE_IN_YAML, lambda match: f"\\u{ord(match[0]):04x}", text)


def expanded(value: Any, margin: int = 0, depth: int = 1) -> Markup:
    """Return JSON with a line for each item down to `depth`, so that a small edit gives a small diff."""

    def lay_out(value: Any, indent: str, depth: int) -> str:
        if type(value) is str:
            return encode_basestring(value)
        if not (depth and value and isinstance(value, (dict, list, tuple))):
            return _encode(value)
        inner = indent + "  "
        if isinstance(value, dict):
            brackets = "{}"
            items = [f"{lay_out(key, inner, 0)}: {lay_out(item, inner, depth - 1)}" for key, item in value.items()]
        else:
            brackets = "[]"
            items = [lay_out(item, inner, depth - 1) for item in value]
        return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{brackets[1]}"

    return Markup(_safe_in_yaml(lay_out(value, " " * margin, depth)))


def literal(text: str, margin: int) -> Markup:
    """Return a YAML block that reads back as exactly this text, or a quoted string where no block would."""
    lines = text.removesuffix("\n").split("\n")
    if not (lines[0][:1].strip() and lines[-1].strip() and "".join(lines).isprintable()):
        return Markup(to_json(text))
    header = "|" if text.endswith("\n") else "|-"
    indent = " " * margin
    return Markup("\n".join([header, *[line and indent + line for line in lines]]))


class Templates:
    def __init__(self, overrides: Path | None = None) -> None:
        """A file in `overrides` takes the place of the built-in template with the same path."""
        environment = jinja2.Environment
        loader: jinja2.BaseLoader = jinja2.FileSystemLoader(BUILT_IN)
        if overrides:
            environment, loader = Sandbox, jinja2.ChoiceLoader([Overrides(overrides, loader.list_templates()), loader])
        self._environment = environment(
            loader=loader,
            bytecode_cache=None if overrides else jinja2.FileSystemBytecodeCache(pattern="gpugen-%s.cache"),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
            # Macros return Markup only under autoescape. Nothing is escaped for HTML, as all values end as Markup.
            autoescape=True,
            finalize=_finalize,
        )
        self._environment.filters.update(expanded=expanded, indent=_indent, literal=literal, verbatim=Markup)
        self._environment.globals["packages"] = packages()
        self._environment.globals["comma"] = lambda loop: Markup("" if loop.last else ",")

    def render(self, name: str, context: Mapping[str, Any]) -> str:
        try:
            macros = self._environment.get_template("macros.j2").module
            return self._environment.get_template(name).render(context, macros=macros)
        except GpugenError:
            raise
        except jinja2.TemplateSyntaxError as error:
            raise GpugenError(f"{error.filename}:{error.lineno}: this template is not valid: {error.message}") from None
        except Exception as error:  # a user's template can raise anything
            import traceback

            reason = f"there is no template {error}" if isinstance(error, jinja2.TemplateNotFound) else error
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(".j2")]
            place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else name
            raise GpugenError(f"{place}: this template cannot be rendered: {reason}") from error


def _indent(text: str, *arguments: Any, **options: Any) -> str:
    """Indent with Jinja's own filter, but as plain text, as it is far slower on Markup."""
    indented = jinja2.filters.do_indent(str(text), *arguments, **options)
    return Markup(indented) if isinstance(text, Markup) else indented


def _finalize(value: Any) -> Markup:
    """Return what `{{ value }}` prints: JSON, unless a macro or a filter has laid the value out already."""
    if type(value) is str:
        return _quoted(value)
    return value if isinstance(value, (Markup, jinja2.Undefined)) else Markup(to_json(value))  # type: ignore[return-value]


@functools.lru_cache(maxsize=1024)
def _quoted(text: str) -> Markup:
    return Markup(to_json(text))

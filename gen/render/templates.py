"""Jinja, set up so that text stays text: every `{{ value }}` comes out as JSON, which YAML reads the same way."""

import functools
import json
import re
from collections.abc import Iterable, Mapping
from json.encoder import encode_basestring
from pathlib import Path
from typing import Any

import jinja2
import jinja2.filters
from markupsafe import Markup

from ..model.cluster import Cluster
from ..model.part import Output
from ..text.errors import GpugenError

_PACKAGE = Path(__file__).parents[1]
BUILT_IN = _PACKAGE / "templates" if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent / "templates"
"""Inside the package in a wheel, beside it in a checkout."""

# JSON may hold these as they are, but YAML or UTF-8 forbids them, or YAML takes them for line breaks.
_UNSAFE_IN_YAML = r"[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]"
_USUAL = b"\n" + bytes(range(0x20, 0x7F))
_encode = json.JSONEncoder(ensure_ascii=False).encode


@functools.cache
def packages() -> dict[str, str]:
    """Return each package's folder under `gen`, by the name of its ConfigMap."""
    found = sorted(init.parent for top in ("agent", "core") for init in (_PACKAGE / top).rglob("__init__.py"))
    folders = [folder.relative_to(_PACKAGE).as_posix() for folder in found]
    return {f"gpugen-{folder.replace('/', '-')}": folder for folder in folders}


def sources() -> dict[str, dict[str, str]]:
    """Return the text of each package's modules, by the name of its ConfigMap."""
    return {
        name: {path.name: path.read_text("utf-8") for path in sorted((_PACKAGE / folder).glob("*.py"))}
        for name, folder in packages().items()
    }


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
    # The agent's program is half a megabyte, so set the usual characters aside in the fastest way.
    unusual = text.encode(errors="surrogatepass").translate(None, _USUAL).decode(errors="surrogatepass")
    if not (lines[0][:1].strip() and lines[-1].strip() and unusual.isprintable()):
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
            from .overrides import Overrides, Sandbox

            environment, loader = Sandbox, jinja2.ChoiceLoader([Overrides(overrides, loader.list_templates()), loader])
        self._has_overrides = bool(overrides)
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

    def texts(self, files: Iterable[Output], cluster: Cluster | None = None) -> dict[str, str]:
        """Return the text of each file by path."""
        texts = {}
        for file in files:
            texts[file.path] = self.render(file.template, {**file.context, "cluster": cluster})
            if self._has_overrides:
                from .overrides import check_syntax

                check_syntax(file, texts[file.path])
        return texts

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


def _finalize(value: object) -> object:
    """Return what `{{ value }}` prints: JSON, unless a macro or a filter has laid the value out already."""
    if isinstance(value, (Markup, jinja2.Undefined)):
        return value
    return _quoted(value) if isinstance(value, str) else Markup(to_json(value))


@functools.lru_cache(maxsize=1024)
def _quoted(text: str) -> Markup:
    return Markup(to_json(text))

"""The core only computes, so that anything may ask it a question."""

import ast
from pathlib import Path

import pytest

from gen import core

ROOT = Path(core.__file__).parent
SOURCES = sorted(ROOT.rglob("*.py"))
PURE_MODULES = {
    *("__future__", "abc", "collections", "collections.abc", "contextlib", "copy", "dataclasses", "datetime", "enum"),
    *("functools", "hashlib", "itertools", "json", "math", "operator", "re", "typing"),
    *("io", "struct", "zoneinfo"),  # to make a zone from bytes in memory
}
IMPURE_FUNCTIONS = {"open", "print", "input", "__import__"}
CLOCKS = {"now", "utcnow", "today"}


def impurities(text, depth=1):
    """`depth` is how many dots an import may have and still stay in the core."""
    for node in ast.walk(ast.parse(text)):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases if alias.name not in PURE_MODULES)
            case ast.ImportFrom(module=module, level=level) if level > depth or not (level or module in PURE_MODULES):
                yield module
            case ast.Call(func=ast.Name(id=name)) if name in IMPURE_FUNCTIONS:
                yield name
            case ast.Call(func=ast.Attribute(attr=name)) if name in CLOCKS:
                yield name


def test_it_has_no_io_clock_or_logging():
    assert "reasons.py" in [source.name for source in SOURCES]
    found = {source: list(impurities(source.read_text(), len(source.relative_to(ROOT).parts))) for source in SOURCES}
    assert {name: impure for name, impure in found.items() if impure} == {}


@pytest.mark.parametrize(
    "line", ["import logging", "from time import monotonic", "from ..agent import api", "datetime.now()", "open(path)"]
)
def test_each_kind_of_impurity_would_be_seen(line):
    assert list(impurities(line))

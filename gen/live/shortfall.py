"""Words what a shared object lacks of its patch. In a dump, `true` may be text and a field may have the wrong shape."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..core.documents import Json, put
from ..core.patches import Field, Patch
from ..core.taints import Taint
from .snapshot import Object


class Shortfall(NamedTuple):
    field: Field
    problem: str
    untolerated: tuple[Taint, ...] = ()


def of(live: Object, patch: Patch) -> Iterator[Shortfall]:
    obj: Json = {}
    for field in patch.fields:
        put(obj, field.path, _typed(live, field))
    for field in patch.missing(obj):
        found = _typed(live, field)
        if lacking := field.untolerated(obj):
            yield Shortfall(field, f"does not tolerate {', '.join(map(str, lacking))}", tuple(lacking))
        elif field.how == "append":
            yield Shortfall(field, f"lacks {', '.join(sorted(set(field.value) - set(found)))}")
        elif field.value is True:
            yield Shortfall(field, "is not true")
        else:
            yield Shortfall(field, f"is {found or 'not set'} and should be {field.value or 'empty'}")


def _typed(live: Object, field: Field) -> Any:
    """Return the object's value for a field, in the type that the API server would give."""
    setting = live.manifest
    for key in field.path:
        setting = setting[key]
    if field.how == "tolerate":
        return [{key: text for key, text in entry.texts.items() if text} for entry in setting]
    if field.how == "append":
        return [entry.text for entry in setting]
    return None if setting.data is None else setting.flag if isinstance(field.value, bool) else setting.text

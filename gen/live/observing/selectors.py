"""Label selectors and node affinity, which Kubernetes builds from the same requirements."""

import re
from typing import NamedTuple, Self

from ...core.documents import Json
from ..fields import TEXTS, Shape

EXPRESSIONS: Shape = [{"key!": str, "operator!": str, "values": [str]}]
LABEL_SELECTOR: Shape = {"matchLabels": TEXTS, "matchExpressions": EXPRESSIONS}

_INTEGER = re.compile("[+-]?[0-9]{1,19}")


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, expression: Json) -> Self:
        return cls(expression["key"], expression["operator"], tuple(expression.get("values", ())))

    def admits(self, value: str | None) -> bool:
        """Return whether the key may have this value. None stands for its absence."""
        match self.operator, self.values:
            case "In", _:
                return value in self.values
            case "NotIn", _:
                return value not in self.values
            case "Exists", _:
                return value is not None
            case "DoesNotExist", _:
                return value is None
            case "Gt" | "Lt", [bound] if value and _INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound):
                return int(value) > int(bound) if self.operator == "Gt" else int(value) < int(bound)
        return False

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator} {','.join(self.values)}".rstrip()


def requirements(selector: Json) -> tuple[Requirement, ...]:
    """Return all that a label selector, or a term of a node affinity, asks of labels."""
    exact = (Requirement(key, "In", (value,)) for key, value in selector.get("matchLabels", {}).items())
    return (*exact, *map(Requirement.from_json, selector.get("matchExpressions", ())))

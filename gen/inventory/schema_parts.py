"""The pieces from which the inventory's JSON Schema is built.

Three keywords are gpugen's own. `x-rule` names the rule that a bad value breaks, `x-form` says in words what a pattern
asks for, and `x-blank` is the help for a key that must not be blank, as that could mean "on" or "off".
"""

import re
from typing import Any

Schema = dict[str, Any]

EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"]
DURATION = "(?=.)([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?"
NAME = "[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
NAME_FORM = "at most 63 letters, digits, '-', '_' and '.', starting and ending with a letter or digit"
SUBDOMAIN = r"(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*"
SUBDOMAIN_FORM = "lower-case letters, digits, '-' and '.', starting and ending with a letter or digit"
QUALIFIED = rf"[a-z0-9]([a-z0-9.-]{{0,251}}[a-z0-9])?/{NAME}"
"""A resource's name with its domain."""


def as_dns_label(name: str) -> str:
    """Return a NAME, such as a pool's, in the letters that Kubernetes allows in any object's name."""
    return re.sub("[._]", "-", name.lower())


def typed(kind: str | list[str], description: str, **more: Any) -> Schema:
    return {"type": kind, **({"description": description} if description else {}), **more}


def text(description: str, pattern: str = "", form: str = "", rule: str = "", **more: Any) -> Schema:
    if pattern:
        more |= {"pattern": f"^(?:{pattern})$(?!\\n)", "x-form": form}  # Python's $ would let a final newline pass
    return typed("string", description, minLength=1) | more | ({"x-rule": rule} if rule else {})


def choice(description: str, choices: list[str], **more: Any) -> Schema:
    return typed("string", description, enum=choices, **more)


def number(description: str, minimum: int = 1, maximum: int = 1_000_000, **more: Any) -> Schema:
    return typed("integer", description, minimum=minimum, maximum=maximum) | more


def list_of(description: str, items: Schema, **more: Any) -> Schema:
    return typed("array", description, items=items) | more


def section(description: str, required: str = "", /, **properties: Schema) -> Schema:
    """Describe a mapping with fixed keys. `required` names some of them, with spaces between."""
    mapping = typed("object", description, properties=properties, additionalProperties=False)
    return mapping | ({"required": required.split()} if required else {})


def named(description: str, values: Schema, **more: Any) -> Schema:
    """Describe a mapping whose keys are names that the user picks."""
    names = text("", NAME, NAME_FORM, "invalid-name")
    return typed("object", description, propertyNames=names, additionalProperties=values, **more)


def object_name(description: str, **more: Any) -> Schema:
    return text(description, SUBDOMAIN, SUBDOMAIN_FORM, "invalid-name", **more)


def namespace(description: str, **more: Any) -> Schema:
    form = "at most 63 lower-case letters, digits and '-', starting and ending with a letter or digit"
    return text(description, "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", form, "invalid-name", **more)


def cpu(description: str, **more: Any) -> Schema:
    return text(
        description,
        r"[0-9]{1,7}m|[0-9]{1,4}|[0-9]{0,4}\.[0-9]{1,3}",
        "a number of cores, such as 2, 0.5 or 500m",
        **more,
    )


def memory(description: str, **more: Any) -> Schema:
    """Describe an amount of memory. A unit is required: Kubernetes reads 512 as bytes, and 512m as half a byte."""
    pattern = r"[0-9]{1,9}(\.[0-9]{1,3})?(k|Ki|[MGT]i?)"
    return text(description, pattern, "an amount with its unit, such as 512Mi or 2Gi", **more)


def word(description: str, **more: Any) -> Schema:
    return text(description, r"[!-~]{1,1000}", "one word of plain ASCII, without spaces", **more)


def duration(description: str, default: str) -> Schema:
    return text(description, DURATION, "a time with its unit, such as 90s, 45m or 1h30m", default=default)


def amount(description: str, *, of_bytes: bool = False) -> Schema:
    """Describe a quota. Bytes need a unit, as 64 or 64m for 64Gi would be accepted and admit nothing."""
    units, form = (
        ("[MGT]i?", "a size such as 512Gi") if of_bytes else ("m|k|Ki|[MGT]i?|", "a number such as 64 or 1.5Ti")
    )
    return text(
        description, rf"0|[0-9]{{1,6}}(\.[0-9]{{1,3}})?({units})|[0-9]{{1,3}}Pi?", form, type=["string", "number"]
    )


def shares(description: str) -> Schema:
    """Describe a mapping that `gen.shares` reads."""
    pattern, form = r"all|(100|[0-9]{1,2}(\.[0-9]{1,2})?)%", "a whole number, a percentage up to 100%, or all"
    share = text("", pattern, form, type=["integer", "string"], minimum=0, maximum=10**9)
    of_pool = share | {"type": ["integer", "string", "object"], "additionalProperties": share, "minProperties": 1}
    words = f"{description}: a count, a percentage (rounded down), `all`, or a mapping of these by resource."
    return named(words, of_pool, maxProperties=1000) | {"x-blank": "give a pool a share, as in `{training: 50%}`"}

"""Write the reference pages from the schema and the rules. With --check, fail if they are stale."""

import json
import sys
from pathlib import Path

from gen.inventory import schema
from gen.products import PRODUCTS

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by `make docs`. Edit {} instead. -->\n"
TYPE_WORDS = {"string": "text", "integer": "number", "boolean": "true or false", "array": "list", "object": "mapping"}


def inventory_page():
    lines = [NOTICE.format("gen/inventory/schema.py or gen/products/*/__init__.py"), "# Inventory keys\n"]
    lines.append("Every key of an inventory. [Inventories](inventories.md) has the rules of the format and its limits.")
    for path, section in sections("", schema.of(PRODUCTS)):
        lines += [f"\n## {f'`{path}`' if path else 'Top level'}\n"]
        lines += [section["description"] + "\n"] if "description" in section else []
        lines += ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
        required = section.get("required", ())
        for key, inner in section["properties"].items():
            default = f"`{json.dumps(inner['default']).strip(chr(34))}`" if "default" in inner else ""
            cells = [
                f"`{key}`",
                value_of(inner),
                "required" if key in required else default,
                inner.get("description", ""),
            ]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


def sections(path, node):
    """Each mapping with fixed keys, under the path by which users know it. Another project's are left out."""
    if "properties" in node:
        if not any("description" in inner for inner in node["properties"].values()):
            return
        yield path, node
    for key, inner in node.get("properties", {}).items():
        yield from sections(f"{path}.{key}".lstrip("."), inner)
    if "items" in node:
        yield from sections(f"{path}[]", node["items"])
    if isinstance(node.get("additionalProperties"), dict):
        yield from sections(f"{path}.NAME", node["additionalProperties"])


def value_of(node):
    if choices := node.get("enum") or node.get("items", {}).get("enum"):
        return ("list of " if "items" in node else "") + ", ".join(f"`{choice}`" for choice in choices)
    kinds = [node["type"]] if isinstance(node["type"], str) else node["type"]
    return "text" if "number" in kinds else ", ".join(TYPE_WORDS[kind] for kind in kinds)


def rules_page():
    lines = [NOTICE.format("gen/text/*.toml or gen/products/*/*.toml"), "# Rules\n"]
    lines.append("`gpugen explain RULE` prints the same texts. A rule marked waivable can be listed under `allow`.")
    for command in ("check", "verify"):
        lines.append(f"\n## From `gpugen {command}`")
        for rule in PRODUCTS.rules.values():
            if rule.command == command:
                kind = rule.severity.capitalize() + (", waivable" if rule.waivable else "")
                lines += [
                    f"\n### {rule.name}\n",
                    f"{kind}. {rule.summary}\n",
                    f"{rule.why}\n",
                    f"**Fix:** {rule.cure}",
                ]
    return "\n".join(lines) + "\n"


def main():
    for name, text in {"reference.md": inventory_page(), "rules.md": rules_page()}.items():
        if "--check" not in sys.argv:
            (DOCS / name).write_text(text, "utf-8")
        elif (DOCS / name).read_text("utf-8") != text:
            sys.exit(f"docs/{name} is stale. Run `make docs`.")


if __name__ == "__main__":
    main()

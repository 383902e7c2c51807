"""How much gpugen accepts. Each limit is far above real use and is checked before the work it would cause."""

import json

FILE_BYTES = 4 * 1024 * 1024
INVENTORY_NESTING = 32
VALUES_PER_FILE = 200_000
"""Counted with every alias expanded."""
CHARACTERS_PER_VALUE = 128
"""A longer text counts as several values. Otherwise aliases of it could use any amount of memory."""
SCHEMA_MISTAKES = 1_000
"""A file with more mistakes is not an inventory, and finding a suggestion for each would take minutes."""
EXTENDED_FILES = 32
OUT_OF_SERVICE = 1_000
NODES_PER_CLUSTER = 50_000
GPUS_PER_NODE = 128

CONFIG_MAP_BYTES = 245_000
"""Client-side apply copies an object into an annotation, and annotations hold 256 KiB."""
MEMBER_CONFIG_MAPS = 16
DUMP_BYTES = 1024**3
DUMP_NESTING = 200
DUMP_ALIASED_VALUES = 1_000_000
"""What a YAML file's aliases may add once they are expanded."""
SMI_BYTES = 16 * 1024**2

USAGE_DAYS = 731
DAY_BYTES = 256 * 1024**2
"""A saved day of 1,000 GPUs is under 1 MB."""
TOKEN_CHARACTERS = 65_536


def applied_bytes(data: object) -> int:
    """Return the size of the data in that annotation. Go's JSON writes `<`, `>` and `&` as six characters each."""
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode()) + 5 * sum(map(text.count, "<>&"))

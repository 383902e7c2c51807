"""How large a dump may be. 5,000 full-size Nodes are about 200 MB, nest 7 deep and hold no aliases."""

DUMP_BYTES = 1024**3
NESTING = 200
ALIASED_VALUES = 1_000_000
"""What a YAML file's aliases may add once they are expanded."""
SMI_BYTES = 16 * 1024**2

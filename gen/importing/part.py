"""What a product adds to `import`."""

from collections.abc import Callable
from typing import NamedTuple

from ..observe.cluster import Observation
from .draft import Draft, Notes
from .operators import Operators


class Part(NamedTuple):
    """What a product's `live` module exports for `import`."""

    imported: Callable[[Observation, Operators, Notes], object] = lambda seen, operators, notes: None
    """Gives the product's section as plain data, which is left out if empty."""
    offered: Callable[[Observation, Draft], object] = lambda seen, draft: None
    """In place of `imported`, for a section that refers to the pools or to an earlier product's section."""

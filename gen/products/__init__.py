"""One folder for each thing that gpugen configures. `templates/` mirrors it.

A folder's `__init__` declares its `PRODUCT`. It also has a module for each stage in which the product takes
part: `inventory`, `render`, `review` or `live`. Each exports a `PART` of its stage's type, and is imported when needed.
"""

import functools
import importlib.util
from collections.abc import Iterable
from typing import Any

from ..inventory.product import Product

NAMES = (
    "nvidia",
    "amd",
    "machines",
    "cloudpak",
    "scheduler",
    "monitoring",
    "conductor",
    "kueue",
    "profiles",
    "quotas",
)
PRODUCTS: dict[str, Product] = {name: importlib.import_module(f".{name}", __name__).PRODUCT for name in NAMES}
SHARED = tuple(shared for product in PRODUCTS.values() for shared in product.shared)


def parts(stage: str, names: Iterable[str] = NAMES) -> dict[str, Any]:
    """Return the `PART` of each of these products that has one for the stage, by the product's name."""
    return {name: part for name in names if (part := _part(f"{__name__}.{name}.{stage}"))}


@functools.cache
def _part(module: str) -> Any:
    return importlib.import_module(module).PART if importlib.util.find_spec(module) else None

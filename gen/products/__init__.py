"""One folder for each thing that gpugen configures. `templates/` mirrors it.

A folder's `__init__` declares its `PRODUCT`. It also has a module for each stage in which the product takes
part: `inventory`, `render`, `review` or `live`. Each exports a `PART` of its stage's type, and is imported when needed.
"""

from ..model.products import Products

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
PRODUCTS = Products(__name__, NAMES)

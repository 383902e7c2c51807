"""One folder for each thing that gpugen configures. `templates/` mirrors it.

A folder's `__init__` declares its `PRODUCT`. It also has a module for each stage in which the product takes
part: `inventory`, `render`, `review` or `live`. Each is imported when needed, and exports its stage's `Part`.
`live` may export three: one for `verify`, one for `import`, and the `Task` that it has in the agent.
"""

from ..model.products import Products

NAMES = (
    "nvidia",
    "drivers",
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

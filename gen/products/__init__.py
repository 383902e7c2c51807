"""One folder for each thing that gpugen configures. `templates/` mirrors it.

To add a product, make its folders and add its name below. Only `__init__` is required.

    __init__   `PRODUCT` (model/products.py): its key, its schema, and the kinds that it owns, patches and reads.
               Every command imports it.
    render     `PART` (model/part.py): its reader, checks, files and patches. Their rules are in `check.toml`.
               `check` and `render` import it only if an inventory uses the product.
    review     `PART` (views/part.py) for `show`, `plan` and `verify`, whose rules are in `verify.toml`. It may also
               have an `Importer` (importing/), and a `Task` (observe/cluster.py). `check` and `render` never import it.

The AppProject's kinds, the choices of `ownedInGit`, the agent's rights and what commands fetch all follow from
`PRODUCT`. For a kind that the product owns, set its `resource` and start its template with the macro `owned`.

Three things need more. Rights on a namespaced object need a Role, as in templates/amd/objects.yaml.j2. `verify`
compares a ConfigMap's entries only as `config_maps` says. Work on the cluster that is not a patch is a task in
agent/tasks, which the agent must call.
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

"""What a product adds to `plan` and `show`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..analysis.rendered import Pair
from ..model.cluster import Cluster
from ..model.placement import Offer
from ..model.products import Products
from ..observe.cluster import Observation, Source
from .plan.changes import Change
from .plan.state import State

EVERY_KEY = ("*",)
"""The value of `Part.covered_keys` for a section whose keys are names that the user picks."""


class Lines(list[str]):
    """A field of a listing's row that is shown with one item on each line."""


class Listing(NamedTuple):
    """A product's queues, profiles or the like. `show` prints them as a table, and names them under their pools."""

    headings: Mapping[str, str]
    """The heading for each field that is shown. Every row has a `name` and `pools`."""
    rows: Sequence[Mapping[str, Any]]


class Part(NamedTuple):
    """What a product's `review` module exports. Without one, `plan` compares the section key by key."""

    changes: Callable[[State, State], Iterable[Change]] = lambda before, after: ()
    settings: Callable[[Cluster], Iterable[tuple[str, Any]]] = lambda _: ()
    """Further values to compare, each under its name in words."""
    covered_keys: tuple[str, ...] = ()
    """The keys of the section or of a pool that `changes` and `settings` cover, so they are not compared again."""
    listing: Callable[[Cluster], Listing] | None = None
    on_cluster: Callable[[Cluster, Observation, Source], Iterable[Change]] = lambda cluster, seen, source: ()
    """For the plan against a cluster: what the product's objects will mean for the workloads there."""
    on_objects: Callable[[Cluster, Sequence[Pair]], Iterable[Change]] = lambda cluster, pairs: ()
    """For the same plan: warnings about how the sync changes the product's objects."""
    queue_labels: Callable[[Cluster, Offer], Mapping[str, Mapping[str, str]]] = lambda cluster, offer: {}
    """For `pod`: the queues that have a share of the offer, each with the labels that submit a pod to it."""


def parts(products: Products) -> dict[str, Part]:
    """Return the parts of unused products too, as a section that has been removed is a change."""
    return products.parts("review", Part)

"""The GPU catalogue: `catalog.json`, plus whatever an inventory adds or corrects in the same format."""

import functools
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from ...core.kube.drivers import Support
from ...text.wording import listing, quoted
from .mig import Geometry, Mix
from .partitions import Mode

# Branches: the "CUDA Toolkit, Driver, and Architecture Matrix" of NVIDIA's Data Center Drivers manual. It gives the
# last. The first is that of the architecture's first CUDA release, but see `_FIRST_BRANCHES`.
# Modules: NVIDIA's driver installation guide, and the GPU operator's page on platform support.
ARCHITECTURES = {
    "Kepler": Support(last=470, modules="proprietary"),
    "Maxwell": Support(last=580, modules="proprietary"),
    "Pascal": Support(last=580, modules="proprietary"),
    "Volta": Support(last=580, modules="proprietary"),
    "Turing": Support(first=410),
    "Ampere": Support(first=450),
    "Ada": Support(first=520),
    "Hopper": Support(first=520),
    "Grace-Hopper": Support(first=520, modules="open"),
    "Blackwell": Support(first=570, modules="open"),
}
# Models that came later than their architecture: the first branch whose table of GPUs, in the README of
# NVIDIA/open-gpu-kernel-modules, has their PCI id. That table can lag a release, and names the H200s, GH200-144GB
# and H20-NVL16 only after 535, so they get their siblings' branch. The MIG User Guide confirms the H20 and the B300.
_FIRST_BRANCHES = {
    **dict.fromkeys(("L2", "L20", "L40S", "H100-NVL", "H800-NVL", "H20", "H20-3e", "H20-NVL16"), 535),
    **dict.fromkeys(("GH200-96GB", "GH200-144GB", "H200", "H200-NVL"), 535),
    **dict.fromkeys(("B300", "GB300"), 580),
}
_MPS_REPLICAS = 48
_IDENTITY = ("aliases", "products", "pciIds", "note")
"""The keys that `like` does not copy."""


class GpuModel(NamedTuple):
    """One entry of the catalogue."""

    name: str
    vendor: str = "nvidia"
    architecture: str | None = None
    memory_gb: int | None = None
    aliases: tuple[str, ...] = ()
    products: tuple[str, ...] = ()
    """Values of `nvidia.com/gpu.product` or `amd.com/gpu.product-name`."""
    pci_ids: tuple[str, ...] = ()
    mig: Geometry | None = None
    stock_gaps: frozenset[str] = frozenset()
    """Stock names for which NVIDIA's own config file is wrong or does nothing on this model."""
    mps_replicas: int = _MPS_REPLICAS
    profiling: bool = True
    """Whether DCGM has its `PROF` fields for this model."""
    compute_dies: int = 1
    partitions: tuple[Mode, ...] = ()
    note: str = ""
    source: str = ""

    @classmethod
    def from_entry(cls, name: str, entry: Mapping[str, Any]) -> Self:
        """Return the model that an entry describes. Raise ValueError if the entry contradicts itself."""
        vendor = entry.get("vendor", "nvidia")
        for key, owner in (("migProfiles", "nvidia"), ("architecture", "nvidia"), ("partitions", "amd")):
            if entry.get(key) and vendor != owner:
                raise ValueError(f"{key} needs `vendor: {owner}`")
        modes = {text: Mode.parse(text) for text in entry.get("partitions", ())}
        if unknown := [text for text, mode in modes.items() if not mode]:
            raise ValueError(f"{unknown[0]} is not a pair of modes such as CPX/NPS4")
        if modes and "computeDies" not in entry:
            raise ValueError("partitions needs computeDies, the number of devices that CPX makes of one GPU")
        profiles = tuple(profile.lower() for profile in entry.get("migProfiles", ()))
        return cls(
            name=name,
            vendor=vendor,
            architecture=entry.get("architecture"),
            memory_gb=entry.get("memoryGB"),
            aliases=tuple(entry.get("aliases", ())),
            products=tuple(entry.get("products", ())),
            pci_ids=tuple(pci_id.upper() for pci_id in entry.get("pciIds", ())),
            mig=_geometry(profiles) if profiles else None,
            stock_gaps=frozenset(entry.get("stockGaps", ())),
            mps_replicas=entry.get("mpsReplicas", _MPS_REPLICAS),
            profiling=entry.get("profiling", True),
            compute_dies=entry.get("computeDies", 1),
            partitions=tuple(filter(None, modes.values())),
            note=entry.get("note", ""),
            source=entry.get("source", ""),
        )

    @property
    def drivers(self) -> Support:
        """The drivers that run it. Any is taken to, if its architecture is unknown."""
        support = ARCHITECTURES.get(self.architecture or "", Support())
        return support._replace(first=_FIRST_BRANCHES.get(self.name, support.first))

    def stock_name(self, mix: Mix | None) -> str | None:
        """Return the stock name for this mix on every GPU. A model without a PCI id has none."""
        stock = self.mig.stock if self.mig and self.pci_ids else {}
        return next((name for name, stock_mix in stock.items() if stock_mix == mix), None)


_geometry = functools.cache(Geometry.from_names)


class Catalog:
    def __init__(self, models: dict[str, GpuModel], entries: dict[str, dict[str, Any]]) -> None:
        self._models = models
        self._entries = entries
        """What each model was made from, for `amended` to start with."""

    @functools.cached_property
    def _spellings(self) -> dict[str, GpuModel]:
        others = {_key(text): model for model in self for text in (*model.products, *model.aliases)}
        return others | {_key(model.name): model for model in self}

    def __iter__(self) -> Iterator[GpuModel]:
        return iter(self._models.values())

    def find(self, text: str) -> GpuModel | None:
        """Return a model by name, alias or product label, in any case, with or without the vendor's prefix."""
        if text in self._models:
            return self._models[text]
        key = _key(text)
        if key in self._spellings:
            return self._spellings[key]
        if len(self.family(text)) > 1:
            return None  # "H100" must not become the 94 GB card whose label happens to be NVIDIA-H100
        return next((model for known, model in self._spellings.items() if _bare(known) == _bare(key)), None)

    def family(self, text: str) -> list[GpuModel]:
        """Return the models whose names start with this one, such as both sizes of A100."""
        return [model for model in self if _key(model.name).startswith(_bare(_key(text)) + "-")]

    def meant_by(self, text: str) -> list[GpuModel]:
        """Return the models that a loose name such as `a100`, `rtx4000ada` or `nvidia-h100-mega-80gb` can mean.

        Names of cards differ by one character, so likeness proves nothing: the designation itself must match.
        """
        if unspaced := [model for model in self if _letters(model.name) == _letters(text)]:
            return unspaced
        words, size = _designation(text)
        models = [model for model in self if _designates(words, model.name)]
        return [model for model in models if size and model.memory_gb == size] or models

    def objection(self, text: str) -> str:
        """Say why `find` does not know this name."""
        return f"{quoted(text)} {'could be several models' if len(self.family(text)) > 1 else 'is not a known model'}"

    def advice(self, text: str) -> str:
        """Say what to write in place of a name that `find` does not know."""
        if models := self.meant_by(text):
            return f"did you mean {listing((model.name for model in models), 'or')}?"
        return "see `gpugen gpus` for the models, or describe yours under `catalog`"

    def amended(self, name: str, changes: Mapping[str, Any]) -> "Catalog":
        """Return a copy with one model added or corrected. Raise ValueError as `GpuModel.from_entry` does."""
        known = self.find(name)
        name = known.name if known else name
        entry = dict(self._entries.get(name, {}))
        if "like" in changes:
            template = self.find(changes["like"])
            if not template:
                raise ValueError(f"there is no model {changes['like']} to be like")
            entry |= {key: value for key, value in self._entries[template.name].items() if key not in _IDENTITY}
        entry |= {"source": "the inventory", **changes}
        model = GpuModel.from_entry(name, entry)
        if model.mig and not (known and (known.mig, known.pci_ids) == (model.mig, model.pci_ids)):
            entry["stockGaps"] = list(model.mig.stock)  # NVIDIA's file knows nothing of this geometry on these ids
        return Catalog(self._models | {name: GpuModel.from_entry(name, entry)}, self._entries | {name: entry})


def _key(text: str) -> str:
    return re.sub(r"[\s_-]+", "-", text.strip().casefold())


def _bare(key: str) -> str:
    return re.sub(r"^(nvidia-|tesla-|amd-|instinct-)+", "", key)


def _letters(text: str) -> str:
    """Return a name without its prefix, its separators and doubled letters, which no two models differ by."""
    return re.sub(r"([a-z])\1+", r"\1", _bare(_key(text)).replace("-", ""))


# Words for a brand, a form factor or a cloud's variant, which do not tell one model from another.
_INCIDENTAL = (
    r"nvidia|tesla|geforce|amd|instinct|gpu|gb|pcie|sxm[0-9]?|oam|hbm[0-9]e?|nvlink|ib|mega|vws"
    r"|blackwell|generation|server|edition"
)
_SIZE = r"([0-9]{1,3})(g|gb|gib|bg)"


def _designation(text: str) -> tuple[set[str], int | None]:
    """Return the words that tell a model from others, and the memory size that the name gives, if it does."""
    words = [word for word in _key(text[:200]).split("-") if not re.fullmatch(_INCIDENTAL, word)]
    words = [f"{word}gb" if word.isdecimal() and len(word) < 4 else word for word in words]
    sizes = {word: int(match[1]) for word in words if (match := re.fullmatch(_SIZE, word))}
    return set(words) - sizes.keys(), next(iter(sizes.values()), None)


def _designates(words: set[str], name: str) -> bool:
    """Return whether the words are all among the name's, and one of them is a number such as `a100` or `6000`."""
    return words <= _designation(name)[0] and any(re.search("[0-9]", word) for word in words)


@functools.cache
def builtin() -> Catalog:
    """Return gpugen's own catalogue. It is JSON because every command reads it, and YAML takes fifty times as long."""
    entries = json.loads(Path(__file__).with_name("catalog.json").read_bytes())["models"]
    return Catalog({name: GpuModel.from_entry(name, entry) for name, entry in entries.items()}, entries)

"""The built-in catalogue against NVIDIA's own config, and an inventory's `catalog`."""

import json
from pathlib import Path

import jsonschema
import pytest

from gen.inventory import schema
from gen.model.hardware import catalog
from gen.products import PRODUCTS
from tests.harness.tools import upstream
from tests.overlay import documents

MIG_MODELS = [model for model in catalog.builtin() if model.mig]


@pytest.fixture(scope="module")
def nvidias_configs():
    [config_map] = documents(upstream("nvidia/default-mig-parted-config.yaml").read_text())
    configs = documents(config_map["data"]["config.yaml"])[0]["mig-configs"]
    del configs["all-disabled"]
    return configs


def filtered_ids(entry):
    filters = entry.get("device-filter", [])
    return [text[2:6].upper() for text in ([filters] if isinstance(filters, str) else filters)]


def test_every_entry_of_nvidias_config_is_a_stock_layout(nvidias_configs):
    for name, entries in nvidias_configs.items():
        for entry in entries:
            meant = [m for m in MIG_MODELS if name in m.mig.stock and m.mig.stock[name].slices == entry["mig-devices"]]
            assert meant, name
            for pci_id in filtered_ids(entry):
                assert any(pci_id in model.pci_ids for model in meant), (name, pci_id)


@pytest.mark.parametrize("model", MIG_MODELS, ids=lambda model: model.name)
def test_the_gaps_are_exactly_where_nvidias_config_differs(nvidias_configs, model):
    def applied(name, pci_id):
        entries = [entry for entry in nvidias_configs.get(name, ()) if pci_id in (filtered_ids(entry) or [pci_id])]
        return entries[-1]["mig-devices"] if entries else None

    stock = model.mig.stock.items()
    assert model.stock_gaps == {
        name for name, mix in stock for id_ in model.pci_ids if applied(name, id_) != mix.slices
    }


def test_every_entry_is_in_the_format_of_an_inventorys_and_names_a_source():
    file = json.loads(Path(catalog.__file__).with_suffix(".json").read_text())
    for entry in file["models"].values():
        jsonschema.Draft202012Validator(schema.at(schema.of(PRODUCTS), "catalog", "*")).validate(entry)
        assert entry["source"] in file["sources"]


def test_every_spelling_finds_its_own_model():
    models = catalog.builtin()
    for model in models:
        for spelling in (model.name, *model.aliases, *model.products):
            assert models.find(spelling) is models.find(spelling.lower()) is model


@pytest.mark.parametrize(
    ("typed", "name"),
    [("Tesla T4", "T4"), ("A100-SXM4-40GB", "A100-40GB"), ("AMD Instinct MI300X", "MI300X"), ("H100", None)],
)
def test_a_vendors_prefix_is_optional_but_a_size_is_never_guessed(typed, name):
    assert getattr(catalog.builtin().find(typed), "name", None) == name


def test_a_new_model_gets_a_mig_file_as_nvidias_lacks_it(overlay):
    rendered = overlay("""
        catalog:
          X9: {pciIds: [2e10], migProfiles: [1g.8gb, 2g.16gb, 4g.32gb]}
        pools:
          a: {gpu: x9, gpusPerNode: 2, nodes: [n1], mig: all-2g.16gb}
    """)
    assert rendered.json("nodes/a.json")["resources"] == {"nvidia.com/gpu": 4}
    assert rendered.spec("patches/clusterpolicy.json")["migManager"]["config"]["name"] == "gpugen-mig-config"
    balanced = rendered.json("configs/mig.json")["mig-configs"]["all-balanced"]
    assert [each["mig-devices"] for each in balanced if "0x2E1010DE" in each["device-filter"]] == [
        {"1g.8gb": 2, "2g.16gb": 1}
    ]


def test_like_copies_the_geometry_but_not_the_identity(overlay):
    pool = overlay("""
        catalog: {Ours: {like: H100-80GB}}
        pools: {a: {gpu: Ours, gpusPerNode: 1, nodes: [n1], mig: all-3g.40gb}}
    """).json("nodes/a.json")
    assert (pool["resources"], pool["hardware"]["products"]) == ({"nvidia.com/gpu": 2}, [])


def test_a_correction_holds_for_its_own_cluster_only(write, findings):
    pools = "version: 1\npools: {a: {gpu: MI350X, gpusPerNode: 8, nodes: [n1], partition: CPX/NPS4}}\n"
    write({"inventories/a.yaml": pools + "catalog: {mi350x: {partitions: [CPX/NPS4]}}", "inventories/b.yaml": pools})
    assert [(finding.file, finding.rule) for finding in findings()] == [("inventories/b.yaml", "invalid-partition")]


@pytest.mark.parametrize(
    "entry",
    [
        "{migProfiles: [1g.10gb]}",
        "{migProfiles: [5g.10gb, 7g.80gb]}",
        "{migProfiles: [big]}",
        "{partitions: [CPX/NPS1]}",
        "{memoryGB: lots}",
        "{vendor: amd, migProfiles: [], partitions: [CPX/NPS1]}",
    ],
)
def test_a_bad_entry_is_one_finding_though_a_pool_uses_it(check, entry):
    [finding] = check(f"""
        catalog: {{nvidia-a100-sxm4-80gb: {entry}}}
        pools: {{a: {{gpu: A100-80GB, gpusPerNode: 1, nodes: [n1], mig: all-1g.11gb}}}}
    """)
    assert finding.line == 1


@pytest.mark.parametrize(
    ("name", "too_old", "oldest"),
    [("H200", "525.147.05", "535.161.08"), ("L40S", "520.61.05", "535.104.05"), ("B300", "570.211.01", "580.82.07")],
)
def test_a_late_model_needs_a_later_driver_than_its_architecture(name, too_old, oldest):
    [support] = [model.drivers for model in catalog.builtin() if model.name == name]
    assert (support.has_branch(too_old), support.has_branch(oldest)) == (False, True)

"""The NVIDIA models that can be simulated."""

from dataclasses import dataclass

# (compute slices, memory slices, most on one GPU), in the order of each model's profile names.
SHAPES = ((1, 1, 7), (1, 2, 4), (2, 2, 3), (3, 4, 2), (4, 4, 1), (7, 8, 1))


@dataclass(frozen=True)
class Model:
    product: str
    pci_id: str
    mebibytes: int
    family: str
    profile_names: str = ""

    @property
    def profiles(self):
        shapes = dict(zip(self.profile_names.split(), SHAPES, strict=False))
        return shapes | {f"{name}+me": (1, 1, 1) for name in list(shapes)[:1]}

    @property
    def device_filter(self):
        return f"0x{self.pci_id}10DE"

    def fits(self, mix):
        profiles = self.profiles
        return (
            all(count <= profiles[name][2] for name, count in mix.items())
            and sum(count * profiles[name][0] for name, count in mix.items()) <= 7
            and sum(count * profiles[name][1] for name, count in mix.items()) <= 8
        )

    def slice_mebibytes(self, profile):
        return self.mebibytes * self.profiles[profile][1] // 8 - 256


SET_40 = "1g.5gb 1g.10gb 2g.10gb 3g.20gb 4g.20gb 7g.40gb"
SET_80 = "1g.10gb 1g.20gb 2g.20gb 3g.40gb 4g.40gb 7g.80gb"
SET_141 = "1g.18gb 1g.35gb 2g.35gb 3g.71gb 4g.71gb 7g.141gb"

MODELS = {
    "A100-40GB": Model("NVIDIA-A100-SXM4-40GB", "20B0", 40960, "ampere", SET_40),
    "A100-80GB": Model("NVIDIA-A100-SXM4-80GB", "20B2", 81920, "ampere", SET_80),
    "H100-80GB": Model("NVIDIA-H100-80GB-HBM3", "2330", 81559, "hopper", SET_80),
    "H200": Model("NVIDIA-H200", "2335", 143771, "hopper", SET_141),
    "V100-32GB": Model("Tesla-V100-SXM2-32GB", "1DB5", 32768, "volta"),
    "T4": Model("Tesla-T4", "1EB8", 15360, "turing"),
    "L4": Model("NVIDIA-L4", "27B8", 23034, "ada-lovelace"),
    "L40S": Model("NVIDIA-L40S", "26B9", 46068, "ada-lovelace"),
}

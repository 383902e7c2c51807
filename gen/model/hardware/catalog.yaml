# The GPU catalogue. An inventory's `catalog` takes entries in the format of `models`; see `gpugen schema`.

sources:
  # Ids and product names: the GPU table of NVIDIA/open-gpu-kernel-modules (df1c9a3d), spelt as GPU Feature Discovery
  # labels them. Profiles: the MIG User Guide and the default mig-parted config of NVIDIA/gpu-operator (a22dbf67).
  - &nvidia-mig NVIDIA's MIG User Guide, gpu-operator and open-gpu-kernel-modules
  - &nvidia NVIDIA's open-gpu-kernel-modules and gpu-operator
  # Ids and names: as above, and pci.ids for cards before Turing. Memory: NVIDIA's data sheets. No card here is in the
  # MIG User Guide's table of supported GPUs. `profiling`: etc/default-counters.csv of NVIDIA/dcgm-exporter (d5e5f510).
  - &nvidia-other NVIDIA's open-gpu-kernel-modules and data sheets, and pci.ids
  # Architectures, for all three: the chip that pci.ids (2023-04-11) names for the id, such as GV100 or AD102. A later
  # model has that of its series, which its name gives and the range of its id confirms.
  # Ids: ROCm/gpu-operator (6df13c17). Dies: mi_gpu_spec.yaml of ROCm/rocm-systems (0027bd33).
  - &amd AMD's gpu-operator, amd-smi documentation and GPU specifications

# A profile's shape follows from its size against the last one, which fills the GPU.
profileSets:
  - &set40 [1g.5gb, 1g.5gb+me, 1g.10gb, 2g.10gb, 3g.20gb, 4g.20gb, 7g.40gb]
  - &set80 [1g.10gb, 1g.10gb+me, 1g.20gb, 2g.20gb, 3g.40gb, 4g.40gb, 7g.80gb]
  - &set94 [1g.12gb, 1g.12gb+me, 1g.24gb, 2g.24gb, 3g.47gb, 4g.47gb, 7g.94gb]
  - &set96 [1g.12gb, 1g.12gb+me, 1g.24gb, 2g.24gb, 3g.48gb, 4g.48gb, 7g.96gb]
  - &set141 [1g.18gb, 1g.18gb+me, 1g.35gb, 2g.35gb, 3g.71gb, 4g.71gb, 7g.141gb]
  - &set144 [1g.18gb, 1g.18gb+me, 1g.36gb, 2g.36gb, 3g.72gb, 4g.72gb, 7g.144gb]
  - &set180 [1g.23gb, 1g.23gb+me, 1g.45gb, 2g.45gb, 3g.90gb, 4g.90gb, 7g.180gb]
  - &set186 [1g.23gb, 1g.23gb+me, 1g.47gb, 2g.47gb, 3g.93gb, 4g.93gb, 7g.186gb]
  - &set189 [1g.24gb, 1g.24gb+me, 1g.47gb, 2g.47gb, 3g.95gb, 4g.95gb, 7g.189gb]
  - &set269 [1g.34gb, 1g.34gb+me, 1g.67gb, 2g.67gb, 3g.135gb, 4g.135gb, 7g.269gb]
  - &set278 [1g.35gb, 1g.35gb+me, 1g.70gb, 2g.70gb, 3g.139gb, 4g.139gb, 7g.278gb]
  - &a30 [1g.6gb, 1g.6gb+me, 2g.12gb, 2g.12gb+me, 4g.24gb]
  - &rtx6000 [1g.24gb, 1g.24gb+gfx, 1g.24gb-me, 1g.24gb+me, 1g.24gb+me.all,
              2g.48gb, 2g.48gb+gfx, 2g.48gb-me, 2g.48gb+me.all, 4g.96gb, 4g.96gb+gfx]
  - &rtx5000 [1g.24gb, 1g.24gb+gfx, 1g.24gb-me, 1g.24gb+me, 1g.24gb+me.all, 2g.48gb, 2g.48gb+gfx]
  - &rtx4500 [1g.16gb, 1g.16gb+gfx, 1g.16gb-me, 1g.16gb+me.all, 2g.32gb, 2g.32gb+gfx]

models:
  A30:
    architecture: Ampere
    memoryGB: 24
    pciIds: ["20B7"]
    products: [NVIDIA-A30]
    migProfiles: *a30
    aliases: [A30-24GB]
    source: *nvidia-mig
  A100-40GB:
    architecture: Ampere
    memoryGB: 40
    pciIds: ["20B0", "20B1", "20F1"]
    products: [NVIDIA-A100-SXM4-40GB, NVIDIA-A100-PCIE-40GB, NVIDIA-A100-PG509-200]
    migProfiles: *set40
    source: *nvidia-mig
  A100-80GB:
    architecture: Ampere
    memoryGB: 80
    pciIds: ["20B2", "20B5"]
    products: [NVIDIA-A100-SXM4-80GB, NVIDIA-A100-80GB-PCIe]
    migProfiles: *set80
    source: *nvidia-mig
  A800-40GB:
    architecture: Ampere
    memoryGB: 40
    pciIds: ["20F6"]
    products: [NVIDIA-A800-40GB-Active]
    migProfiles: *set40
    source: *nvidia-mig
  A800-40GB-SXM:
    architecture: Ampere
    memoryGB: 40
    pciIds: ["20BD"]
    products: [NVIDIA-A800-SXM4-40GB]
    migProfiles: *set40
    stockGaps: [all-balanced, all-1g.10gb]
    source: *nvidia-mig
  A800-80GB:
    architecture: Ampere
    memoryGB: 80
    pciIds: ["20F3", "20F5"]
    products: [NVIDIA-A800-SXM4-80GB, NVIDIA-A800-80GB-PCIe, NVIDIA-A800-80GB-PCIe-LC]
    migProfiles: *set80
    source: *nvidia-mig
  H100-80GB:
    architecture: Hopper
    memoryGB: 80
    pciIds: ["2330", "2331"]
    products: [NVIDIA-H100-80GB-HBM3, NVIDIA-H100-PCIe]
    migProfiles: *set80
    aliases: [H100-SXM]
    source: *nvidia-mig
  H100-NVL:
    architecture: Hopper
    memoryGB: 94
    pciIds: ["2321"]
    products: [NVIDIA-H100-NVL]
    migProfiles: *set94
    source: *nvidia-mig
  H100-94GB:
    architecture: Hopper
    memoryGB: 94
    pciIds: ["2339"]
    products: [NVIDIA-H100]
    migProfiles: *set94
    stockGaps: [all-balanced]
    source: *nvidia-mig
  H100-96GB:
    architecture: Hopper
    memoryGB: 96
    pciIds: ["233D"]
    migProfiles: *set96
    note: Its product label is unconfirmed.
    source: *nvidia-mig
  H800:
    architecture: Hopper
    memoryGB: 80
    pciIds: ["2322", "2324"]
    products: [NVIDIA-H800, NVIDIA-H800-PCIe]
    migProfiles: *set80
    aliases: [H800-80GB]
    source: *nvidia-mig
  H800-NVL:
    architecture: Hopper
    memoryGB: 94
    pciIds: ["233A"]
    products: [NVIDIA-H800-NVL]
    migProfiles: *set94
    aliases: [H800-94GB]
    source: *nvidia-mig
  H20:
    architecture: Hopper
    memoryGB: 96
    pciIds: ["2329"]
    products: [NVIDIA-H20]
    migProfiles: *set96
    aliases: [H20-96GB]
    source: *nvidia-mig
  H20-3e:
    architecture: Hopper
    pciIds: ["232C"]
    products: [NVIDIA-H20-3e]
    note: Its memory and MIG profiles are unconfirmed.
    source: *nvidia
  H20-NVL16:
    architecture: Hopper
    pciIds: ["230E"]
    products: [NVIDIA-H20-NVL16]
    note: Its memory and MIG profiles are unconfirmed.
    source: *nvidia
  PG506-96GB:
    architecture: Ampere
    memoryGB: 96
    pciIds: ["20B6"]
    products: [NVIDIA-PG506-232]
    migProfiles: *set96
    source: *nvidia-mig
  GH200-96GB:
    architecture: Grace-Hopper
    memoryGB: 96
    pciIds: ["2342"]
    products: [NVIDIA-GH200-480GB, NVIDIA-GH200-120GB]
    migProfiles: *set96
    note: The number in its product label is not GPU memory.
    source: *nvidia-mig
  GH200-144GB:
    architecture: Grace-Hopper
    memoryGB: 144
    pciIds: ["2348"]
    products: [NVIDIA-GH200-144G-HBM3e]
    migProfiles: *set144
    source: *nvidia-mig
  H200:
    architecture: Hopper
    memoryGB: 141
    pciIds: ["2335"]
    products: [NVIDIA-H200]
    migProfiles: *set141
    aliases: [H200-141GB]
    source: *nvidia-mig
  H200-NVL:
    architecture: Hopper
    memoryGB: 141
    pciIds: ["233B"]
    products: [NVIDIA-H200-NVL]
    migProfiles: *set141
    stockGaps: [all-1g.35gb]
    source: *nvidia-mig
  B200:
    architecture: Blackwell
    memoryGB: 180
    pciIds: ["2901"]
    products: [NVIDIA-B200]
    migProfiles: *set180
    aliases: [B200-180GB]
    source: *nvidia-mig
  GB200:
    architecture: Blackwell
    memoryGB: 186
    pciIds: ["2941"]
    products: [NVIDIA-GB200]
    migProfiles: *set186
    aliases: [GB200-186GB]
    note: Some report the profiles of GB200-189GB under the same id.
    source: *nvidia-mig
  GB200-189GB:
    architecture: Blackwell
    memoryGB: 189
    pciIds: ["2941"]
    migProfiles: *set189
    stockGaps: [all-balanced, all-1g.24gb]
    note: Its nodes are labelled NVIDIA-GB200; `nvidia-smi mig -lgip` tells the two apart.
    source: *nvidia-mig
  B300:
    architecture: Blackwell
    memoryGB: 269
    pciIds: ["3182"]
    products: [NVIDIA-B300-SXM6-AC]
    migProfiles: *set269
    note: Sold as 288 GB.
    source: *nvidia-mig
  GB300:
    architecture: Blackwell
    memoryGB: 278
    pciIds: ["31C2"]
    products: [NVIDIA-GB300]
    migProfiles: *set278
    note: Sold as 288 GB.
    source: *nvidia-mig
  RTX-PRO-6000:
    architecture: Blackwell
    memoryGB: 96
    pciIds: ["2BB5"]
    products: [NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition]
    migProfiles: *rtx6000
    aliases: [RTX-PRO-6000-96GB]
    source: *nvidia-mig
  RTX-PRO-6000-Workstation:
    architecture: Blackwell
    memoryGB: 96
    pciIds: ["2BB1", "2BB4"]
    products:
      - NVIDIA-RTX-PRO-6000-Blackwell-Workstation-Edition
      - NVIDIA-RTX-PRO-6000-Blackwell-Max-Q-Workstation-Edition
    migProfiles: *rtx6000
    stockGaps: [all-balanced]
    note: MIG needs compute display mode and a recent vBIOS.
    source: *nvidia-mig
  RTX-PRO-5000:
    architecture: Blackwell
    memoryGB: 48
    pciIds: ["2BB3"]
    products: [NVIDIA-RTX-PRO-5000-Blackwell]
    migProfiles: *rtx5000
    stockGaps: [all-1g.24gb, all-1g.24gb.gfx, all-1g.24gb-me, all-2g.48gb, all-2g.48gb.gfx]
    aliases: [RTX-PRO-5000-48GB]
    note: MIG needs compute display mode and a recent vBIOS.
    source: *nvidia-mig
  RTX-PRO-5000-72GB:
    architecture: Blackwell
    memoryGB: 72
    pciIds: ["2BB3"]
    products: [NVIDIA-RTX-PRO-5000-72GB-Blackwell]
    note: Its MIG profiles are unconfirmed.
    source: *nvidia
  RTX-PRO-4500:
    architecture: Blackwell
    memoryGB: 32
    pciIds: ["2C31", "2C3A"]
    products: [NVIDIA-RTX-PRO-4500-Blackwell-Server-Edition, NVIDIA-RTX-PRO-4500-Blackwell]
    migProfiles: *rtx4500
    stockGaps: [all-1g.16gb, all-1g.16gb.gfx, all-1g.16gb-me, all-1g.16gb.me.all, all-2g.32gb, all-2g.32gb.gfx]
    note: MIG is confirmed for the Server Edition only.
    source: *nvidia-mig
  T4:
    architecture: Turing
    memoryGB: 16
    pciIds: ["1EB8"]
    products: [Tesla-T4]
    source: *nvidia
  V100:
    architecture: Volta
    mpsReplicas: 16
    note: Either size.
    source: *nvidia
  V100-16GB:
    architecture: Volta
    memoryGB: 16
    pciIds: ["1DB1", "1DB4"]
    products: [Tesla-V100-SXM2-16GB, Tesla-V100-PCIE-16GB]
    mpsReplicas: 16
    source: *nvidia
  V100-32GB:
    architecture: Volta
    memoryGB: 32
    pciIds: ["1DB5", "1DB6", "1DF6"]
    products: [Tesla-V100-SXM2-32GB, Tesla-V100-PCIE-32GB, Tesla-V100S-PCIE-32GB]
    aliases: [V100S]
    mpsReplicas: 16
    source: *nvidia
  A2:
    architecture: Ampere
    memoryGB: 16
    pciIds: ["25B6"]
    products: [NVIDIA-A2]
    source: *nvidia
  A10:
    architecture: Ampere
    memoryGB: 24
    pciIds: ["2236"]
    products: [NVIDIA-A10]
    source: *nvidia
  A10G:
    architecture: Ampere
    memoryGB: 24
    pciIds: ["2237"]
    products: [NVIDIA-A10G]
    source: *nvidia
  A16:
    architecture: Ampere
    memoryGB: 16
    pciIds: ["25B6"]
    products: [NVIDIA-A16]
    note: A board holds four GPUs; count each.
    source: *nvidia
  A40:
    architecture: Ampere
    memoryGB: 48
    pciIds: ["2235"]
    products: [NVIDIA-A40]
    source: *nvidia
  L4:
    architecture: Ada
    memoryGB: 24
    pciIds: ["27B8"]
    products: [NVIDIA-L4]
    source: *nvidia
  L40:
    architecture: Ada
    memoryGB: 48
    pciIds: ["26B5"]
    products: [NVIDIA-L40]
    source: *nvidia
  L40S:
    architecture: Ada
    memoryGB: 48
    pciIds: ["26B9"]
    products: [NVIDIA-L40S]
    source: *nvidia
  L2:
    architecture: Ada
    memoryGB: 24
    pciIds: ["27B6"]
    products: [NVIDIA-L2]
    source: *nvidia-other
  L20:
    architecture: Ada
    memoryGB: 48
    pciIds: ["26BA"]
    products: [NVIDIA-L20]
    source: *nvidia-other
  T4G:
    architecture: Turing
    memoryGB: 16
    pciIds: ["1EB4"]
    products: [NVIDIA-T4G]
    source: *nvidia-other
  RTX-PRO-4000:
    architecture: Blackwell
    memoryGB: 24
    pciIds: ["2C33", "2C34"]
    products: [NVIDIA-RTX-PRO-4000-Blackwell, NVIDIA-RTX-PRO-4000-Blackwell-SFF-Edition]
    source: *nvidia-other
  RTX-PRO-2000:
    architecture: Blackwell
    memoryGB: 16
    pciIds: ["2D30"]
    products: [NVIDIA-RTX-PRO-2000-Blackwell]
    source: *nvidia-other
  RTX-6000-Ada:
    architecture: Ada
    memoryGB: 48
    pciIds: ["26B1"]
    products: [NVIDIA-RTX-6000-Ada-Generation]
    source: *nvidia-other
  RTX-5880-Ada:
    architecture: Ada
    memoryGB: 48
    pciIds: ["26B3"]
    products: [NVIDIA-RTX-5880-Ada-Generation]
    source: *nvidia-other
  RTX-5000-Ada:
    architecture: Ada
    memoryGB: 32
    pciIds: ["26B2"]
    products: [NVIDIA-RTX-5000-Ada-Generation]
    source: *nvidia-other
  RTX-4500-Ada:
    architecture: Ada
    memoryGB: 24
    pciIds: ["27B1"]
    products: [NVIDIA-RTX-4500-Ada-Generation]
    source: *nvidia-other
  RTX-4000-Ada:
    architecture: Ada
    memoryGB: 20
    pciIds: ["27B0", "27B2"]
    products: [NVIDIA-RTX-4000-Ada-Generation, NVIDIA-RTX-4000-SFF-Ada-Generation]
    source: *nvidia-other
  RTX-2000-Ada:
    architecture: Ada
    memoryGB: 16
    pciIds: ["28B0"]
    products: [NVIDIA-RTX-2000-Ada-Generation, NVIDIA-RTX-2000E-Ada-Generation]
    source: *nvidia-other
  RTX-A6000:
    architecture: Ampere
    memoryGB: 48
    pciIds: ["2230"]
    products: [NVIDIA-RTX-A6000]
    source: *nvidia-other
  RTX-A5500:
    architecture: Ampere
    memoryGB: 24
    pciIds: ["2233"]
    products: [NVIDIA-RTX-A5500]
    source: *nvidia-other
  RTX-A5000:
    architecture: Ampere
    memoryGB: 24
    pciIds: ["2231"]
    products: [NVIDIA-RTX-A5000]
    source: *nvidia-other
  RTX-A4500:
    architecture: Ampere
    memoryGB: 20
    pciIds: ["2232"]
    products: [NVIDIA-RTX-A4500]
    source: *nvidia-other
  RTX-A4000:
    architecture: Ampere
    memoryGB: 16
    pciIds: ["24B0"]
    products: [NVIDIA-RTX-A4000]
    source: *nvidia-other
  RTX-A2000:
    architecture: Ampere
    memoryGB: 6
    pciIds: ["2531"]
    products: [NVIDIA-RTX-A2000]
    source: *nvidia-other
  RTX-A2000-12GB:
    architecture: Ampere
    memoryGB: 12
    pciIds: ["2571"]
    products: [NVIDIA-RTX-A2000-12GB]
    source: *nvidia-other
  Quadro-RTX-8000:
    architecture: Turing
    memoryGB: 48
    pciIds: ["1E30", "1E78"]
    products: [Quadro-RTX-8000]
    source: *nvidia-other
  Quadro-RTX-6000:
    architecture: Turing
    memoryGB: 24
    pciIds: ["1E30", "1E78"]
    products: [Quadro-RTX-6000]
    source: *nvidia-other
  Quadro-RTX-5000:
    architecture: Turing
    memoryGB: 16
    pciIds: ["1EB0"]
    products: [Quadro-RTX-5000]
    source: *nvidia-other
  Quadro-RTX-4000:
    architecture: Turing
    memoryGB: 8
    pciIds: ["1EB1"]
    products: [Quadro-RTX-4000]
    source: *nvidia-other
  RTX-5090:
    architecture: Blackwell
    memoryGB: 32
    pciIds: ["2B85"]
    products: [NVIDIA-GeForce-RTX-5090]
    profiling: false
    source: *nvidia-other
  RTX-5080:
    architecture: Blackwell
    memoryGB: 16
    pciIds: ["2C02"]
    products: [NVIDIA-GeForce-RTX-5080]
    profiling: false
    source: *nvidia-other
  RTX-4090:
    architecture: Ada
    memoryGB: 24
    pciIds: ["2684"]
    products: [NVIDIA-GeForce-RTX-4090]
    profiling: false
    source: *nvidia-other
  RTX-4080:
    architecture: Ada
    memoryGB: 16
    pciIds: ["2704"]
    products: [NVIDIA-GeForce-RTX-4080]
    profiling: false
    source: *nvidia-other
  RTX-3090:
    architecture: Ampere
    memoryGB: 24
    pciIds: ["2204"]
    products: [NVIDIA-GeForce-RTX-3090]
    profiling: false
    source: *nvidia-other
  P100:
    architecture: Pascal
    memoryGB: 16
    pciIds: ["15F8", "15F9"]
    products: [Tesla-P100-PCIE-16GB, Tesla-P100-SXM2-16GB]
    mpsReplicas: 16
    profiling: false
    source: *nvidia-other
  P40:
    architecture: Pascal
    memoryGB: 24
    pciIds: ["1B38"]
    products: [Tesla-P40]
    mpsReplicas: 16
    profiling: false
    source: *nvidia-other
  P4:
    architecture: Pascal
    memoryGB: 8
    pciIds: ["1BB3"]
    products: [Tesla-P4]
    mpsReplicas: 16
    profiling: false
    source: *nvidia-other
  M60:
    architecture: Maxwell
    memoryGB: 8
    pciIds: ["13F2"]
    products: [Tesla-M60]
    mpsReplicas: 16
    profiling: false
    note: A board holds several GPUs; count each.
    source: *nvidia-other
  M10:
    architecture: Maxwell
    memoryGB: 8
    pciIds: ["13BD"]
    products: [Tesla-M10]
    mpsReplicas: 16
    profiling: false
    note: A board holds several GPUs; count each.
    source: *nvidia-other
  K80:
    architecture: Kepler
    memoryGB: 12
    pciIds: ["102D"]
    products: [Tesla-K80]
    mpsReplicas: 16
    profiling: false
    note: A board holds several GPUs; count each.
    source: *nvidia-other
  MI210:
    vendor: amd
    memoryGB: 64
    pciIds: ["740F"]
    source: *amd
  MI250:
    vendor: amd
    memoryGB: 128
    pciIds: ["740C"]
    note: A package has two dies; whether each counts as a GPU is unconfirmed.
    source: *amd
  MI250X:
    vendor: amd
    memoryGB: 128
    pciIds: ["7408", "740C"]
    note: A package has two dies; whether each counts as a GPU is unconfirmed.
    source: *amd
  MI300A:
    vendor: amd
    memoryGB: 128
    pciIds: ["74A0"]
    computeDies: 6
    partitions: [SPX/NPS1, TPX/NPS1, CPX/NPS1]
    note: AMD's sources disagree on DPX and NPS4.
    source: *amd
  MI300X:
    vendor: amd
    memoryGB: 192
    pciIds: ["74A1", "74A9"]
    products: [AMD_Instinct_MI300X_OAM]
    computeDies: 8
    partitions: &cdna3 [SPX/NPS1, DPX/NPS1, QPX/NPS1, CPX/NPS1, DPX/NPS2, QPX/NPS4, CPX/NPS4]
    source: *amd
  MI308X:
    vendor: amd
    pciIds: ["74A2", "74A8"]
    computeDies: 4
    partitions: [SPX/NPS1, DPX/NPS1, CPX/NPS1, CPX/NPS4]
    note: Its memory, dies and pairs are unconfirmed.
    source: *amd
  MI325X:
    vendor: amd
    memoryGB: 256
    pciIds: ["74A5"]
    products: [AMD_Instinct_MI325_OAM]
    computeDies: 8
    partitions: *cdna3
    source: *amd
  MI350P:
    vendor: amd
    memoryGB: 144
    pciIds: ["75A8"]
    computeDies: 4
    partitions: [SPX/NPS1, DPX/NPS1, CPX/NPS1]
    note: Its memory is unconfirmed.
    source: *amd
  MI350X:
    vendor: amd
    memoryGB: 288
    pciIds: ["75A0"]
    computeDies: 8
    partitions: &cdna4 [SPX/NPS1, DPX/NPS1, QPX/NPS1, CPX/NPS1, DPX/NPS2, QPX/NPS2, CPX/NPS2]
    note: AMD's sources disagree on NPS4.
    source: *amd
  MI355X:
    vendor: amd
    memoryGB: 288
    pciIds: ["75A3"]
    products: [AMD_Instinct_MI355_OAM]
    computeDies: 8
    partitions: *cdna4
    note: Its pairs are inferred from the MI350X, which has the same dies.
    source: *amd
  MI300X-VF:
    vendor: amd
    pciIds: ["74B5", "74BD"]
    products: [AMD_Instinct_MI300X_VF]
    note: &guest An SR-IOV guest cannot change partitions.
    source: *amd
  MI308X-VF:
    vendor: amd
    pciIds: ["74B6", "74BC"]
    note: *guest
    source: *amd
  MI325X-VF:
    vendor: amd
    pciIds: ["74B9"]
    note: *guest
    source: *amd
  MI350P-VF:
    vendor: amd
    pciIds: ["75B8"]
    note: *guest
    source: *amd
  MI350X-VF:
    vendor: amd
    pciIds: ["75B0"]
    note: *guest
    source: *amd
  MI355X-VF:
    vendor: amd
    pciIds: ["75B3"]
    note: *guest
    source: *amd

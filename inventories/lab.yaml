# Both vendors: mixed MIG layouts, time-sliced slices, AMD partitions, and a Spectrum Conductor service.
extends: common/fleet.yaml
openshift: 4.20

pools:
  mixed:
    gpu: H100-80GB
    gpusPerNode: 8
    nodes: [hgx-1, hgx-2]
    mig:  # GPUs 4 to 7 stay whole
      - {devices: [0, 1], slices: {1g.10gb: 2, 2g.20gb: 1, 3g.40gb: 1}}
      - {devices: [2, 3], slices: {3g.40gb: 1, 4g.40gb: 1}}
  seminar:
    gpu: A100-40GB
    gpusPerNode: 2
    nodes:
      - a100-[1-3]
    mig: all-3g.20gb
    timeSlicing: 2
  instinct:
    gpu: MI300X
    gpusPerNode: 8
    nodes: [mi300x-1, mi300x-2]
    partition: CPX/NPS4
    taints: ["amd.com/gpu:NoSchedule"]

nvidia:
  migStrategy: mixed

scheduler:
  baseFile: exports/scheduler.yaml

conductor:
  services:
    spark-gpu: {baseFile: exports/spark-gpu.xml, gpusPerInstance: 2, exclusive: true}

rollout:
  maxUnavailable: 2
  busyNodes: evict

argocd:
  server: https://api.lab.example.com:6443

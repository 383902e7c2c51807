# Cloud Pak for Data with two sizes of slice, and whole GPUs kept apart for tuning.
extends: common/fleet.yaml
openshift: 4.20

pools:
  notebooks:
    gpu: A100-80GB
    gpusPerNode: 4
    nodes:
      - gpu-[01-04].prod.example.com
    mig: all-1g.10gb
  training:
    gpu: H100-80GB
    gpusPerNode: 8
    nodes:
      - dgx-[1-2].prod.example.com
    mig: all-3g.40gb
    labels: {team: research}
  tuning:
    gpu: H100-80GB
    gpusPerNode: 8
    nodes: [dgx-3.prod.example.com]
    taints: ["whole-gpu:NoSchedule"]

cloudPak:
  url: https://cpd.apps.prod.example.com
  credentialsSecret: cpd-admin
  runtimes:
    jupyter-mig-small:
      base: jupyter-231n-pygpu
      displayName: Python with a 10 GB slice
      pools: [notebooks]
    jupyter-mig-large:
      base: jupyter-231n-pygpu
      displayName: Python with a 40 GB slice
      pools: [training]
    jupyter-whole-gpu:
      baseFile: exports/jupyter-pygpu.json
      displayName: Python with whole H100s
      pools: [tuning]
      maxGpus: 8

scheduler:
  namespace: ibm-cpd-scheduler

monitoring:
  alerts: true
  dashboard: true
  metrics: [DCGM_FI_DEV_FB_TOTAL]

allow:
  - rule: dashboard-mig
    reason: Users watch engine activity and power, which MIG does report.

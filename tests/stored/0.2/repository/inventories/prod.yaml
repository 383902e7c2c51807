version: 1
openshift: 4.20
catalog:
  Lab-A30: {like: A30}
pools:
  custom:
    gpu: H100-80GB
    gpusPerNode: 2
    nodes: ["hgx-[1-2]"]
    mig:
      - {devices: [0], slices: {1g.10gb: 2, 2g.20gb: 1, 3g.40gb: 1}}
    configAliases: [by-hand]
    labels: {team: ml}
    taints: ["nvidia.com/gpu:NoSchedule"]
  seminar:
    gpu: A100-40GB
    gpusPerNode: 2
    nodes: ["a100-[1-3]"]
    mig: all-3g.20gb
    timeSlicing: 2
    outOfService: [a100-3]
    remove: {labels: [old]}
    rollout: {maxUnavailable: 1}
  burst: {gpu: T4, gpusPerNode: 1, machineSets: [gpu], autoscale: {min: 1, max: 4}, taints: ["burst:NoSchedule"]}
  inference: {gpu: Lab-A30, gpusPerNode: 1, selector: {rack: r7}, expectedNodes: 2}
  instinct: {gpu: MI300X, gpusPerNode: 8, nodes: [mi-1], partition: CPX/NPS4, taints: ["team=ml:NoExecute"]}
nvidia: {migStrategy: mixed}
amd: {resourceNaming: mixed}
cloudPak:
  url: https://cpd.example.com
  credentialsSecret: cpd-admin
  runtimes:
    small: {base: jupyter-231n-pygpu, pools: [inference]}
scheduler: {}
monitoring: {dashboard: true, metrics: [DCGM_FI_DEV_FB_TOTAL], alerts: true}
conductor:
  services:
    spark-gpu: {baseFile: exports/spark-gpu.xml, gpusPerInstance: 2}
kueue:
  queues:
    vision: {namespaces: [vision], pools: {seminar: 50%}}
hardwareProfiles:
  course: {pool: seminar}
quotas:
  intro: {pools: {seminar: 25%}}
rollout:
  maxUnavailable: 2
  busyNodes: evict
  timeout: 30m
  canary: {nodes: 1, soak: 1h}
  windows:
    - {from: "22:00", to: "06:00", timeZone: Europe/Paris}
agent: {namespace: gpu-agent}
ownedInGit: [console]
argocd: {repoURL: "https://git.example.com/gpus.git"}
allow:
  - {rule: noexecute-taint, reason: Our DaemonSets tolerate it.}

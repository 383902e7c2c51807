# A university's OpenShift AI: slices for courses, and whole GPUs that two labs share through Kueue.
extends: common/fleet.yaml
openshift: 4.20

pools:
  notebooks:
    gpu: A100-80GB
    gpusPerNode: 4
    nodes:
      - gpu-[01-04].hpc.example.edu
    mig: all-1g.10gb
    taints: ["nvidia.com/gpu:NoSchedule"]
  training:
    gpu: H100-80GB
    gpusPerNode: 8
    nodes:
      - dgx-[1-4].hpc.example.edu
    taints: ["nvidia.com/gpu:NoSchedule"]

nvidia:
  migStrategy: mixed  # a slice gets a name of its own, so a quota can tell it from a GPU

kueue:
  priorities: {deadline: 1000}
  queues:
    vision:
      namespaces: [vision-lab]
      pools: {training: 75%, notebooks: 25%}
      borrow: true
      preemption: {withinClusterQueue: LowerPriority}
    language:
      namespaces: [nlp-lab, speech-lab]
      pools: {training: 25%}
      borrow: true

hardwareProfiles:
  course: {pool: notebooks, displayName: Course notebook with a 10 GB GPU}
  vision-h100: {queue: vision, pool: training, cpu: 16, memory: 128Gi}
  language-h100: {queue: language, cpu: 16, memory: 128Gi}

quotas:
  intro-to-ml: {pools: {notebooks: 50%}}
  deep-learning: {pools: {notebooks: 25%}, cpu: 112, memory: 448Gi}

argocd:
  server: https://api.hpc.example.edu:6443

# Plain Kubernetes, with the GPU operator installed by Helm and an autoscaled pool.
extends: common/fleet.yaml

pools:
  inference:
    gpu: T4
    gpusPerNode: 1
    selector: {node.kubernetes.io/instance-type: g4dn.xlarge}
    expectedNodes: 6
    timeSlicing: 4
  batch:
    gpu: L40S
    gpusPerNode: 2
    nodes: [batch-1, batch-2]
    taints: ["dedicated=batch:NoSchedule"]

nvidia:
  helm:
    tolerations:  # as the release has them
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      - {key: dedicated, operator: Exists}

argocd:
  server: https://edge.example.com:6443
  namespace: openshift-gitops  # the hub that serves every cluster

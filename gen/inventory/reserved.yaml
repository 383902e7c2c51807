# The labels and taints that a pool may not set or remove, because their owner would write them back.
# `keys` and `unless` are regular expressions. With a value that matches `unless`, the owner leaves the label alone.
# A label without a domain is always the user's.

labels:
  - keys: ['nvidia\.com/mig\.config']
    reason: is set from `mig`
  - keys: ['nvidia\.com/device-plugin\.config']
    reason: is set from `timeSlicing` or `mps`
  - keys: ['dcm\.amd\.com/gpu-config-profile']
    reason: is set from `partition`
  - keys: ['gpugen/.*']
    reason: belongs to gpugen
  # GPU Feature Discovery: internal/lm of NVIDIA/k8s-device-plugin (1b826acc). The rest: controllers/ and assets/ of
  # NVIDIA/gpu-operator (a22dbf67). Its inputs, such as gpu.workload.config, vgpu.config and cc.mode, are free.
  - keys:
      - 'nvidia\.com/gpu\.(product|count|memory|replicas|sharing-strategy|family|machine|mode|clique|multiprocessors)'
      - 'nvidia\.com/gpu\.(compute|slices|engines)\..*'
      - 'nvidia\.com/(mig-[0-9].*|mig\.(capable|strategy|config\.state)|mps\.capable|cuda\..*|gfd\..*)'
      - 'nvidia\.com/(vgpu\.(present|host-driver-.*|config\.state)|cc\.(capable|.*\.state))'
      - 'nvidia\.com/(gpu-driver-upgrade-state|gpu-operator\..*)'
    reason: belongs to NVIDIA's GPU operator
  - keys: ['nvidia\.com/gpu\.present']
    unless: "true"
    reason: belongs to NVIDIA's GPU operator
  # mig-manager and the driver manager pause an operand by rewriting its label, unless that says `false`.
  - keys: ['nvidia\.com/gpu\.deploy\.(?!operands$).*']
    unless: "false|pre-installed"
    reason: belongs to NVIDIA's GPU operator, which rewrites every value but "false"
  # cmd/k8s-node-labeller of ROCm/k8s-device-plugin (ed764684), and ROCm/device-config-manager (fe98bdae).
  - keys:
      - '(beta\.)?amd\.com/gpu\.(family|firmware|device-id|product-name|vram|cu-count|simd-count|mode)(\..*)?'
      - '(beta\.)?amd\.com/gpu\.(driver(-src)?-version|compute-memory-partition|(compute|memory)-partitioning-supported)'
      - 'dcm\.amd\.com/gpu-config-profile-state'
    reason: belongs to AMD's GPU operator
  - keys: ['(.*\.)?feature\.node\.kubernetes\.io/.*']
    reason: belongs to Node Feature Discovery
  - keys: ['(beta\.)?kubernetes\.io/(hostname|os|arch)']
    reason: belongs to the kubelet

taints:
  - keys: ['gpugen/(deferred|outdated)']
    reason: is set by the agent, while a node waits for its drain
  - keys: ['amd-dcm']
    reason: is set by the agent, and only while it repartitions a node
  - keys: ['node(\.cloudprovider)?\.kubernetes\.io/.*']
    reason: belongs to Kubernetes
  - keys: ['(ToBeDeletedBy|DeletionCandidateOf)ClusterAutoscaler']
    reason: belongs to the cluster autoscaler

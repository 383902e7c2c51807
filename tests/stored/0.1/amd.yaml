draining:
  inventory: |
    pools:
      a: {gpu: MI300X, gpusPerNode: 8, nodes: [n1, n2], partition: CPX/NPS4, labels: {team: ml}}
    rollout: {timeout: 10m}
  now: '2026-01-05T12:03:01+00:00'
  gpus:
    n1: &id001
    - [SPX, NPS1]
    - [SPX, NPS1]
    - [SPX, NPS1]
    - [SPX, NPS1]
    - [SPX, NPS1]
    - [SPX, NPS1]
    - [SPX, NPS1]
    - [SPX, NPS1]
    n2: *id001
  nodes:
  - kind: Node
    metadata:
      name: n1
      labels: {feature.node.kubernetes.io/amd-gpu: 'true', team: ops, amd.com/gpu.device-id: 74a1, amd.com/gpu.product-name: AMD_Instinct_MI300X_OAM, amd.com/gpu.family: AI, amd.com/gpu.vram: 192G, amd.com/gpu.cu-count: '304'}
      uid: uid-n1
      annotations: {gpugen/rollout: '{"phase":"draining","previous":"spx-nps1-8","since":"2026-01-05T12:00:13+00:00","vendor":"amd","version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:unschedulable: {}
    spec: {unschedulable: true}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {amd.com/gpu: '8'}
  - &id002
    kind: Node
    metadata:
      name: n2
      labels: {feature.node.kubernetes.io/amd-gpu: 'true', team: ops, amd.com/gpu.device-id: 74a1, amd.com/gpu.product-name: AMD_Instinct_MI300X_OAM, amd.com/gpu.family: AI, amd.com/gpu.vram: 192G, amd.com/gpu.cu-count: '304'}
      uid: uid-n2
    spec: {}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {amd.com/gpu: '8'}
  pods:
  - &id007
    kind: Pod
    metadata: {name: job-1, namespace: default, uid: uid-90016}
    status:
      phase: Running
      startTime: '2026-01-05T12:00:01+00:00'
      conditions:
      - {type: Ready, status: 'True'}
    spec:
      nodeName: n1
      containers:
      - resources:
          limits: {amd.com/gpu: '1'}
  - &id008
    kind: Pod
    metadata: {name: job-2, namespace: default, uid: uid-90017}
    status:
      phase: Running
      startTime: '2026-01-05T12:00:01+00:00'
      conditions:
      - {type: Ready, status: 'True'}
    spec:
      nodeName: n2
      containers:
      - resources:
          limits: {amd.com/gpu: '1'}
  objects:
  - &id003
    kind: DeviceConfig
    metadata:
      name: default
      namespace: openshift-amd-gpu
      annotations: {gpugen/owned: '{"fields":{"configManager.config.name":{"before":null,"names":[],"value":"gpugen-dcm-config"},"configManager.enable":{"before":null,"value":true}},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/owned: {}
            f:resourceVersion: {}
          f:spec:
            f:configManager:
              f:enable: {}
              f:config:
                f:name: {}
    spec:
      selector: {feature.node.kubernetes.io/amd-gpu: 'true'}
      devicePlugin: {enableNodeLabeller: true}
      configManager:
        image: registry.example.com/device-config-manager:v1.5.1
        enable: true
        config: {name: gpugen-dcm-config}
  - &id004
    kind: ConfigMap
    metadata:
      name: gpugen-state
      namespace: gpugen
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:data:
            f:edited.json: {}
          f:metadata:
            f:resourceVersion: {}
    data: {edited.json: '{"objects":{"/apis/amd.com/v1alpha1/namespaces/openshift-amd-gpu/deviceconfigs/default":"DeviceConfig"},"version":1}'}
  - &id005
    kind: ConfigMap
    metadata:
      name: gpugen-dcm-config
      namespace: openshift-amd-gpu
      annotations: {gpugen/owned: '{"entries":{"cpx-nps4-8":0,"spx-nps1-8":0},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/owned: {}
            f:resourceVersion: {}
          f:data:
            f:config.json: {}
    data:
      config.json: |-
        {
          "gpu-config-profiles": {
            "cpx-nps4-8": {
              "profiles": [
                {
                  "computePartition": "CPX",
                  "memoryPartition": "NPS4",
                  "numGPUsAssigned": 8
                }
              ],
              "skippedGPUs": {
                "ids": []
              }
            },
            "spx-nps1-8": {
              "profiles": [
                {
                  "computePartition": "SPX",
                  "memoryPartition": "NPS1",
                  "numGPUsAssigned": 8
                }
              ],
              "skippedGPUs": {
                "ids": []
              }
            }
          },
          "gpuClientSystemdServices": {
            "names": [
              "amd-metrics-exporter",
              "gpuagent"
            ]
          }
        }
  - metadata:
      name: gpugen-agent
      namespace: gpugen
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:holderIdentity: {}
            f:leaseDurationSeconds: {}
            f:renewTime: {}
          f:metadata:
            f:resourceVersion: {}
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:renewTime: {}
          f:metadata:
            f:resourceVersion: {}
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:holderIdentity: {}
          f:metadata:
            f:resourceVersion: {}
    kind: Lease
    spec: {leaseDurationSeconds: 20, renewTime: '2026-01-05T12:02:55.000000Z'}
tainted:
  inventory: |
    pools:
      a: {gpu: MI300X, gpusPerNode: 8, nodes: [n1, n2], partition: CPX/NPS4, labels: {team: ml}}
    rollout: {timeout: 10m}
  now: '2026-01-05T12:00:15+00:00'
  gpus:
    n1: *id001
    n2: *id001
  nodes:
  - kind: Node
    metadata:
      name: n1
      labels: {feature.node.kubernetes.io/amd-gpu: 'true', team: ops, amd.com/gpu.device-id: 74a1, amd.com/gpu.product-name: AMD_Instinct_MI300X_OAM, amd.com/gpu.family: AI, amd.com/gpu.vram: 192G, amd.com/gpu.cu-count: '304'}
      uid: uid-n1
      annotations: {gpugen/rollout: '{"phase":"draining","previous":"spx-nps1-8","since":"2026-01-05T12:00:15+00:00","tainted":true,"vendor":"amd","version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:unschedulable: {}
    spec:
      unschedulable: true
      taints:
      - {key: amd-dcm, value: up, effect: NoExecute}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {amd.com/gpu: '8'}
  - *id002
  pods: []
  objects:
  - *id003
  - *id004
  - *id005
  - &id006
    metadata:
      name: gpugen-agent
      namespace: gpugen
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:holderIdentity: {}
            f:leaseDurationSeconds: {}
            f:renewTime: {}
          f:metadata:
            f:resourceVersion: {}
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:renewTime: {}
          f:metadata:
            f:resourceVersion: {}
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:holderIdentity: {}
          f:metadata:
            f:resourceVersion: {}
    kind: Lease
    spec: {leaseDurationSeconds: 20, renewTime: '2026-01-05T12:00:13.000000Z'}
applying:
  inventory: |
    pools:
      a: {gpu: MI300X, gpusPerNode: 8, nodes: [n1, n2], partition: CPX/NPS4, labels: {team: ml}}
    rollout: {timeout: 10m}
  now: '2026-01-05T12:00:17+00:00'
  gpus:
    n1: *id001
    n2: *id001
  nodes:
  - kind: Node
    metadata:
      name: n1
      labels: {feature.node.kubernetes.io/amd-gpu: 'true', team: ml, amd.com/gpu.device-id: 74a1, amd.com/gpu.product-name: AMD_Instinct_MI300X_OAM, amd.com/gpu.family: AI, amd.com/gpu.vram: 192G, amd.com/gpu.cu-count: '304', gpugen/pool: a, dcm.amd.com/gpu-config-profile: cpx-nps4-8}
      uid: uid-n1
      annotations: {gpugen/rollout: '{"phase":"applying","previous":"spx-nps1-8","repartitioning":true,"since":"2026-01-05T12:00:17+00:00","tainted":true,"vendor":"amd","version":1}', gpugen/owned: '{"labels":{"dcm.amd.com/gpu-config-profile":{"before":null,"value":"cpx-nps4-8"},"gpugen/pool":{"before":null,"value":"a"},"team":{"before":"ops","value":"ml"}},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:unschedulable: {}
    spec:
      unschedulable: true
      taints:
      - {key: amd-dcm, value: up, effect: NoExecute}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {amd.com/gpu: '0'}
  - *id002
  pods: []
  objects:
  - *id003
  - *id004
  - *id005
  - *id006
settling:
  inventory: |
    pools:
      a: {gpu: MI300X, gpusPerNode: 8, nodes: [n1, n2], partition: CPX/NPS4, labels: {team: ml}}
    rollout: {timeout: 10m}
  now: '2026-01-05T12:00:49+00:00'
  gpus:
    n1:
    - [CPX, NPS4]
    - [CPX, NPS4]
    - [CPX, NPS4]
    - [CPX, NPS4]
    - [CPX, NPS4]
    - [CPX, NPS4]
    - [CPX, NPS4]
    - [CPX, NPS4]
    n2: *id001
  nodes:
  - kind: Node
    metadata:
      name: n1
      labels: {feature.node.kubernetes.io/amd-gpu: 'true', team: ml, amd.com/gpu.device-id: 74a1, amd.com/gpu.product-name: AMD_Instinct_MI300X_OAM, amd.com/gpu.family: AI, amd.com/gpu.vram: 192G, amd.com/gpu.cu-count: '304', gpugen/pool: a, dcm.amd.com/gpu-config-profile: cpx-nps4-8, dcm.amd.com/gpu-config-profile-state: success}
      uid: uid-n1
      annotations: {gpugen/rollout: '{"phase":"settling","previous":"spx-nps1-8","repartitioning":true,"since":"2026-01-05T12:00:49+00:00","vendor":"amd","version":1}', gpugen/owned: '{"labels":{"dcm.amd.com/gpu-config-profile":{"before":null,"value":"cpx-nps4-8"},"gpugen/pool":{"before":null,"value":"a"},"team":{"before":"ops","value":"ml"}},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:unschedulable: {}
    spec: {unschedulable: true}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {amd.com/gpu: '0'}
  - *id002
  pods: []
  objects:
  - *id003
  - *id004
  - *id005
  - metadata:
      name: gpugen-agent
      namespace: gpugen
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:holderIdentity: {}
            f:leaseDurationSeconds: {}
            f:renewTime: {}
          f:metadata:
            f:resourceVersion: {}
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:renewTime: {}
          f:metadata:
            f:resourceVersion: {}
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:holderIdentity: {}
          f:metadata:
            f:resourceVersion: {}
    kind: Lease
    spec: {leaseDurationSeconds: 20, renewTime: '2026-01-05T12:00:49.000000Z'}
failed:
  inventory: |
    pools:
      a: {gpu: MI300X, gpusPerNode: 8, nodes: [n1, n2], partition: CPX/NPS4, labels: {team: ml}}
    rollout: {timeout: 10m}
  now: '2026-01-05T12:02:37+00:00'
  gpus:
    n1: *id001
    n2: *id001
  nodes:
  - kind: Node
    metadata:
      name: n1
      labels: {feature.node.kubernetes.io/amd-gpu: 'true', team: ml, amd.com/gpu.device-id: 74a1, amd.com/gpu.product-name: AMD_Instinct_MI300X_OAM, amd.com/gpu.family: AI, amd.com/gpu.vram: 192G, amd.com/gpu.cu-count: '304', gpugen/pool: a, dcm.amd.com/gpu-config-profile: cpx-nps4-8, dcm.amd.com/gpu-config-profile-state: failure}
      uid: uid-n1
      annotations: {gpugen/rollout: '{"phase":"failed","previous":"spx-nps1-8","repartitioning":true,"since":"2026-01-05T12:00:17+00:00","tainted":true,"vendor":"amd","version":1}', gpugen/owned: '{"labels":{"dcm.amd.com/gpu-config-profile":{"before":null,"value":"cpx-nps4-8"},"gpugen/pool":{"before":null,"value":"a"},"team":{"before":"ops","value":"ml"}},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:unschedulable: {}
    spec:
      unschedulable: true
      taints:
      - {key: amd-dcm, value: up, effect: NoExecute}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {amd.com/gpu: '0'}
  - *id002
  pods: []
  objects:
  - *id003
  - *id004
  - *id005
  - metadata:
      name: gpugen-agent
      namespace: gpugen
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:holderIdentity: {}
            f:leaseDurationSeconds: {}
            f:renewTime: {}
          f:metadata:
            f:resourceVersion: {}
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:renewTime: {}
          f:metadata:
            f:resourceVersion: {}
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:holderIdentity: {}
          f:metadata:
            f:resourceVersion: {}
    kind: Lease
    spec: {leaseDurationSeconds: 20, renewTime: '2026-01-05T12:02:37.000000Z'}
deferred:
  inventory: |
    pools:
      a: {gpu: MI300X, gpusPerNode: 8, nodes: [n1, n2], partition: CPX/NPS4, labels: {team: ml}}
    rollout: {timeout: 10m}
  now: '2026-01-05T12:10:15+00:00'
  gpus:
    n1: *id001
    n2: *id001
  nodes:
  - kind: Node
    metadata:
      name: n1
      labels: {feature.node.kubernetes.io/amd-gpu: 'true', team: ops, amd.com/gpu.device-id: 74a1, amd.com/gpu.product-name: AMD_Instinct_MI300X_OAM, amd.com/gpu.family: AI, amd.com/gpu.vram: 192G, amd.com/gpu.cu-count: '304'}
      uid: uid-n1
      annotations: {gpugen/rollout: '{"awaiting":"layout cpx-nps4-8","phase":"deferred","since":"2026-01-05T12:10:15+00:00","version":1}'}
    spec: {}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {amd.com/gpu: '8'}
  - *id002
  pods:
  - *id007
  - *id008
  objects:
  - *id003
  - *id004
  - *id005
  - metadata:
      name: gpugen-agent
      namespace: gpugen
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:holderIdentity: {}
            f:leaseDurationSeconds: {}
            f:renewTime: {}
          f:metadata:
            f:resourceVersion: {}
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:renewTime: {}
          f:metadata:
            f:resourceVersion: {}
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:holderIdentity: {}
          f:metadata:
            f:resourceVersion: {}
    kind: Lease
    spec: {leaseDurationSeconds: 20, renewTime: '2026-01-05T12:10:13.000000Z'}

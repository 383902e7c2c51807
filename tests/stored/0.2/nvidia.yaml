draining:
  inventory: |
    pools:
      a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [n1, n2], mig: {1g.10gb: 3}, labels: {team: ml}}
    rollout: {timeout: 10m}
  now: '2026-01-05T12:03:01+00:00'
  gpus:
    n1: &id001 [null]
    n2: *id001
  nodes:
  - kind: Node
    metadata:
      name: n1
      labels: {team: ops, nvidia.com/gpu.family: ampere, nvidia.com/mig.capable: 'true', nvidia.com/mig.strategy: single, nvidia.com/mps.capable: 'false', nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB, nvidia.com/gpu.memory: '81920', nvidia.com/gpu.count: '1', nvidia.com/gpu.replicas: '1', nvidia.com/gpu.sharing-strategy: none}
      uid: uid-n1
      annotations: {gpugen/rollout: '{"phase":"draining","previous":"all-disabled","since":"2026-01-05T12:00:13+00:00","vendor":"nvidia","version":1}', gpugen/wait: '{"seen":"2026-01-05T12:02:13+00:00","version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:unschedulable: {}
    spec: {unschedulable: true}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {nvidia.com/gpu: '1'}
  - &id002
    kind: Node
    metadata:
      name: n2
      labels: {team: ops, nvidia.com/gpu.family: ampere, nvidia.com/mig.capable: 'true', nvidia.com/mig.strategy: single, nvidia.com/mps.capable: 'false', nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB, nvidia.com/gpu.memory: '81920', nvidia.com/gpu.count: '1', nvidia.com/gpu.replicas: '1', nvidia.com/gpu.sharing-strategy: none}
      uid: uid-n2
    spec: {}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {nvidia.com/gpu: '1'}
  pods:
  - &id006
    kind: Pod
    metadata: {name: job-1, namespace: default, uid: uid-90020}
    status:
      phase: Running
      startTime: '2026-01-05T12:00:01+00:00'
      conditions:
      - {type: Ready, status: 'True'}
    spec:
      nodeName: n1
      containers:
      - resources:
          limits: {nvidia.com/gpu: '1'}
  - &id007
    kind: Pod
    metadata: {name: job-2, namespace: default, uid: uid-90021}
    status:
      phase: Running
      startTime: '2026-01-05T12:00:01+00:00'
      conditions:
      - {type: Ready, status: 'True'}
    spec:
      nodeName: n2
      containers:
      - resources:
          limits: {nvidia.com/gpu: '1'}
  objects:
  - &id003
    kind: ClusterPolicy
    metadata:
      name: gpu-cluster-policy
      annotations: {gpugen/owned: '{"fields":{"migManager.config.name":{"before":"default-mig-parted-config","names":[],"value":"gpugen-mig-config"}},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/owned: {}
            f:resourceVersion: {}
          f:spec:
            f:migManager:
              f:config:
                f:name: {}
                f:default: {}
    spec:
      daemonsets: {}
      dcgm: {}
      driver: {}
      gfd: {}
      nodeStatusExporter: {}
      operator: {}
      toolkit: {}
      mig: {strategy: single}
      migManager:
        enabled: true
        config: {name: gpugen-mig-config, default: ''}
      devicePlugin:
        config: {name: '', default: ''}
      dcgmExporter:
        config: {name: ''}
        serviceMonitor: {enabled: true}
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
    data: {edited.json: '{"objects":{"/apis/nvidia.com/v1/clusterpolicies/gpu-cluster-policy":"ClusterPolicy"},"version":1}'}
  - &id005
    kind: ConfigMap
    metadata:
      name: gpugen-mig-config
      namespace: nvidia-gpu-operator
      annotations: {gpugen/owned: '{"entries":{"all-1g.10gb":0,"all-1g.10gb.me":0,"all-1g.20gb":0,"all-2g.20gb":0,"all-3g.40gb":0,"all-4g.40gb":0,"all-7g.80gb":0,"all-balanced":0,"all-disabled":0,"all-enabled":0,"each-3x1g.10gb-a1e38356":0},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/owned: {}
            f:resourceVersion: {}
          f:data:
            f:config.yaml: {}
    data:
      config.yaml: |-
        {
          "mig-configs": {
            "all-1g.10gb": [
              {
                "device-filter": [
                  "0x20B010DE",
                  "0x20B110DE",
                  "0x20BD10DE",
                  "0x20F110DE",
                  "0x20F610DE"
                ],
                "devices": "all",
                "mig-devices": {
                  "1g.10gb": 4
                },
                "mig-enabled": true
              },
              {
                "device-filter": [
                  "0x20B210DE",
                  "0x20B510DE",
                  "0x20F310DE",
                  "0x20F510DE",
                  "0x232210DE",
                  "0x232410DE",
                  "0x233010DE",
                  "0x233110DE"
                ],
                "devices": "all",
                "mig-devices": {
                  "1g.10gb": 7
                },
                "mig-enabled": true
              }
            ],
            "all-1g.10gb.me": [
              {
                "devices": "all",
                "mig-devices": {
                  "1g.10gb+me": 1
                },
                "mig-enabled": true
              }
            ],
            "all-1g.20gb": [
              {
                "devices": "all",
                "mig-devices": {
                  "1g.20gb": 4
                },
                "mig-enabled": true
              }
            ],
            "all-2g.20gb": [
              {
                "devices": "all",
                "mig-devices": {
                  "2g.20gb": 3
                },
                "mig-enabled": true
              }
            ],
            "all-3g.40gb": [
              {
                "devices": "all",
                "mig-devices": {
                  "3g.40gb": 2
                },
                "mig-enabled": true
              }
            ],
            "all-4g.40gb": [
              {
                "devices": "all",
                "mig-devices": {
                  "4g.40gb": 1
                },
                "mig-enabled": true
              }
            ],
            "all-7g.80gb": [
              {
                "devices": "all",
                "mig-devices": {
                  "7g.80gb": 1
                },
                "mig-enabled": true
              }
            ],
            "all-balanced": [
              {
                "device-filter": [
                  "0x20B010DE",
                  "0x20B110DE",
                  "0x20BD10DE",
                  "0x20F110DE",
                  "0x20F610DE"
                ],
                "devices": "all",
                "mig-devices": {
                  "1g.5gb": 2,
                  "2g.10gb": 1,
                  "3g.20gb": 1
                },
                "mig-enabled": true
              },
              {
                "device-filter": [
                  "0x20B210DE",
                  "0x20B510DE",
                  "0x20F310DE",
                  "0x20F510DE",
                  "0x232210DE",
                  "0x232410DE",
                  "0x233010DE",
                  "0x233110DE"
                ],
                "devices": "all",
                "mig-devices": {
                  "1g.10gb": 2,
                  "2g.20gb": 1,
                  "3g.40gb": 1
                },
                "mig-enabled": true
              },
              {
                "device-filter": [
                  "0x20B610DE",
                  "0x232910DE",
                  "0x233D10DE",
                  "0x234210DE"
                ],
                "devices": "all",
                "mig-devices": {
                  "1g.12gb": 2,
                  "2g.24gb": 1,
                  "3g.48gb": 1
                },
                "mig-enabled": true
              },
              {
                "device-filter": [
                  "0x20B710DE"
                ],
                "devices": "all",
                "mig-devices": {
                  "1g.6gb": 2,
                  "2g.12gb": 1
                },
                "mig-enabled": true
              },
              {
                "device-filter": [
                  "0x232110DE",
                  "0x233910DE",
                  "0x233A10DE"
                ],
                "devices": "all",
                "mig-devices": {
                  "1g.12gb": 2,
                  "2g.24gb": 1,
                  "3g.47gb": 1
                },
                "mig-enabled": true
              },
              {
                "device-filter": [
                  "0x233510DE",
                  "0x233B10DE"
                ],
                "devices": "all",
                "mig-devices": {
                  "1g.18gb": 2,
                  "2g.35gb": 1,
                  "3g.71gb": 1
                },
                "mig-enabled": true
              },
              {
                "device-filter": [
                  "0x234810DE"
                ],
                "devices": "all",
                "mig-devices": {
                  "1g.18gb": 2,
                  "2g.36gb": 1,
                  "3g.72gb": 1
                },
                "mig-enabled": true
              },
              {
                "device-filter": [
                  "0x290110DE"
                ],
                "devices": "all",
                "mig-devices": {
                  "1g.23gb": 2,
                  "2g.45gb": 1,
                  "3g.90gb": 1
                },
                "mig-enabled": true
              },
              {
                "device-filter": [
                  "0x294110DE"
                ],
                "devices": "all",
                "mig-devices": {
                  "1g.23gb": 2,
                  "2g.47gb": 1,
                  "3g.93gb": 1
                },
                "mig-enabled": true
              },
              {
                "device-filter": [
                  "0x2BB110DE",
                  "0x2BB410DE",
                  "0x2BB510DE"
                ],
                "devices": "all",
                "mig-devices": {
                  "1g.24gb": 2,
                  "2g.48gb": 1
                },
                "mig-enabled": true
              },
              {
                "device-filter": [
                  "0x318210DE"
                ],
                "devices": "all",
                "mig-devices": {
                  "1g.34gb": 2,
                  "2g.67gb": 1,
                  "3g.135gb": 1
                },
                "mig-enabled": true
              },
              {
                "device-filter": [
                  "0x31C210DE"
                ],
                "devices": "all",
                "mig-devices": {
                  "1g.35gb": 2,
                  "2g.70gb": 1,
                  "3g.139gb": 1
                },
                "mig-enabled": true
              }
            ],
            "all-disabled": [
              {
                "devices": "all",
                "mig-enabled": false
              }
            ],
            "all-enabled": [
              {
                "devices": "all",
                "mig-devices": {},
                "mig-enabled": true
              }
            ],
            "each-3x1g.10gb-a1e38356": [
              {
                "devices": "all",
                "mig-devices": {
                  "1g.10gb": 3
                },
                "mig-enabled": true
              }
            ]
          },
          "version": "v1"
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
  - metadata:
      name: gpugen-status
      namespace: gpugen
      annotations: {gpugen/last-run: '{"digest":"298565a37153","started":"2026-01-05T12:00:01+00:00","version":1}', gpugen/history: '{"counted":"2026-01-05T12:02:07+00:00","edited":"2026-01-05T12:00:01+00:00","stuck":126.0,"version":1,"work":"38460e685e509992"}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/last-run: {}
              f:gpugen/history: {}
            f:resourceVersion: {}
          f:spec:
            f:holderIdentity: {}
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/history: {}
            f:resourceVersion: {}
    kind: Lease
    spec: {holderIdentity: unfinished}
applying:
  inventory: |
    pools:
      a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [n1, n2], mig: {1g.10gb: 3}, labels: {team: ml}}
    rollout: {timeout: 10m}
  now: '2026-01-05T12:00:15+00:00'
  gpus:
    n1: *id001
    n2: *id001
  nodes:
  - kind: Node
    metadata:
      name: n1
      labels: {team: ml, nvidia.com/gpu.family: ampere, nvidia.com/mig.capable: 'true', nvidia.com/mig.strategy: single, nvidia.com/mps.capable: 'false', nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB, nvidia.com/gpu.memory: '81920', nvidia.com/gpu.count: '1', nvidia.com/gpu.replicas: '1', nvidia.com/gpu.sharing-strategy: none, gpugen/pool: a, nvidia.com/mig.config: each-3x1g.10gb-a1e38356}
      uid: uid-n1
      annotations: {gpugen/rollout: '{"phase":"applying","previous":"all-disabled","repartitioning":true,"since":"2026-01-05T12:00:15+00:00","vendor":"nvidia","version":1}', gpugen/wait: '{"seen":"2026-01-05T12:00:15+00:00","version":1}', gpugen/owned: '{"labels":{"gpugen/pool":{"before":null,"value":"a"},"nvidia.com/mig.config":{"before":null,"value":"each-3x1g.10gb-a1e38356"},"team":{"before":"ops","value":"ml"}},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:unschedulable: {}
    spec: {unschedulable: true}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {nvidia.com/gpu: '1'}
  - *id002
  pods: []
  objects:
  - *id003
  - *id004
  - *id005
  - &id009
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
  - metadata:
      name: gpugen-status
      namespace: gpugen
      annotations: {gpugen/last-run: '{"digest":"298565a37153","started":"2026-01-05T12:00:01+00:00","version":1}', gpugen/history: '{"counted":"2026-01-05T12:00:03+00:00","edited":"2026-01-05T12:00:01+00:00","stuck":2.0,"version":1,"work":"38460e685e509992"}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/last-run: {}
              f:gpugen/history: {}
            f:resourceVersion: {}
          f:spec:
            f:holderIdentity: {}
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/history: {}
            f:resourceVersion: {}
    kind: Lease
    spec: {holderIdentity: unfinished}
settling:
  inventory: |
    pools:
      a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [n1, n2], mig: {1g.10gb: 3}, labels: {team: ml, rack: r7}}
    rollout: {timeout: 10m}
  now: '2026-01-05T12:00:47+00:00'
  gpus:
    n1: &id008
    - - [1g.10gb, 3]
    n2: *id001
  nodes:
  - kind: Node
    metadata:
      name: n1
      labels: {team: ml, nvidia.com/gpu.family: ampere, nvidia.com/mig.capable: 'true', nvidia.com/mig.strategy: single, nvidia.com/mps.capable: 'false', nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB, nvidia.com/gpu.memory: '81920', nvidia.com/gpu.count: '1', nvidia.com/gpu.replicas: '1', nvidia.com/gpu.sharing-strategy: none, gpugen/pool: a, nvidia.com/mig.config: each-3x1g.10gb-a1e38356, nvidia.com/gpu.deploy.device-plugin: 'true', nvidia.com/mig.config.state: success, rack: r7}
      uid: uid-n1
      annotations: {gpugen/rollout: '{"phase":"settling","previous":"all-disabled","repartitioning":true,"since":"2026-01-05T12:00:47+00:00","vendor":"nvidia","version":1}', gpugen/wait: '{"seen":"2026-01-05T12:00:47+00:00","version":1}', gpugen/owned: '{"labels":{"gpugen/pool":{"before":null,"value":"a"},"nvidia.com/mig.config":{"before":null,"value":"each-3x1g.10gb-a1e38356"},"rack":{"before":null,"value":"r7"},"team":{"before":"ops","value":"ml"}},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:unschedulable: {}
    spec: {unschedulable: true}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {nvidia.com/gpu: '0'}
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
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:renewTime: {}
            f:holderIdentity: {}
          f:metadata:
            f:resourceVersion: {}
    kind: Lease
    spec: {leaseDurationSeconds: 20, renewTime: '2026-01-05T12:00:45.000000Z'}
  - metadata:
      name: gpugen-status
      namespace: gpugen
      annotations: {gpugen/last-run: '{"digest":"f58fa43e7411","started":"2026-01-05T12:00:15+00:00","version":1}', gpugen/history: '{"counted":"2026-01-05T12:00:17+00:00","edited":"2026-01-05T12:00:01+00:00","stuck":2.0,"version":1,"work":"419324b2ac184f25"}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/last-run: {}
              f:gpugen/history: {}
            f:resourceVersion: {}
          f:spec:
            f:holderIdentity: {}
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/history: {}
            f:resourceVersion: {}
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/last-run: {}
              f:gpugen/history: {}
            f:resourceVersion: {}
    kind: Lease
    spec: {holderIdentity: unfinished}
failed:
  inventory: |
    pools:
      a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [n1, n2], mig: {1g.10gb: 3}, labels: {team: ml}}
    rollout: {timeout: 10m}
  now: '2026-01-05T12:00:47+00:00'
  gpus:
    n1: *id001
    n2: *id001
  nodes:
  - kind: Node
    metadata:
      name: n1
      labels: {team: ml, nvidia.com/gpu.family: ampere, nvidia.com/mig.capable: 'true', nvidia.com/mig.strategy: single, nvidia.com/mps.capable: 'false', nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB, nvidia.com/gpu.memory: '81920', nvidia.com/gpu.count: '1', nvidia.com/gpu.replicas: '1', nvidia.com/gpu.sharing-strategy: none, gpugen/pool: a, nvidia.com/mig.config: each-3x1g.10gb-a1e38356, nvidia.com/gpu.deploy.device-plugin: 'true', nvidia.com/mig.config.state: failed}
      uid: uid-n1
      annotations: {gpugen/rollout: '{"phase":"failed","previous":"all-disabled","repartitioning":true,"since":"2026-01-05T12:00:15+00:00","vendor":"nvidia","version":1}', gpugen/wait: '{"seen":"2026-01-05T12:00:15+00:00","version":1}', gpugen/owned: '{"labels":{"gpugen/pool":{"before":null,"value":"a"},"nvidia.com/mig.config":{"before":null,"value":"each-3x1g.10gb-a1e38356"},"team":{"before":"ops","value":"ml"}},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:unschedulable: {}
    spec: {unschedulable: true}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {nvidia.com/gpu: '0'}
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
    spec: {leaseDurationSeconds: 20, renewTime: '2026-01-05T12:00:43.000000Z'}
  - metadata:
      name: gpugen-status
      namespace: gpugen
      annotations: {gpugen/last-run: '{"digest":"298565a37153","started":"2026-01-05T12:00:01+00:00","version":1}', gpugen/history: '{"edited":"2026-01-05T12:00:01+00:00","version":1,"work":"01c45461808e1c1d"}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/last-run: {}
              f:gpugen/history: {}
            f:resourceVersion: {}
          f:spec:
            f:holderIdentity: {}
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/history: {}
            f:resourceVersion: {}
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/history: {}
            f:resourceVersion: {}
          f:spec:
            f:holderIdentity: {}
    kind: Lease
    spec: {holderIdentity: 'failed,unfinished'}
deferred:
  inventory: |
    pools:
      a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [n1, n2], mig: {1g.10gb: 3}, labels: {team: ml}}
    rollout: {timeout: 10m}
  now: '2026-01-05T12:10:15+00:00'
  gpus:
    n1: *id001
    n2: *id001
  nodes:
  - kind: Node
    metadata:
      name: n1
      labels: {team: ops, nvidia.com/gpu.family: ampere, nvidia.com/mig.capable: 'true', nvidia.com/mig.strategy: single, nvidia.com/mps.capable: 'false', nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB, nvidia.com/gpu.memory: '81920', nvidia.com/gpu.count: '1', nvidia.com/gpu.replicas: '1', nvidia.com/gpu.sharing-strategy: none}
      uid: uid-n1
      annotations: {gpugen/rollout: '{"awaiting":"layout each-3x1g.10gb-a1e38356","phase":"deferred","since":"2026-01-05T12:10:15+00:00","version":1}', gpugen/owned: '{"taints":{"gpugen/deferred:PreferNoSchedule":{"before":null,"value":""}},"version":1}'}
    spec:
      taints:
      - {key: gpugen/deferred, effect: PreferNoSchedule}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {nvidia.com/gpu: '1'}
  - *id002
  pods:
  - *id006
  - *id007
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
  - metadata:
      name: gpugen-status
      namespace: gpugen
      annotations: {gpugen/last-run: '{"digest":"298565a37153","started":"2026-01-05T12:00:01+00:00","version":1}', gpugen/history: '{"counted":"2026-01-05T12:09:21+00:00","edited":"2026-01-05T12:00:01+00:00","stuck":560.0,"version":1,"work":"38460e685e509992"}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/last-run: {}
              f:gpugen/history: {}
            f:resourceVersion: {}
          f:spec:
            f:holderIdentity: {}
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/history: {}
            f:resourceVersion: {}
    kind: Lease
    spec: {holderIdentity: unfinished}
soaking:
  inventory: |
    pools:
      a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [n1, n2], mig: {1g.10gb: 3}, labels: {team: ml}}
    rollout: {timeout: 10m, canary: {nodes: 1, soak: manual}}
  now: '2026-01-05T12:00:59+00:00'
  gpus:
    n1: *id008
    n2: *id001
  nodes:
  - kind: Node
    metadata:
      name: n1
      labels: {team: ml, nvidia.com/gpu.family: ampere, nvidia.com/mig.capable: 'true', nvidia.com/mig.strategy: single, nvidia.com/mps.capable: 'false', nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB-MIG-1g.10gb, nvidia.com/gpu.memory: '9984', nvidia.com/gpu.count: '3', nvidia.com/gpu.replicas: '1', nvidia.com/gpu.sharing-strategy: none, gpugen/pool: a, nvidia.com/mig.config: each-3x1g.10gb-a1e38356, nvidia.com/gpu.deploy.device-plugin: 'true', nvidia.com/mig.config.state: success}
      uid: uid-n1
      annotations: {gpugen/owned: '{"labels":{"gpugen/pool":{"before":null,"value":"a"},"nvidia.com/mig.config":{"before":null,"value":"each-3x1g.10gb-a1e38356"},"team":{"before":"ops","value":"ml"}},"version":1}', gpugen/canary: '{"at":"2026-01-05T12:00:57+00:00","setup":"each-3x1g.10gb-a1e38356,","soaks":true,"version":1}'}
    spec: {}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {nvidia.com/gpu: '3'}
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
    spec: {leaseDurationSeconds: 20, renewTime: '2026-01-05T12:00:55.000000Z'}
  - metadata:
      name: gpugen-status
      namespace: gpugen
      annotations: {gpugen/last-run: '{"digest":"b5a7340fdb84","ended":"2026-01-05T12:00:59+00:00","message":"still to do: n2. The next scheduled run carries on.","result":"Unfinished","started":"2026-01-05T12:00:01+00:00","version":1}', gpugen/history: '{"edited":"2026-01-05T12:00:01+00:00","version":1,"work":"01c45461808e1c1d"}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/last-run: {}
              f:gpugen/history: {}
            f:resourceVersion: {}
          f:spec:
            f:holderIdentity: {}
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/history: {}
            f:resourceVersion: {}
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/history: {}
            f:resourceVersion: {}
          f:spec:
            f:holderIdentity: {}
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/last-run: {}
            f:resourceVersion: {}
          f:spec:
            f:renewTime: {}
    kind: Lease
    spec: {holderIdentity: 'soaking,unfinished', renewTime: '2026-01-05T12:00:59.000000Z'}
resharing:
  inventory: |
    pools:
      a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [n1, n2], mps: 2}
  now: '2026-01-05T12:00:15+00:00'
  gpus:
    n1: *id001
    n2: *id001
  nodes:
  - kind: Node
    metadata:
      name: n1
      labels: {team: ops, nvidia.com/gpu.family: ampere, nvidia.com/mig.capable: 'true', nvidia.com/mig.strategy: single, nvidia.com/mps.capable: 'false', nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB, nvidia.com/gpu.memory: '81920', nvidia.com/gpu.count: '1', nvidia.com/gpu.replicas: '1', nvidia.com/gpu.sharing-strategy: none, gpugen/pool: a, nvidia.com/mig.config: all-disabled, nvidia.com/device-plugin.config: mps-2-c165e6cd}
      uid: uid-n1
      annotations: {gpugen/rollout: '{"phase":"applying","previous":"all-disabled","resharing":true,"since":"2026-01-05T12:00:15+00:00","vendor":"nvidia","version":1}', gpugen/wait: '{"seen":"2026-01-05T12:00:15+00:00","version":1}', gpugen/owned: '{"labels":{"gpugen/pool":{"before":null,"value":"a"},"nvidia.com/device-plugin.config":{"before":null,"value":"mps-2-c165e6cd"},"nvidia.com/mig.config":{"before":null,"value":"all-disabled"}},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:unschedulable: {}
    spec: {unschedulable: true}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {nvidia.com/gpu: '1'}
  - *id002
  pods: []
  objects:
  - kind: ClusterPolicy
    metadata:
      name: gpu-cluster-policy
      annotations: {gpugen/owned: '{"fields":{"devicePlugin.config.name":{"before":"","names":[],"value":"gpugen-sharing-config"}},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/owned: {}
            f:resourceVersion: {}
          f:spec:
            f:devicePlugin:
              f:config:
                f:name: {}
    spec:
      daemonsets: {}
      dcgm: {}
      driver: {}
      gfd: {}
      nodeStatusExporter: {}
      operator: {}
      toolkit: {}
      mig: {strategy: single}
      migManager:
        enabled: true
        config: {name: default-mig-parted-config}
      devicePlugin:
        config: {name: gpugen-sharing-config, default: ''}
      dcgmExporter:
        config: {name: ''}
        serviceMonitor: {enabled: true}
  - *id004
  - kind: ConfigMap
    metadata:
      name: gpugen-sharing-config
      namespace: nvidia-gpu-operator
      annotations: {gpugen/owned: '{"entries":{"mps-2-c165e6cd":0,"unshared":0},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/owned: {}
            f:resourceVersion: {}
          f:data:
            f:mps-2-c165e6cd: {}
            f:unshared: {}
    data:
      mps-2-c165e6cd: |-
        {
          "version": "v1",
          "sharing": {
            "mps": {
              "renameByDefault": false,
              "failRequestsGreaterThanOne": true,
              "resources": [
                {
                  "name": "nvidia.com/gpu",
                  "replicas": 2
                }
              ]
            }
          }
        }
      unshared: |-
        {
          "version": "v1"
        }
  - *id009
  - metadata:
      name: gpugen-status
      namespace: gpugen
      annotations: {gpugen/last-run: '{"digest":"309f6775bd05","started":"2026-01-05T12:00:01+00:00","version":1}', gpugen/history: '{"counted":"2026-01-05T12:00:03+00:00","edited":"2026-01-05T12:00:01+00:00","stuck":2.0,"version":1,"work":"7b379357e652baf1"}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/last-run: {}
              f:gpugen/history: {}
            f:resourceVersion: {}
          f:spec:
            f:holderIdentity: {}
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/history: {}
            f:resourceVersion: {}
    kind: Lease
    spec: {holderIdentity: unfinished}
replacing-driver:
  inventory: |
    pools:
      a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [n1, n2], taints: ["team=ml:NoExecute"]}
    rollout: {allowDriverRestart: true}
  now: '2026-01-05T12:00:15+00:00'
  gpus:
    n1: *id001
    n2: *id001
  nodes:
  - kind: Node
    metadata:
      name: n1
      labels: {team: ops, nvidia.com/gpu.family: ampere, nvidia.com/mig.capable: 'true', nvidia.com/mig.strategy: single, nvidia.com/mps.capable: 'false', nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB, nvidia.com/gpu.memory: '81920', nvidia.com/gpu.count: '1', nvidia.com/gpu.replicas: '1', nvidia.com/gpu.sharing-strategy: none}
      uid: uid-n1
      annotations: {gpugen/rollout: '{"driver":"uid-90009","phase":"draining","previous":"all-disabled","since":"2026-01-05T12:00:15+00:00","vendor":"nvidia","version":1}', gpugen/wait: '{"seen":"2026-01-05T12:00:15+00:00","version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:unschedulable: {}
    spec: {unschedulable: true}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {nvidia.com/gpu: '1'}
  - *id002
  pods:
  - kind: Pod
    metadata:
      name: nvidia-driver-daemonset-n1
      namespace: nvidia-gpu-operator
      uid: uid-90009
      ownerReferences:
      - {kind: DaemonSet, name: nvidia-driver-daemonset}
    status:
      phase: Running
      startTime: '2026-01-05T12:00:00+00:00'
      conditions:
      - {type: Ready, status: 'True'}
    spec:
      nodeName: n1
      containers:
      - resources:
          limits: {}
      tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      volumes: []
  - kind: Pod
    metadata:
      name: nvidia-driver-daemonset-n2
      namespace: nvidia-gpu-operator
      uid: uid-90016
      ownerReferences:
      - {kind: DaemonSet, name: nvidia-driver-daemonset}
    status:
      phase: Running
      startTime: '2026-01-05T12:00:00+00:00'
      conditions:
      - {type: Ready, status: 'True'}
    spec:
      nodeName: n2
      containers:
      - resources:
          limits: {}
      tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      volumes: []
  objects:
  - kind: ClusterPolicy
    metadata:
      name: gpu-cluster-policy
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:daemonsets:
              f:tolerations: {}
          f:metadata:
            f:resourceVersion: {}
    spec:
      daemonsets:
        tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
        - {key: team, operator: Exists, effect: NoExecute}
      dcgm: {}
      driver: {}
      gfd: {}
      nodeStatusExporter: {}
      operator: {}
      toolkit: {}
      mig: {strategy: single}
      migManager:
        enabled: true
        config: {name: default-mig-parted-config}
      devicePlugin:
        config: {name: '', default: ''}
      dcgmExporter:
        config: {name: ''}
        serviceMonitor: {enabled: true}
  - *id004
  - *id009
  - metadata:
      name: gpugen-status
      namespace: gpugen
      annotations: {gpugen/last-run: '{"digest":"d03137b6df83","started":"2026-01-05T12:00:01+00:00","version":1}', gpugen/history: '{"counted":"2026-01-05T12:00:03+00:00","edited":"2026-01-05T12:00:01+00:00","stuck":2.0,"version":1,"work":"c495488b77f78862"}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/last-run: {}
              f:gpugen/history: {}
            f:resourceVersion: {}
          f:spec:
            f:holderIdentity: {}
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/history: {}
            f:resourceVersion: {}
    kind: Lease
    spec: {holderIdentity: unfinished}

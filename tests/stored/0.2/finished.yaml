new-machine:
  inventory: |
    pools:
      a: {gpu: A100-80GB, gpusPerNode: 1, machineSets: [gpu], mig: all-1g.10gb, labels: {team: ml}, taints: ["nvidia.com/gpu:NoSchedule"]}
    openshift: 4.20
  now: '2026-01-05T12:00:41+00:00'
  gpus:
    gpu-90016: &id001
    - - [1g.10gb, 7]
  nodes:
  - kind: Node
    metadata:
      name: gpu-90016
      uid: uid-gpu-90016
      labels: {nvidia.com/gpu.family: ampere, nvidia.com/mig.capable: 'true', nvidia.com/mig.strategy: single, nvidia.com/mps.capable: 'false', nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB-MIG-1g.10gb, nvidia.com/gpu.memory: '9984', nvidia.com/gpu.count: '7', nvidia.com/gpu.replicas: '1', nvidia.com/gpu.sharing-strategy: none, gpugen/pool: a, team: ml, node-role.kubernetes.io/gpu: '', nvidia.com/mig.config: all-1g.10gb, cluster-api/accelerator: a, nvidia.com/gpu.deploy.device-plugin: 'true', nvidia.com/mig.config.state: success}
      annotations: {machine.openshift.io/machine: openshift-machine-api/gpu-90016, gpugen/born: '{"labels":{"cluster-api/accelerator":{"before":null,"value":"a"},"gpugen/pool":{"before":null,"value":"a"},"nvidia.com/mig.config":{"before":null,"value":"all-1g.10gb"},"team":{"before":null,"value":"ml"}},"taints":{"nvidia.com/gpu:NoSchedule":{"before":null,"value":""}},"version":1}'}
      managedFields:
      - manager: nodelink-controller
        fieldsV1:
          f:metadata:
            f:labels:
              f:gpugen/pool: {}
              f:team: {}
              f:node-role.kubernetes.io/gpu: {}
              f:nvidia.com/mig.config: {}
              f:cluster-api/accelerator: {}
            f:annotations:
              f:machine.openshift.io/machine: {}
    spec:
      taints:
      - {key: nvidia.com/gpu, effect: NoSchedule}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {nvidia.com/gpu: '7'}
  pods: []
  objects:
  - &id002
    kind: ConfigMap
    metadata:
      name: gpugen-state
      namespace: gpugen
      annotations: {gpugen/machines: 'true'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/machines: {}
            f:resourceVersion: {}
          f:data:
            f:edited.json: {}
    data: {edited.json: '{"objects":{"/apis/machine.openshift.io/v1beta1/namespaces/openshift-machine-api/machinesets/gpu":"MachineSet"},"version":1}'}
  - kind: MachineSet
    metadata:
      name: gpu
      namespace: openshift-machine-api
      annotations: {machine.openshift.io/GPU: '1', capacity.cluster-autoscaler.kubernetes.io/gpu-count: '7', gpugen/owned: '{"entries":{"template.spec.taints":[{"effect":"NoSchedule","key":"nvidia.com/gpu"}]},"fields":{"[\"metadata\", \"annotations\", \"capacity.cluster-autoscaler.kubernetes.io/gpu-count\"]":{"before":null,"value":"7"},"[\"spec\", \"template\", \"spec\", \"metadata\", \"labels\", \"nvidia.com/mig.config\"]":{"before":null,"value":"all-1g.10gb"},"template.spec.metadata.labels.cluster-api/accelerator":{"before":null,"value":"a"},"template.spec.metadata.labels.gpugen/pool":{"before":null,"value":"a"},"template.spec.metadata.labels.team":{"before":null,"value":"ml"}},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:capacity.cluster-autoscaler.kubernetes.io/gpu-count: {}
              f:gpugen/owned: {}
            f:resourceVersion: {}
          f:spec:
            f:template:
              f:spec:
                f:metadata:
                  f:labels:
                    f:gpugen/pool: {}
                    f:nvidia.com/mig.config: {}
                    f:team: {}
                    f:cluster-api/accelerator: {}
                  f:annotations:
                    f:gpugen/born: {}
                f:taints: {}
    spec:
      replicas: 0
      selector:
        matchLabels: {machine.openshift.io/cluster-api-machineset: gpu}
      template:
        metadata:
          labels: {machine.openshift.io/cluster-api-machineset: gpu}
        spec:
          metadata:
            labels: {node-role.kubernetes.io/gpu: '', gpugen/pool: a, nvidia.com/mig.config: all-1g.10gb, team: ml, cluster-api/accelerator: a}
            annotations: {gpugen/born: '{"labels":{"cluster-api/accelerator":{"before":null,"value":"a"},"gpugen/pool":{"before":null,"value":"a"},"nvidia.com/mig.config":{"before":null,"value":"all-1g.10gb"},"team":{"before":null,"value":"ml"}},"taints":{"nvidia.com/gpu:NoSchedule":{"before":null,"value":""}},"version":1}'}
          providerSpec:
            value: {instanceType: large}
          taints:
          - {key: nvidia.com/gpu, effect: NoSchedule}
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
            f:holderIdentity: {}
          f:metadata:
            f:resourceVersion: {}
    kind: Lease
    spec: {leaseDurationSeconds: 20, renewTime: '2026-01-05T12:00:00.000000Z'}
  - metadata:
      name: gpugen-status
      namespace: gpugen
      annotations: {gpugen/last-run: '{"digest":"0a30aaca735a","ended":"2026-01-05T12:00:00+00:00","message":"the cluster matches the desired state","result":"Done","started":"2026-01-05T12:00:00+00:00","version":1}', gpugen/history: '{"edited":"2026-01-05T12:00:00+00:00","version":1,"work":"4f53cda18c2baa0c"}'}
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
          f:spec:
            f:holderIdentity: {}
          f:metadata:
            f:resourceVersion: {}
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/last-run: {}
            f:resourceVersion: {}
          f:spec:
            f:renewTime: {}
    kind: Lease
    spec: {holderIdentity: ok, renewTime: '2026-01-05T12:00:00.000000Z'}
  - kind: Machine
    metadata:
      generateName: gpu-
      namespace: openshift-machine-api
      ownerReferences:
      - {apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: gpu, controller: true, uid: gpu}
      labels: {machine.openshift.io/cluster-api-machineset: gpu}
      name: gpu-90016
    spec:
      metadata:
        labels: {node-role.kubernetes.io/gpu: '', gpugen/pool: a, nvidia.com/mig.config: all-1g.10gb, team: ml, cluster-api/accelerator: a}
        annotations: {gpugen/born: '{"labels":{"cluster-api/accelerator":{"before":null,"value":"a"},"gpugen/pool":{"before":null,"value":"a"},"nvidia.com/mig.config":{"before":null,"value":"all-1g.10gb"},"team":{"before":null,"value":"ml"}},"taints":{"nvidia.com/gpu:NoSchedule":{"before":null,"value":""}},"version":1}'}
      providerSpec:
        value: {instanceType: large}
      taints:
      - {key: nvidia.com/gpu, effect: NoSchedule}
edited-machine:
  inventory: |
    pools:
      a: {gpu: A100-80GB, gpusPerNode: 1, machineSets: [gpu], mig: all-1g.10gb, labels: {team: web}, taints: ["nvidia.com/gpu:NoSchedule"]}
    openshift: 4.20
  now: '2026-01-05T12:00:41+00:00'
  gpus:
    gpu-90016: *id001
  nodes:
  - kind: Node
    metadata:
      name: gpu-90016
      uid: uid-gpu-90016
      labels: {nvidia.com/gpu.family: ampere, nvidia.com/mig.capable: 'true', nvidia.com/mig.strategy: single, nvidia.com/mps.capable: 'false', nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB-MIG-1g.10gb, nvidia.com/gpu.memory: '9984', nvidia.com/gpu.count: '7', nvidia.com/gpu.replicas: '1', nvidia.com/gpu.sharing-strategy: none, gpugen/pool: a, team: web, node-role.kubernetes.io/gpu: '', nvidia.com/mig.config: all-1g.10gb, cluster-api/accelerator: a, nvidia.com/gpu.deploy.device-plugin: 'true', nvidia.com/mig.config.state: success}
      annotations: {machine.openshift.io/machine: openshift-machine-api/gpu-90016, gpugen/owned: '{"labels":{"cluster-api/accelerator":{"before":null,"value":"a"},"gpugen/pool":{"before":null,"value":"a"},"nvidia.com/mig.config":{"before":null,"value":"all-1g.10gb"},"team":{"before":null,"value":"web"}},"taints":{"nvidia.com/gpu:NoSchedule":{"before":null,"value":""}},"version":1}'}
      managedFields:
      - manager: nodelink-controller
        fieldsV1:
          f:metadata:
            f:labels:
              f:gpugen/pool: {}
              f:team: {}
              f:node-role.kubernetes.io/gpu: {}
              f:nvidia.com/mig.config: {}
              f:cluster-api/accelerator: {}
            f:annotations:
              f:machine.openshift.io/machine: {}
    spec:
      taints:
      - {key: nvidia.com/gpu, effect: NoSchedule}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {nvidia.com/gpu: '7'}
  pods: []
  objects:
  - *id002
  - kind: MachineSet
    metadata:
      name: gpu
      namespace: openshift-machine-api
      annotations: {machine.openshift.io/GPU: '1', capacity.cluster-autoscaler.kubernetes.io/gpu-count: '7', gpugen/owned: '{"entries":{"template.spec.taints":[{"effect":"NoSchedule","key":"nvidia.com/gpu"}]},"fields":{"[\"metadata\", \"annotations\", \"capacity.cluster-autoscaler.kubernetes.io/gpu-count\"]":{"before":null,"value":"7"},"[\"spec\", \"template\", \"spec\", \"metadata\", \"labels\", \"nvidia.com/mig.config\"]":{"before":null,"value":"all-1g.10gb"},"template.spec.metadata.labels.cluster-api/accelerator":{"before":null,"value":"a"},"template.spec.metadata.labels.gpugen/pool":{"before":null,"value":"a"},"template.spec.metadata.labels.team":{"before":null,"value":"web"}},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:capacity.cluster-autoscaler.kubernetes.io/gpu-count: {}
              f:gpugen/owned: {}
            f:resourceVersion: {}
          f:spec:
            f:template:
              f:spec:
                f:metadata:
                  f:labels:
                    f:gpugen/pool: {}
                    f:nvidia.com/mig.config: {}
                    f:team: {}
                    f:cluster-api/accelerator: {}
                  f:annotations:
                    f:gpugen/born: {}
                f:taints: {}
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/owned: {}
            f:resourceVersion: {}
          f:spec:
            f:template:
              f:spec:
                f:metadata:
                  f:labels:
                    f:team: {}
                  f:annotations:
                    f:gpugen/born: {}
    spec:
      replicas: 0
      selector:
        matchLabels: {machine.openshift.io/cluster-api-machineset: gpu}
      template:
        metadata:
          labels: {machine.openshift.io/cluster-api-machineset: gpu}
        spec:
          metadata:
            labels: {node-role.kubernetes.io/gpu: '', gpugen/pool: a, nvidia.com/mig.config: all-1g.10gb, team: web, cluster-api/accelerator: a}
            annotations: {gpugen/born: '{"labels":{"cluster-api/accelerator":{"before":null,"value":"a"},"gpugen/pool":{"before":null,"value":"a"},"nvidia.com/mig.config":{"before":null,"value":"all-1g.10gb"},"team":{"before":null,"value":"web"}},"taints":{"nvidia.com/gpu:NoSchedule":{"before":null,"value":""}},"version":1}'}
          providerSpec:
            value: {instanceType: large}
          taints:
          - {key: nvidia.com/gpu, effect: NoSchedule}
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
    spec: {leaseDurationSeconds: 20, renewTime: '2026-01-05T12:00:41.000000Z'}
  - metadata:
      name: gpugen-status
      namespace: gpugen
      annotations: {gpugen/last-run: '{"digest":"78ab10d7bb29","ended":"2026-01-05T12:00:41+00:00","message":"the cluster matches the desired state","result":"Done","started":"2026-01-05T12:00:41+00:00","version":1}', gpugen/history: '{"edited":"2026-01-05T12:00:41+00:00","version":1,"work":"4f53cda18c2baa0c"}'}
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
          f:spec:
            f:holderIdentity: {}
          f:metadata:
            f:resourceVersion: {}
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/last-run: {}
            f:resourceVersion: {}
          f:spec:
            f:renewTime: {}
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/history: {}
            f:resourceVersion: {}
          f:spec:
            f:holderIdentity: {}
    kind: Lease
    spec: {holderIdentity: ok, renewTime: '2026-01-05T12:00:41.000000Z'}
  - kind: Machine
    metadata:
      generateName: gpu-
      namespace: openshift-machine-api
      ownerReferences:
      - {apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: gpu, controller: true, uid: gpu}
      labels: {machine.openshift.io/cluster-api-machineset: gpu}
      name: gpu-90016
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:taints: {}
            f:metadata:
              f:annotations: {}
              f:labels:
                f:gpugen/pool: {}
                f:nvidia.com/mig.config: {}
                f:team: {}
                f:cluster-api/accelerator: {}
          f:metadata:
            f:resourceVersion: {}
    spec:
      metadata:
        labels: {node-role.kubernetes.io/gpu: ''}
      providerSpec:
        value: {instanceType: large}
shared-objects:
  inventory: |
    openshift: 4.20
    pools:
      a: {gpu: A100-80GB, gpusPerNode: 1, nodes: [n1], mig: {1g.10gb: 3}, labels: {team: ml}, taints: ["team=ml:NoSchedule"]}
      b: {gpu: A100-80GB, gpusPerNode: 1, nodes: [n2], timeSlicing: 2}
      c: {gpu: MI300X, gpusPerNode: 8, nodes: [n3], partition: CPX/NPS4, taints: ["team=ml:NoSchedule"]}
    scheduler: {}
    monitoring: {dashboard: true, metrics: [DCGM_FI_DEV_FB_TOTAL]}
  now: '2026-01-05T12:01:48+00:00'
  gpus:
    n1:
    - - [1g.10gb, 3]
    n2: [null]
    n3:
    - [CPX, NPS4]
    - [CPX, NPS4]
    - [CPX, NPS4]
    - [CPX, NPS4]
    - [CPX, NPS4]
    - [CPX, NPS4]
    - [CPX, NPS4]
    - [CPX, NPS4]
  nodes:
  - kind: Node
    metadata:
      name: n1
      labels: {team: ml, nvidia.com/gpu.family: ampere, nvidia.com/mig.capable: 'true', nvidia.com/mig.strategy: single, nvidia.com/mps.capable: 'false', nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB-MIG-1g.10gb, nvidia.com/gpu.memory: '9984', nvidia.com/gpu.count: '3', nvidia.com/gpu.replicas: '1', nvidia.com/gpu.sharing-strategy: none, gpugen/pool: a, nvidia.com/mig.config: each-3x1g.10gb-a1e38356, nvidia.com/gpu.deploy.device-plugin: 'true', nvidia.com/mig.config.state: success}
      uid: uid-n1
      annotations: {gpugen/owned: '{"labels":{"gpugen/pool":{"before":null,"value":"a"},"nvidia.com/mig.config":{"before":null,"value":"each-3x1g.10gb-a1e38356"},"team":{"before":"ops","value":"ml"}},"taints":{"team:NoSchedule":{"before":null,"value":"ml"}},"version":1}'}
    spec:
      taints:
      - {key: team, value: ml, effect: NoSchedule}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {nvidia.com/gpu: '3'}
  - kind: Node
    metadata:
      name: n2
      labels: {team: ops, nvidia.com/gpu.family: ampere, nvidia.com/mig.capable: 'true', nvidia.com/mig.strategy: single, nvidia.com/mps.capable: 'false', nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB-SHARED, nvidia.com/gpu.memory: '81920', nvidia.com/gpu.count: '1', nvidia.com/gpu.replicas: '2', nvidia.com/gpu.sharing-strategy: time-slicing, gpugen/pool: b, nvidia.com/mig.config: all-disabled, nvidia.com/device-plugin.config: time-sliced-2-48aafb14, nvidia.com/gpu.deploy.device-plugin: 'true', nvidia.com/mig.config.state: success}
      uid: uid-n2
      annotations: {gpugen/owned: '{"labels":{"gpugen/pool":{"before":null,"value":"b"},"nvidia.com/device-plugin.config":{"before":null,"value":"time-sliced-2-48aafb14"},"nvidia.com/mig.config":{"before":null,"value":"all-disabled"}},"version":1}'}
    spec: {}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {nvidia.com/gpu: '2'}
  - kind: Node
    metadata:
      name: n3
      labels: {feature.node.kubernetes.io/amd-gpu: 'true', team: ops, amd.com/gpu.device-id: 74a1, amd.com/gpu.product-name: AMD_Instinct_MI300X_OAM, amd.com/gpu.family: AI, amd.com/gpu.vram: 24G, amd.com/gpu.cu-count: '38', gpugen/pool: c, dcm.amd.com/gpu-config-profile: cpx-nps4-8, dcm.amd.com/gpu-config-profile-state: success}
      uid: uid-n3
      annotations: {gpugen/owned: '{"labels":{"dcm.amd.com/gpu-config-profile":{"before":null,"value":"cpx-nps4-8"},"gpugen/pool":{"before":null,"value":"c"}},"taints":{"team:NoSchedule":{"before":null,"value":"ml"}},"version":1}'}
    spec:
      taints:
      - {key: team, value: ml, effect: NoSchedule}
    status:
      conditions:
      - {type: Ready, status: 'True'}
      allocatable: {amd.com/gpu: '64'}
  pods: []
  objects:
  - kind: ClusterPolicy
    metadata:
      name: gpu-cluster-policy
      annotations: {gpugen/owned: '{"fields":{"dcgmExporter.config.name":{"before":"","value":"gpugen-dcgm-metrics-49f9ff84"},"devicePlugin.config.name":{"before":"","names":[],"value":"gpugen-sharing-config"},"migManager.config.name":{"before":"default-mig-parted-config","names":[],"value":"gpugen-mig-config"}},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/owned: {}
            f:resourceVersion: {}
          f:spec:
            f:daemonsets:
              f:tolerations: {}
            f:migManager:
              f:config:
                f:name: {}
                f:default: {}
            f:devicePlugin:
              f:config:
                f:name: {}
            f:dcgmExporter:
              f:config:
                f:name: {}
    spec:
      daemonsets:
        tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
        - {key: team, operator: Exists, effect: NoSchedule}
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
        config: {name: gpugen-sharing-config, default: ''}
      dcgmExporter:
        config: {name: gpugen-dcgm-metrics-49f9ff84}
        serviceMonitor: {enabled: true}
  - kind: Console
    metadata:
      name: cluster
      annotations: {gpugen/owned: '{"entries":{"plugins":["console-plugin-nvidia-gpu"]},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/owned: {}
            f:resourceVersion: {}
          f:spec:
            f:plugins: {}
    spec:
      managementState: Managed
      plugins: [monitoring-plugin, networking-console-plugin, console-plugin-nvidia-gpu]
  - kind: DeviceConfig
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
            f:devicePlugin:
              f:devicePluginTolerations: {}
              f:nodeLabellerTolerations: {}
            f:configManager:
              f:enable: {}
              f:config:
                f:name: {}
              f:configManagerTolerations: {}
            f:driver:
              f:tolerations: {}
            f:metricsExporter:
              f:tolerations: {}
            f:testRunner:
              f:tolerations: {}
    spec:
      selector: {feature.node.kubernetes.io/amd-gpu: 'true'}
      devicePlugin:
        enableNodeLabeller: true
        devicePluginTolerations:
        - {key: team, operator: Exists, effect: NoSchedule}
        nodeLabellerTolerations:
        - {key: team, operator: Exists, effect: NoSchedule}
      configManager:
        image: registry.example.com/device-config-manager:v1.5.1
        enable: true
        config: {name: gpugen-dcm-config}
        configManagerTolerations:
        - {key: team, operator: Exists, effect: NoSchedule}
      driver:
        tolerations:
        - {key: team, operator: Exists, effect: NoSchedule}
      metricsExporter:
        tolerations:
        - {key: team, operator: Exists, effect: NoSchedule}
      testRunner:
        tolerations:
        - {key: team, operator: Exists, effect: NoSchedule}
  - kind: ConfigMap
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
    data: {edited.json: '{"objects":{"/api/v1/namespaces/ibm-cpd-scheduler/configmaps/ibm-cpd-scheduler-scheduler":"Scheduler","/apis/amd.com/v1alpha1/namespaces/openshift-amd-gpu/deviceconfigs/default":"DeviceConfig","/apis/nvidia.com/v1/clusterpolicies/gpu-cluster-policy":"ClusterPolicy","/apis/operator.openshift.io/v1/consoles/cluster":"Console"},"version":1}'}
  - kind: ConfigMap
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
  - kind: ConfigMap
    metadata:
      name: gpugen-sharing-config
      namespace: nvidia-gpu-operator
      annotations: {gpugen/owned: '{"entries":{"time-sliced-2-48aafb14":0,"unshared":0},"version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/owned: {}
            f:resourceVersion: {}
          f:data:
            f:time-sliced-2-48aafb14: {}
            f:unshared: {}
    data:
      time-sliced-2-48aafb14: |-
        {
          "version": "v1",
          "sharing": {
            "timeSlicing": {
              "renameByDefault": false,
              "failRequestsGreaterThanOne": false,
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
  - kind: ConfigMap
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
  - kind: ConfigMap
    metadata:
      name: ibm-cpd-scheduler-scheduler
      namespace: ibm-cpd-scheduler
      annotations: {gpugen/owned: '{"before":"LessCPURequest","stamp":"34262952b69b94f3","value":"MoreGPURequest","version":1}'}
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:metadata:
            f:annotations:
              f:gpugen/owned: {}
            f:resourceVersion: {}
          f:data:
            f:scheduler.yaml: {}
    data:
      scheduler.yaml: |
        # Tuned by the platform team.
        logLevel: info
        nodePreference: MoreGPURequest
        preemption:
          enabled: true
  - kind: Deployment
    metadata:
      name: ibm-cpd-scheduler-scheduler
      namespace: ibm-cpd-scheduler
      managedFields:
      - manager: gpugen
        fieldsV1:
          f:spec:
            f:template:
              f:metadata:
                f:annotations:
                  f:gpugen/restart: {}
          f:metadata:
            f:resourceVersion: {}
    spec:
      selector:
        matchLabels: {app: ibm-cpd-scheduler-scheduler}
      template:
        metadata:
          labels: {app: ibm-cpd-scheduler-scheduler}
          annotations: {gpugen/restart: 34262952b69b94f3}
        spec:
          containers:
          - {name: scheduler, image: registry.example.com/scheduler}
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
    spec: {leaseDurationSeconds: 20, renewTime: '2026-01-05T12:01:44.000000Z'}
  - metadata:
      name: gpugen-status
      namespace: gpugen
      annotations: {gpugen/last-run: '{"digest":"f15382d96cb6","ended":"2026-01-05T12:01:48+00:00","message":"the cluster matches the desired state","result":"Done","started":"2026-01-05T12:00:02+00:00","version":1}', gpugen/history: '{"edited":"2026-01-05T12:00:14+00:00","version":1,"work":"4f53cda18c2baa0c"}'}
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
    spec: {holderIdentity: ok, renewTime: '2026-01-05T12:01:48.000000Z'}

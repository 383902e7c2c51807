daemonsets:
  tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
mig: {strategy: single}
migManager:
  config: {name: "", create: false, default: all-disabled}
devicePlugin:
  config: {name: "", create: false, default: ""}
dcgmExporter: {}

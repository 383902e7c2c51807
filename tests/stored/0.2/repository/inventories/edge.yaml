version: 1
pools:
  shared: {gpu: T4, gpusPerNode: 1, nodes: [t4-1], mps: 2}

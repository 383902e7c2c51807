# Stands in for NVIDIA's chart. It has the keys that gpugen sets, with the defaults that they have there.
apiVersion: v2
name: gpu-operator
version: 26.7.0

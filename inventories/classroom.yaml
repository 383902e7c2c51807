# One MIG profile everywhere. A user who asks for a GPU gets a 10 GB slice, so IBM's stock runtimes will do.
extends: common/fleet.yaml
openshift: 4.18

pools:
  students:
    gpu: A100-80GB
    gpusPerNode: 4
    nodes:
      - gpu-[01-06].classroom.example.com
    mig: all-1g.10gb

argocd:
  server: https://api.classroom.example.com:6443

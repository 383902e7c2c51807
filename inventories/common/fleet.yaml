# What every cluster shares. A cluster's own file wins.
version: 1
argocd:
  repoURL: https://git.example.com/platform/gpus.git

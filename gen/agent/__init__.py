"""What runs in the cluster. Standard library only: this folder is mounted from a ConfigMap into a stock image."""

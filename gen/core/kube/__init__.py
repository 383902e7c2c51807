"""Kubernetes' objects as gpugen reads them, and the records that the agent keeps on them."""

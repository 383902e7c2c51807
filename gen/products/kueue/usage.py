"""Tells `gpugen usage` where demand waits out of its sight: a job in a queue has no pod."""

from ...analysis.usage.history import Queues
from ...model.cluster import Cluster
from .model import queues


def pools(cluster: Cluster) -> set[str]:
    return {share.offer.pool.name for queue in queues(cluster) for share in queue.shares(cluster)}


QUEUES = Queues(metric="kueue_pending_workloads", pools=pools)

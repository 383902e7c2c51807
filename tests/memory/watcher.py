"""The harness's rules for what the agent may do to a Node, applied to each write as it happens."""

from ..harness.objects import name_of
from ..harness.watcher import Replay


class Watcher(Replay):
    def __init__(self, cluster):
        super().__init__(cluster.hosts, max_unavailable=1)
        self._cluster = cluster

    def check(self):
        assert not self.violations, "\n".join(map(str, self.violations))

    def _pods_on(self, node):
        return self._cluster.pods[name_of(node)].values()

    def _is_current_layout(self, node, config):
        host = self.hosts[name_of(node)]
        return host.meaning(config) == host.layout

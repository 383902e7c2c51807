"""The harness's rules for what the agent may do to a Node, applied to each write as it happens."""

from ..harness.objects import is_cordoned, labels_of, name_of
from ..harness.watcher import Replay, Violation


class Watcher(Replay):
    def __init__(self, cluster):
        super().__init__(cluster.hosts, max_unavailable=1)
        self._cluster = cluster

    def check(self):
        assert not self.violations, "\n".join(map(str, self.violations))

    def _judge_cordon(self, before, node):
        super()._judge_cordon(before, node)
        if is_cordoned(before) and not is_cordoned(node) and self.hosts[name_of(node)].is_due_a_repartition:
            self.violations.append(Violation("uncordoned-before-repartition", name_of(node)))

    def _judge_marks(self, before, node):
        super()._judge_marks(before, node)
        name, host = name_of(node), self.hosts[name_of(node)]
        is_switched = host.foundation(labels_of(before)) != host.foundation(labels_of(node))
        if is_switched and (self._cluster.gpu_pods(name) or not is_cordoned(before)):
            self.violations.append(Violation("switched-without-drain", name))

    def _pods_on(self, node):
        return self._cluster.pods[name_of(node)].values()

    def _is_current_layout(self, node, config):
        host = self.hosts[name_of(node)]
        return host.meaning(config) == host.layout

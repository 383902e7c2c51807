from tests.core.conftest import agent, cluster

__all__ = ["agent", "cluster"]

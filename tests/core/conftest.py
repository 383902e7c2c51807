import pytest

from tests.memory import MemoryAgent, MemoryCluster


@pytest.fixture
def cluster():
    """A test fails at its end if the watcher saw any harm."""
    cluster = MemoryCluster()
    yield cluster
    cluster.watcher.check()


@pytest.fixture
def agent(cluster):
    return MemoryAgent(cluster)

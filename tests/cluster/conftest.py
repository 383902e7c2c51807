import pytest

from tests.harness import CloudPak, Cluster, ControlPlane


@pytest.fixture(scope="session")
def control_plane():
    """Each xdist worker starts its own."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def cluster(control_plane):
    """A freshly seeded cluster. A test fails at its end if the watcher saw any harm."""
    with Cluster(control_plane) as cluster:
        yield cluster
        cluster.sim.settle()
        cluster.watcher.check()


@pytest.fixture
def cloud_pak():
    with CloudPak() as server:
        yield server
